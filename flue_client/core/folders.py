"""Where flue keeps its own files."""

import hashlib
import os
from pathlib import Path


def home() -> Path:
    """The folder for what must last: records, conversations, and what `flue undo` needs."""
    if chosen := os.environ.get("FLUE_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_state_path("flue-client")


def cache_home() -> Path:
    """The folder for what can be made again: copies, saved set-ups and package caches."""
    import platformdirs

    return platformdirs.user_cache_path("flue-client").resolve()


def name_for(folder: Path) -> str:
    """The name under which flue keeps what belongs to a folder of the user's."""
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
