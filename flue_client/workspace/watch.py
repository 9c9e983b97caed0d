"""Which paths a command touched, so that a snapshot need not look at the others."""

import ctypes
import os
import struct
import sys
import threading
from contextlib import suppress
from pathlib import Path

MOST_FOLDERS = 100_000
# From <sys/inotify.h>: modify, attrib, close_write, move, create, delete; onlydir, dont_follow.
_CHANGES = 0x2 | 0x4 | 0x8 | 0xC0 | 0x100 | 0x200 | 0x1000000 | 0x2000000
_OVERFLOW = 0x4000
_EVENT = struct.Struct("iIII")


class Watch:
    """Follows folders with Linux's inotify. Without that, anything may always have changed."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._libc = ctypes.CDLL(None)
        flags = os.O_NONBLOCK | os.O_CLOEXEC
        self._queue: int = self._libc.inotify_init1(flags) if sys.platform == "linux" else -1
        self._folders: dict[int, str] = {}

    @property
    def works(self) -> bool:
        return self._queue >= 0

    def cover(self, folder: str) -> None:
        """Watch what is directly in this folder too."""
        if self.works:
            path = os.fsencode(f"{self._top}/{folder}".removesuffix("/"))
            number = self._libc.inotify_add_watch(self._queue, path, _CHANGES)
            self._folders[number] = folder
            if number < 0 or len(self._folders) > MOST_FOLDERS:
                self.close()

    def touched(self) -> dict[str, set[str]] | None:
        """By folder, the names that were touched since the last call; None if any may be."""
        names: dict[str, set[str]] = {}
        complete = self.works
        with suppress(BlockingIOError):
            while self.works:
                events, position = os.read(self._queue, 65536), 0
                while position < len(events):
                    number, mask, _, length = _EVENT.unpack_from(events, position)
                    position += _EVENT.size + length
                    name = os.fsdecode(events[position - length : position].rstrip(b"\0"))
                    if name and number in self._folders:
                        names.setdefault(self._folders[number], set()).add(name)
                    complete &= not mask & _OVERFLOW
        return names if complete else None

    def close(self) -> None:
        if self.works:
            # The kernel takes several milliseconds over it.
            threading.Thread(target=os.close, args=[self._queue], daemon=True).start()
            self._queue = -1
