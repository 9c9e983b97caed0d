"""Files that the checkout shares with the rest of the disk.

uv and pnpm install by linking to one store, so a write to a package in the checkout would also
change the user's other projects, and flue's own environment.
"""

import contextlib
import os
import shutil
import stat
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from flue_client.core.errors import ConfigError


def separate(checkout: Path, paths: Iterable[str]) -> int:
    """Give each file that also has a name elsewhere a copy of its own. Returns how many did."""
    found = {}
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            found[path] = os.lstat(checkout / path)
    names = Counter(status.st_ino for status in found.values())
    shared = [
        path
        for path, status in found.items()
        if stat.S_ISREG(status.st_mode) and status.st_nlink > names[status.st_ino]
    ]
    for path in shared:
        try:
            _replace_with_copy(checkout / path)
        except OSError as error:
            raise ConfigError(
                f"{path} is a hard link out of the checkout, and cannot be replaced with a copy: "
                f"{error.strerror}."
            ) from None
    return len(shared)


def _replace_with_copy(file: Path) -> None:
    descriptor, draft = tempfile.mkstemp(prefix=".flue-", dir=file.parent)
    os.close(descriptor)
    try:
        shutil.copy2(file, draft)
        os.replace(draft, file)
    except BaseException:
        os.unlink(draft)
        raise
