"""Locks on folders. They hold across processes, and are freed when their holder dies."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

RETRY_SECONDS = 0.02


def try_lock(folder: Path, *, shared: bool = False) -> int | None:
    """Make the folder and lock it, unless it is locked. Closing the descriptor frees it."""
    while True:
        with suppress(FileNotFoundError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            held = os.open(folder, os.O_RDONLY)
            try:
                fcntl.flock(held, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(held)
                return None
            if os.fstat(held).st_nlink:  # The last holder may have removed the folder.
                return held
            os.close(held)


@contextmanager
def locked(folder: Path, *, shared: bool = False) -> Iterator[None]:
    """Wait for the lock. This blocks the thread."""
    while (held := try_lock(folder, shared=shared)) is None:
        time.sleep(RETRY_SECONDS)
    try:
        yield
    finally:
        os.close(held)
