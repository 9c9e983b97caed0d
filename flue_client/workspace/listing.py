"""What is known of the files below a folder, so that only those that differ are read again."""

import marshal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from flue_client.core.trees import Entry, split_path, stamp, walk

FileState = tuple[int, int, str, int]
"""The file's stamp, the stamp of what it was copied from, its version and its size.

A plain tuple, since a large listing is loaded at every start.
"""
STAMP, SOURCE_STAMP = 0, 1
Listing = dict[str, dict[str, FileState | None]]
"""By folder (empty, or ending in a slash) and name. None stands for a folder."""

# A change within the same tick of the file system's clock would leave the stamp as it is.
_SETTLED_NS = 2_000_000_000


def load_listing(file: Path, purpose: str) -> tuple[Listing, str]:
    """The listing and its label, unless it was saved for another purpose or is damaged."""
    with suppress(OSError, EOFError, ValueError, TypeError):
        saved_for, label, listing = marshal.loads(file.read_bytes())
        if saved_for == purpose:
            return listing, label
    return {"": {}}, ""


def save_listing(file: Path, purpose: str, listing: Listing, label: str = "") -> None:
    file.with_suffix(".draft").write_bytes(marshal.dumps((purpose, label, listing)))
    file.with_suffix(".draft").replace(file)


def list_again(
    earlier: Listing,
    source: Path,
    keep: Callable[[Entry], object],
    take: Callable[[Entry], tuple[int, str] | None],
) -> Listing:
    """List what `keep` accepts below `source`.

    `take` gets each folder and each new or changed file. It gives the stamp and version to
    note for a file, or None to leave it out.
    """
    listing: Listing = {"": {}}
    settled = time.time_ns() - _SETTLED_NS
    for entry in walk(source, keep):
        path, name, _, status = entry
        prefix = path.removesuffix(name)
        if entry.is_folder:
            take(entry)
            listing[prefix][name], listing[f"{path}/"] = None, {}
            continue
        state = earlier[prefix].get(name) if prefix in earlier else None
        if state and state[SOURCE_STAMP] == stamp(status):
            listing[prefix][name] = state
        elif taken := take(entry):
            source_stamp = stamp(status) if status.st_ctime_ns < settled else 0
            listing[prefix][name] = taken[0], source_stamp, taken[1], status.st_size
    return listing


def state_in(listing: Listing, path: str) -> FileState | None:
    prefix, name = split_path(path)
    return listing.get(prefix, {}).get(name)


def version_in(listing: Listing, path: str) -> str | None:
    return state[2] if (state := state_in(listing, path)) else None


def files_in(listing: Listing, path: str = "") -> Iterator[tuple[str, FileState]]:
    """The file at `path`, or all below it."""
    if found := state_in(listing, path):
        yield path, found
    pending = [f"{path}/" if path else ""]
    for prefix in pending:
        for name, state in listing.get(prefix, {}).items():
            if state:
                yield prefix + name, state
            else:
                pending.append(f"{prefix}{name}/")


def forget(listing: Listing, path: str) -> None:
    """Drop the file or folder at `path`."""
    prefix, name = split_path(path)
    listing.get(prefix, {}).pop(name, None)
    for inner, state in listing.pop(f"{path}/", {}).items():
        if state is None:
            forget(listing, f"{path}/{inner}")


def total_size(listing: Listing) -> int:
    return sum(state[3] for names in listing.values() for state in names.values() if state)
