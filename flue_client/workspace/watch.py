"""Which paths a command touched, so that git need not look at the others."""

import ctypes
import os
import struct
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress

MOST_FOLDERS = 20_000
# From <sys/inotify.h>: modify, attrib, close_write, move, create, delete; onlydir, dont_follow.
_CHANGES = 0x2 | 0x4 | 0x8 | 0xC0 | 0x100 | 0x200 | 0x1000000 | 0x2000000
_IS_FOLDER = 0x40000000
_EVENT = struct.Struct("iIII")


class Watch:
    """On Linux's inotify. Where that cannot be had, anything may always have changed."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        flags = os.O_NONBLOCK | os.O_CLOEXEC
        self._queue: int = self._libc.inotify_init1(flags) if sys.platform == "linux" else -1
        self._watches: dict[int, str] = {}
        self._missed = False

    @property
    def works(self) -> bool:
        return self._queue >= 0

    def cover(self, folders: Iterable[str]) -> None:
        """Watch what is directly in these folders too."""
        known = len(self._watches)
        for folder in folders if self.works else ():
            watch = self._libc.inotify_add_watch(self._queue, os.fsencode(folder), _CHANGES)
            if watch < 0 or len(self._watches) > MOST_FOLDERS:
                return self.close()
            self._watches[watch] = folder
        # A new folder could have changed between the last look and its watch.
        self._missed = 0 < known < len(self._watches)
        return None

    def touched(self) -> set[str] | None:
        """The paths since it was last asked, folders ending in `/`; None if it could be any."""
        paths, complete = set(), self.works and not self._missed
        with suppress(BlockingIOError):
            while self.works:
                events, position = os.read(self._queue, 65536), 0
                while position < len(events):
                    watch, mask, _, length = _EVENT.unpack_from(events, position)
                    position += _EVENT.size + length
                    name = os.fsdecode(events[position - length : position].rstrip(b"\0"))
                    if name and watch in self._watches:
                        paths.add(f"{self._watches[watch]}/{name}{'/' * bool(mask & _IS_FOLDER)}")
                    else:  # The queue overflowed, or a watched folder itself changed.
                        complete = False
        return paths if complete else None

    def close(self) -> None:
        if self.works:
            # The kernel takes several milliseconds over it.
            threading.Thread(target=os.close, args=[self._queue], daemon=True).start()
            self._queue = -1
