"""What a workflow's own Python does to the checkout, which is not the workspace that it runs on.

A file that the run has changed cannot be opened there, since it would be stale. A file that Python
writes there is handed on to the workspace before the next step.
"""

import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import FrameType
from typing import Any

OnAccess = Callable[[str, bool], None]
"""Gets a path within the checkout, and whether it is about to be written."""

_WRITING = os.O_WRONLY | os.O_RDWR
_PATHS_IN_EVENT = {"open": 1, "os.remove": 1, "os.rename": 2}
_FLUE = f"{Path(__file__).parents[1]}/"
_STANDARD_LIBRARY = f"{Path(os.__file__).parent}/"
_watcher: ContextVar[tuple[str, OnAccess] | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(root: Path, on_access: OnAccess) -> Iterator[None]:
    """Report what code other than ours opens, in this block and the tasks that it starts."""
    _install()
    token = _watcher.set((f"{root}/", on_access))
    try:
        yield
    finally:
        _watcher.reset(token)


@functools.cache
def _install() -> None:
    sys.addaudithook(_audit)  # It cannot be removed again.


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _PATHS_IN_EVENT or not (watcher := _watcher.get()):
        return
    if _is_ours(sys._getframe(1)):
        return
    prefix, on_access = watcher
    for given in arguments[: _PATHS_IN_EVENT[event]]:
        if isinstance(given, str | bytes | os.PathLike):
            path = os.path.realpath(os.fsdecode(given))
            if path.startswith(prefix):
                token = _watcher.set(None)
                try:
                    on_access(
                        path.removeprefix(prefix), event != "open" or bool(arguments[2] & _WRITING)
                    )
                finally:
                    _watcher.reset(token)


def _is_ours(frame: FrameType | None) -> bool:
    """Whether the innermost caller outside the standard library is flue, or an import."""
    while frame:
        file = frame.f_code.co_filename
        if file.startswith((_FLUE, "<frozen importlib")):
            return True
        if not file.startswith((_STANDARD_LIBRARY, "<frozen ")) or "site-packages" in file:
            return False
        frame = frame.f_back
    return False
