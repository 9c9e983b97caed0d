"""How a record names the state of each path in a checkout."""

from collections.abc import Container, Mapping
from typing import TypeVar
from urllib.parse import quote, unquote

T = TypeVar("T")

Version = str | None
"""A file's mode and object id, a ref's value, one of the words below, or None for nothing."""
Versions = dict[str, Version]

BULK = "bulk"
"""A file or folder whose content the record does not follow, since there is too much of it."""
EMPTY = "empty"
"""A folder with nothing in it, which git would not see. Its path ends in a slash."""

GIT = ".git/"
"""Git's own state is followed like files in this folder."""
HEAD, STAGED, STASH = f"{GIT}HEAD", f"{GIT}index", f"{GIT}refs/stash"


def has_content(version: Version) -> bool:
    return version not in (None, BULK, EMPTY)


def blob_name(version: Version) -> str:
    return (version or "").rpartition(" ")[2]


def is_file(path: str) -> bool:
    return not path.startswith(GIT) and not path.endswith("/")


def holder(path: str, entries: Container[str]) -> str | None:
    """The one of `entries` that is `path`, or a folder above it."""
    while path and path not in entries:
        path = path.rpartition("/")[0]
    return path or None


def quoted(by_path: Mapping[str, T]) -> dict[str, T]:
    """File names need not be UTF-8, and a journal is."""
    return {quote(path, errors="surrogateescape"): each for path, each in by_path.items()}


def unquoted(by_path: Mapping[str, T]) -> dict[str, T]:
    return {unquote(path, errors="surrogateescape"): each for path, each in by_path.items()}
