"""Recognising content that only the user had, wherever the run has moved or copied it."""

import os
import re
import string
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from flue_client.core.trees import Entry, entry_at, is_within, walk
from flue_client.git.host import HostGit, lines, revisions
from flue_client.workspace.contents import Contents
from flue_client.workspace.listing import FileState
from flue_client.workspace.versions import blob_name, object_id, version_of

MOST_COMPARED_BYTES = 4 * 1024 * 1024
"""A larger file is recognised only as a whole."""
_TELLING_BYTES = 16
_WORDS_ONLY = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))
_SHOW_CHANGES = ("diff-tree", "-p", "-U0", "--full-index", "--no-renames", "--diff-filter=d")

Lines = set[bytes]
"""Only their words, so that a formatter or a diff's margin does not disguise them."""


@dataclass(frozen=True)
class PrivateContent:
    """What a workspace had of the user's at its start, and the remote has not."""

    root: Path
    files: Mapping[str, FileState]
    """Uncommitted and ignored ones."""
    others: list[str]
    """Included paths and large ignored folders, which are read from the checkout."""
    tips: set[str]
    """Of the user's own branches."""
    contents: Contents

    def found_in(
        self, git: HostGit, parent: str, tree: str, public: list[str], fetched: set[str]
    ) -> set[str]:
        """The paths in which `tree` adds such content to `parent`.

        `public` are commits on the remote, and `fetched` are the tips of its other branches.
        """
        fields = git.names("diff-tree", "-r", "-z", "--no-renames", "--diff-filter=d", parent, tree)
        pairs = zip(fields[::2], fields[1::2], strict=True)
        blobs = {path: facts.split()[3] for facts, path in pairs}
        by_blob = dict(_added_lines(git.run(*_SHOW_CHANGES, parent, tree)))
        added = {path: by_blob.get(blob, set()) for path, blob in blobs.items()}
        any_added = set().union(*added.values())
        told = git.text("cat-file", "--batch-check=%(objectsize)", stdin=lines(blobs.values()))
        sizes = {int(size) for size in told.split() if size.isdigit()}
        commits = git.run("rev-list", "--stdin", stdin=revisions(self.tips, [*public, *fetched]))
        unpushed = _added_lines(git.run(*_SHOW_CHANGES, "--stdin", "--root", "-c", stdin=commits))
        sources = chain(
            (("", blob, text) for blob, text in unpushed), self._local(sizes, any_added)
        )
        published = {*blobs.values()} - {object_id(b"", self.contents.algorithm)}
        # A file that only the user has is theirs, however much the run has rewritten it.
        found = blobs.keys() & self.files.keys()
        found = found and found.difference(*map(git.files_of, public))
        for source, blob, text in sources:
            if blob in published and not _has_blob(git, public, blob):
                found |= {path for path in blobs if blobs[path] == blob}
            if text & any_added:
                found |= _copies_of(source, text, added, git, public)
        return found

    def _local(self, sizes: set[int], wanted: Lines) -> Iterator[tuple[str, str, Lines]]:
        """Each private file, with its lines if it shares one with `wanted`."""
        with tempfile.TemporaryDirectory(dir=self.contents.git.directory) as folder:
            for path, (_, _, version, size) in self.files.items():
                if size > MOST_COMPARED_BYTES:
                    yield path, blob_name(version), set()
                    continue
                data = _read(self.root, path)
                if data is None or object_id(data, self.contents.algorithm) != blob_name(version):
                    self.contents.export({path: version}, Path(folder))
                    data = _read(Path(folder), path)
                yield path, blob_name(version), _lines_if_shared(data or b"", wanted)
        for top in self.others:
            for entry in walk(self.root, partial(_leads_to, top)):
                with suppress(OSError):
                    size = entry.status.st_size
                    data = (
                        entry.read(size) if entry.is_file and size <= MOST_COMPARED_BYTES else b""
                    )
                    whole = version_of(entry, self.contents.algorithm) if size in sizes else None
                    yield entry.path, blob_name(whole), _lines_if_shared(data, wanted)


def _copies_of(
    source: str, text: Lines, added: Mapping[str, Lines], git: HostGit, public: list[str]
) -> set[str]:
    """The paths that add a private text. `source` is its file, if it is the whole of one."""
    containing = {path for path in added if source and text <= added[path]}
    published = set[bytes]().union(*(_file_lines(git, tip, source) for tip in public if source))
    text, repeats = text - published, _shares_a_line if published else _overlap
    if not (suspects := containing | {path for path in added if repeats(text, added[path])}):
        return set()
    text -= _published_lines(git, public, text & set().union(*(added[path] for path in suspects)))
    return {
        path for path in suspects if repeats(text, added[path]) or (text and path in containing)
    }


def _shares_a_line(edit: Lines, added: Lines) -> bool:
    """The test for an edit to a published file, which is too scattered to be copied whole."""
    return _overlap(edit, added) or any(len(line) >= _TELLING_BYTES for line in edit & added)


def _overlap(private: Lines, added: Lines) -> bool:
    """Whether half of a private text is among the added lines, or makes up half of them."""
    shared, whole, new = (sum(map(len, each)) for each in (private & added, private, added))
    return shared >= _TELLING_BYTES and 2 * shared >= min(whole, new)


def _lines(data: bytes) -> Lines:
    """Those that are long enough to tell anything."""
    words = map(bytes.split, data.translate(_WORDS_ONLY).split(b"\n"))
    return {line for line in map(b" ".join, words) if len(line) > 3}


def _lines_if_shared(data: bytes, wanted: Lines) -> Lines:
    return set() if (found := _lines(data)).isdisjoint(wanted) else found


def _added_lines(diff: bytes) -> Iterator[tuple[str, Lines]]:
    """Each new blob of a diff, with the lines that it adds."""
    for section in diff.split(b"\ndiff --"):
        header, _, hunks = section.partition(b"\n@@")
        if ids := re.search(rb"^index \S+\.\.(\w+)", header, re.MULTILINE):
            yield ids[1].decode(), _lines(b"\n".join(re.findall(rb"^\+(.*)", hunks, re.MULTILINE)))


def _file_lines(git: HostGit, commit: str, path: str) -> Lines:
    return _lines(git.run("cat-file", "blob", f"{commit}:{path}", check=False))


def _has_blob(git: HostGit, commits: list[str], blob: str) -> bool:
    return any(blob.encode() in git.run("ls-tree", "-r", commit) for commit in commits)


def _published_lines(git: HostGit, commits: list[str], wanted: Lines) -> Lines:
    patterns = b"\n".join({max(line.split(), key=len) for line in wanted if b"\0" not in line})
    offline = git.using(GIT_NO_LAZY_FETCH="1")
    return _lines(offline.run("grep", "-hIF", "-f", "-", *commits, stdin=patterns, check=False))


def _read(top: Path, path: str) -> bytes | None:
    with entry_at(top, path) as entry:
        if entry and entry.is_link:
            return os.fsencode(entry.target())
        return entry.read(MOST_COMPARED_BYTES) if entry else None


def _leads_to(top: str, entry: Entry) -> bool:
    return is_within(entry.path, top) or is_within(top, entry.path)
