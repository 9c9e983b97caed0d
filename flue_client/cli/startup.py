"""Process-wide switches, which belong to the command and not to `import flue_client`."""

import atexit
import gc
import os
import sys

from flue_client.cli.deferred import defer_sdk
from flue_client.imports import seal
from flue_client.project import find_root


def prepare_process() -> None:
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # Or else the next file to be opened would take its number.
            setattr(sys, name, open(os.open(os.devnull, os.O_RDWR), "r+"))  # noqa: SIM115
    # Imports make many objects and no garbage, and the last collection would only delay the exit.
    gc.set_threshold(200_000, 20, 100)
    atexit.register(gc.freeze)
    if not os.environ.get("ANTHROPIC_LOG"):  # The SDK's `__init__` sets up its logging.
        defer_sdk()
    if sys.version_info >= (3, 15):
        sys.set_lazy_imports_filter(_is_inside_sdk)
        sys.set_lazy_imports("all")
    if ((root := find_root()) / ".flue").is_dir():
        seal(root)


def _is_inside_sdk(importer: str | None, imported: str, names: object) -> bool:
    """The SDK has thousands of modules, and a run needs a few dozen."""
    return (importer or "").partition(".")[0] == "anthropic"
