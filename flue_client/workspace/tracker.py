"""Finding what changed in a workspace's files, at a cost that depends on the change alone."""

import os
from collections.abc import Iterable
from pathlib import Path

from flue_client.core.trees import Entry, entry_in, open_folder, stamp
from flue_client.workspace.dependencies import CACHE_FOLDERS, is_dependency_folder
from flue_client.workspace.listing import STAMP, Listing, version_in
from flue_client.workspace.versions import EMPTY, Changes, Version, fold, version_of
from flue_client.workspace.watch import Watch


class Tracker:
    """Keeps a listing equal to a folder, in which commands may be at work."""

    def __init__(self, top: Path, listing: Listing, algorithm: str) -> None:
        self.top = top
        self.listing = listing
        self.algorithm = algorithm
        self.unfollowed: set[str] = set()
        """Paths whose changes are not looked at. New dependency folders are added."""
        self.repositories: set[str] = set()
        """Each `.git` that a command has made."""
        self._watch: Watch | None = None
        self._changes: Changes = {}
        self._follows_all = self._saw_hard_link = False

    def watch(self) -> None:
        self._watch = Watch(self.top)
        for folder in self.listing:
            self._watch.cover(folder)

    def close(self) -> None:
        if self._watch:
            self._watch.close()

    @property
    def is_watching(self) -> bool:
        return bool(self._watch and self._watch.works)

    def version(self, path: str) -> Version:
        if path.endswith("/"):
            return EMPTY if self.listing.get(path) == {} else None
        return version_in(self.listing, path)

    def touched(self) -> dict[str, set[str]] | None:
        """What `look` has to be given next. If it is empty, nothing has changed."""
        return self._watch.touched() if self._watch else None

    def look(self, touched: dict[str, set[str]] | None) -> Changes:
        """The changes since the last look."""
        self._saw_hard_link = False
        for folder, names in sorted((touched or {}).items()):
            self._scan(folder, names)
        if touched is None or self._saw_hard_link:  # Its other names have changed in silence.
            self._scan("")
        changes, self._changes = self._changes, {}
        return changes

    def list_all(self) -> None:
        """Bring the listing up to date with a folder that has only tracked files."""
        self._follows_all = True
        self.look(None)

    def _scan(self, prefix: str, touched: Iterable[str] | None = None) -> None:
        with open_folder(self.top, prefix) as folder:
            if folder is None or (known := self.listing.get(prefix)) is None:
                return  # What cannot be read is taken to be unchanged.
            if not os.fstat(folder).st_mode & 0o100:
                return
            before = self.version(prefix)
            names = {*os.listdir(folder), *known} if touched is None else touched
            for name in names:
                self._update(prefix, name, entry_in(folder, prefix, name), touched is not None)
            if prefix:
                self._note(prefix, before, self.version(prefix))

    def _update(self, prefix: str, name: str, entry: Entry | None, was_touched: bool) -> None:
        path, known = prefix + name, self.listing[prefix]
        if path in self.unfollowed:
            return
        if name.lower() == ".git":
            self.repositories.update([path] if entry else [])
        elif entry and entry.is_folder:
            if known.get(name):
                self._drop(prefix, name)
            self._enter(prefix, entry)
        elif entry and (entry.is_file or entry.is_link):
            state = known.get(name)
            # A change within one tick of the clock leaves the stamp as it was.
            if was_touched or not state or state[STAMP] != stamp(entry.status):
                self._read(prefix, entry)
        else:
            self._drop(prefix, name)

    def _enter(self, prefix: str, folder: Entry) -> None:
        inner = f"{folder.path}/"
        if inner not in self.listing:
            if not self._follows_all and folder.name in CACHE_FOLDERS:
                return
            if not self._follows_all and is_dependency_folder(self.top, folder.path):
                self.unfollowed.add(folder.path)
                return
            self.listing[prefix][folder.name], self.listing[inner] = None, {}
            self._note(inner, None, EMPTY)
        if self._watch:
            self._watch.cover(inner)
        self._scan(inner)

    def _read(self, prefix: str, file: Entry) -> None:
        try:
            version = version_of(file, self.algorithm)
        except OSError:
            return  # It has just gone, which the next look finds, or may not be read.
        if f"{file.path}/" in self.listing:
            self._drop(prefix, file.name)
        self._saw_hard_link |= file.status.st_nlink > 1
        self._note(file.path, self.version(file.path), version)
        self.listing[prefix][file.name] = stamp(file.status), 0, str(version), file.status.st_size

    def _drop(self, prefix: str, name: str) -> None:
        path, inner = prefix + name, f"{prefix}{name}/"
        for each in (path, inner):
            self._note(each, self.version(each), None)
        for child in list(self.listing.get(inner, ())):
            self._drop(inner, child)
        self.listing.pop(inner, None)
        self.listing[prefix].pop(name, None)

    def _note(self, path: str, old: Version, new: Version) -> None:
        if old != new:
            fold(self._changes, {path: (old, new)})
