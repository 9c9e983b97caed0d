"""Sets up a process that flue owns. `import flue_client` sets none of these switches."""

import atexit
import gc
import os
import sys

from flue_client.project.imports import seal
from flue_client.project.layout import find_root
from flue_client.runtime.deferred import defer_sdk

# A run uses little of what these import. Others may count on an import's side effects.
_IMPORT_TOO_MUCH = {
    "anthropic",
    "httpx2",
    "httpcore2",
    "genai_prices",
    "concurrent",
    "tokenize",
    "traceback",
}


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
        sys.set_lazy_imports_filter(_may_wait)
        sys.set_lazy_imports("all")
    if ((root := find_root()) / ".flue").is_dir():
        seal(root)


def _may_wait(importer: str | None, imported: str, names: object) -> bool:
    return (importer or "").partition(".")[0] in _IMPORT_TOO_MUCH
