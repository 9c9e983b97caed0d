"""An error or a warning from `flue check`, with its place in a file."""

import re
from dataclasses import dataclass
from typing import Self

_PLACED = re.compile(r"(\.[^:]+|AGENTS\.md)(?::(\d+))?: (.*)", re.DOTALL)


@dataclass(frozen=True)
class Problem:
    """One finding of `flue check`."""

    message: str
    file: str | None = None
    line: int | None = None
    warning: bool = False
    """Whether runs work in spite of it."""

    @classmethod
    def of(cls, error: Exception, *, warning: bool = False) -> Self:
        """The problem for an error, whose message may begin with its file and line."""
        if placed := _PLACED.fullmatch(str(error)):
            return cls(placed[3], placed[1], int(placed[2]) if placed[2] else None, warning)
        return cls(str(error), warning=warning)

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return f"{place}: {self.message}" if place else self.message
