"""The entries of a git index, as git lists them and takes them."""

from collections.abc import Iterable, Mapping

from flue_client.git.host import joined

Index = dict[str, list[str]]
"""Each path with its `mode id stage`. A conflict has several, and a removed path has none."""

GITLINK = "160000"
LIST_ENTRIES = ("ls-files", "-z", "--stage")
LIST_CONFLICTS = ("ls-files", "-z", "--unmerged")
LIST_STAGED = ("diff-index", "--cached", "-z", "--no-renames", "--ita-invisible-in-index")
"""Takes a commit."""
SET_ENTRIES = ("update-index", "-z", "--index-info")


def entries(listing: Iterable[str]) -> Index:
    """From the output of `LIST_ENTRIES` or `LIST_CONFLICTS`."""
    index: Index = {}
    for line in listing:
        entry, _, path = line.partition("\t")
        index.setdefault(path, []).append(entry)
    return index


def staged_entries(staged: list[str], conflicts: list[str]) -> Index:
    """How an index differs from a commit, from the output of `LIST_STAGED` and `LIST_CONFLICTS`."""
    index: Index = {}
    for change, path in zip(staged[::2], staged[1::2], strict=True):
        _, mode, _, blob, _ = change.split()
        index[path] = [] if mode == "000000" else [f"{mode} {blob} 0"]
    return index | entries(conflicts)


def as_input(index: Mapping[str, list[str]], algorithm: str) -> str:
    """For `SET_ENTRIES`."""
    nothing = "0" * (64 if algorithm == "sha256" else 40)
    removed = [f"0 {nothing}\t{path}" for path in index]
    return joined(removed + [f"{entry}\t{path}" for path in index for entry in index[path]])


def blobs(index: Mapping[str, list[str]]) -> set[str]:
    fields = (entry.split() for group in index.values() for entry in group)
    return {blob for mode, blob, _ in fields if mode != GITLINK}
