"""flue's cache folder: copies of checkouts, their history, saved set-ups and package caches.

Each entry is a folder that is locked while it is used, and has a file with its size.
"""

import itertools
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from flue_client.core.folders import cache_home
from flue_client.core.locks import locked, try_lock
from flue_client.core.trees import remove, walk

_KINDS = ("copies", "history", "setups", "packages")
_SIZE = "size"


@contextmanager
def free_copy(name: str) -> Iterator[Path]:
    """The first folder for a copy of this name that no other workspace is using."""
    for number in itertools.count(1):
        if (held := try_lock(folder := cache_home() / "copies" / f"{name}-{number}")) is not None:
            try:
                remove(folder / _SIZE)  # So that it is measured if this run is killed.
                yield folder
            finally:
                os.close(held)
            return


def use_entry(stack: ExitStack, kind: str, name: str) -> Path:
    """A folder that others may read too, and that is not removed until the stack closes."""
    stack.enter_context(locked(folder := cache_home() / kind / name, shared=True))
    with suppress(FileNotFoundError):
        os.utime(folder / _SIZE)
    return folder


def note_size(folder: Path, size: int | None = None) -> None:
    """Mark an entry as just used. Without a `size`, it is measured."""
    if size is None:
        size = sum(entry.status.st_size for entry in walk(folder))
    with suppress(OSError):
        (folder / _SIZE).write_text(str(size))


def shrink_to(limit: int) -> None:
    """Remove the least recently used entries that are not in use, until the rest fits."""
    entries = []
    for folder in (path for kind in _KINDS for path in cache_home().glob(f"{kind}/*")):
        with suppress(OSError):
            entries.append((*_last_use_and_size(folder), folder))
    excess = sum(size for _, size, _ in entries) - limit
    for _, size, folder in sorted(entries):
        if excess > 0 and (held := try_lock(folder)) is not None:
            # Out of sight first, so that a removal that is cut short leaves no half entry in use.
            remove(folder.rename(folder.with_name(f"removed-{os.urandom(6).hex()}")))
            os.close(held)
            excess -= size


def _last_use_and_size(folder: Path) -> tuple[float, int]:
    with suppress(FileNotFoundError, ValueError):
        return (folder / _SIZE).stat().st_mtime, int((folder / _SIZE).read_text())
    if (held := try_lock(folder)) is None:
        return folder.stat().st_mtime, 0
    last_use = folder.stat().st_mtime  # Its run was killed before it could be measured.
    note_size(folder)
    os.close(held)
    os.utime(folder / _SIZE, (last_use, last_use))
    return last_use, int((folder / _SIZE).read_text())
