"""Seeing that nothing has changed without starting git, which most commands allow."""

import itertools
import os
import time
from collections.abc import Iterable

MOST_PATHS = 2000  # Beyond that, git is quicker.
_TICK_NS = 20_000_000


class Stamps:
    def __init__(self, paths: Iterable[str]) -> None:
        """Folders belong among the paths, since their times show what is added to them."""
        self._paths = list(itertools.islice(paths, MOST_PATHS + 1))
        self.too_many = len(self._paths) > MOST_PATHS
        self._stamps = None if self.too_many else self._read()
        # File times are coarse, so a second change right after the first may leave no trace.
        if self._stamps and time.time_ns() - max(self._stamps) < _TICK_NS:
            self._stamps = None

    def unchanged(self) -> bool:
        return self._stamps is not None and self._stamps == self._read()

    def _read(self) -> list[int] | None:
        try:
            return [os.lstat(path).st_ctime_ns for path in self._paths]
        except OSError:
            return None
