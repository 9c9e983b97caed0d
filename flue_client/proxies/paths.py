"""Paths as segments: normalised once, then both judged and forwarded in that form."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from urllib.parse import quote, unquote

Segments = tuple[str, ...]

# Servers disagree on these, so no decision about such a path would be the server's too.
_AMBIGUOUS = re.compile(r"[\x00-\x1f\x7f\\\ud800-\udfff]|(^|/)\.\.?(/|;|$)")


def normalise(raw_path: str) -> Segments:
    """Decode a URL's path and resolve `.`, `..` and `//`. Raises `ValueError`."""
    segments: list[str] = []
    for part in raw_path.split("/"):
        segment = unquote(part, errors="strict")
        if segment == "..":
            del segments[-1:]
        elif segment not in ("", "."):
            if _AMBIGUOUS.search(segment):
                raise ValueError(f"the segment {part!r} is ambiguous")
            segments.append(segment)
    return tuple(segments)


def spell(path: Sequence[str]) -> str:
    return "/" + "/".join(quote(segment, safe="@:,+=") for segment in path)


def matches(pattern: Sequence[str], path: Sequence[str]) -> bool:
    """Match a path to a pattern: `**` is any number of segments, `*` any text within one."""
    reached = {0}
    for part in pattern:
        if part == "**":
            reached = set(range(min(reached), len(path) + 1))
        else:
            glob = re.sub(r"[\[?]", r"[\g<0>]", part)
            reached = {at + 1 for at in reached if at < len(path) and fnmatchcase(path[at], glob)}
        if not reached:
            return False
    return len(path) in reached


def folded(path: Sequence[str]) -> Segments:
    return tuple(segment.lower() for segment in path)
