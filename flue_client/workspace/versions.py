"""How a record names the state of each path in a workspace."""

import hashlib
import os
import stat
from collections.abc import Mapping, Sequence
from typing import TypeVar
from urllib.parse import quote, unquote

from flue_client.core.trees import Entry

T = TypeVar("T")

Version = str | None
"""A file's mode and git object id, a ref's value, one of the words below, or None for nothing."""
Versions = dict[str, Version]
Changes = dict[str, tuple[Version, Version]]
"""The version before and after, for each path."""

BULK = "bulk"
"""Something whose content the record does not hold, such as installed packages."""
EMPTY = "empty"
"""A folder with nothing in it, which git would not see. Its path ends in a slash."""

FILE, PROGRAM, LINK = "100644", "100755", "120000"
GIT = ".git/"
"""A repository's own state is followed like files in this folder."""
_CHUNK_BYTES = 1024 * 1024


def version_of(entry: Entry, algorithm: str) -> Version:
    """That of the bytes as they are, with no filter or change of line ends. Raises `OSError`."""
    if entry.is_link:
        return f"{LINK} {object_id(os.fsencode(entry.target()), algorithm)}"
    if not entry.is_file:
        return None
    with entry.open() as file:
        status = os.fstat(file.fileno())
        digest = hashlib.new(algorithm, b"blob %d\0" % status.st_size)
        remaining = status.st_size  # A server may be appending to it.
        while chunk := file.read(min(remaining, _CHUNK_BYTES)):
            digest.update(chunk)
            remaining -= len(chunk)
    return f"{PROGRAM if status.st_mode & stat.S_IXUSR else FILE} {digest.hexdigest()}"


def object_id(data: bytes, algorithm: str) -> str:
    return hashlib.new(algorithm, b"blob %d\0%b" % (len(data), data)).hexdigest()


def has_content(version: Version) -> bool:
    return version not in (None, BULK, EMPTY)


def blob_name(version: Version) -> str:
    return (version or "").rpartition(" ")[2]


def is_git_state(path: str) -> bool:
    return f"/{GIT}" in f"/{path}"


def is_file(path: str) -> bool:
    return not is_git_state(path) and not path.endswith("/")


def fold(changes: Changes, later: Mapping[str, Sequence[Version]]) -> Changes:
    """Add later changes to `changes`, and drop those that they take back."""
    for path, (old, new) in later.items():
        first = changes.pop(path, (old,))[0]
        if first != new or new == BULK:
            changes[path] = first, new
    return changes


def quoted(by_path: Mapping[str, T]) -> dict[str, T]:
    """File names need not be UTF-8, and a journal is."""
    return {quote(path, errors="surrogateescape"): each for path, each in by_path.items()}


def unquoted(by_path: Mapping[str, T]) -> dict[str, T]:
    return {unquote(path, errors="surrogateescape"): each for path, each in by_path.items()}
