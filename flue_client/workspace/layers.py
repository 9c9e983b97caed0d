"""Folders that commands see with the content of another, which their writes never reach.

A large one is an overlay where the sandbox can mount that. Any other is a kept copy, since the
top of an overlay can be neither removed nor renamed.
"""

import itertools
import marshal
import math
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from flue_client.core.folders import name_for
from flue_client.core.trees import Entry, copy_entry, entry_at, make_way, remove, walk
from flue_client.sandbox.backend import Backend
from flue_client.sandbox.mounts import Mount
from flue_client.workspace.dependencies import CACHE_FOLDERS
from flue_client.workspace.kept_copy import KeptCopy
from flue_client.workspace.listing import total_size

MOST_COPIED_FILES = 2000
MOST_COPIED_BYTES = 64 * 1024 * 1024
_OPAQUE = "user.overlay.opaque"


class Hiding(NamedTuple):
    """Which files of a layer's source are left out. Every `.git` is too."""

    name: str
    """Differs when the test does."""
    hides: Callable[[str], bool]


@dataclass(frozen=True)
class Layer:
    """A folder, `source`, that commands see at `top / path` and cannot change."""

    source: Path
    top: Path
    path: str
    state: Path
    """Holds its upper folder, or its copy between runs."""
    is_overlay: bool
    hidden: frozenset[str] = frozenset()
    purpose: str = ""
    """What its copy is kept for."""

    @property
    def written(self) -> tuple[Path, str]:
        """The top and the path at which the host finds what commands write to it."""
        return (self.state, "upper") if self.is_overlay else (self.top, self.path)

    def kept_copy(self) -> KeptCopy:
        return KeptCopy(self.state / "copy", self.state / "manifest", self.purpose)

    def entries(self) -> Iterator[tuple[str, Entry]]:
        """What is in `written`, by its path within the layer."""
        top, path = self.written
        for entry in walk(top, lambda entry: entry.name not in CACHE_FOLDERS, f"{path}/"):
            if (name := entry.path.removeprefix(f"{path}/")) not in self.hidden:
                yield name, entry

    def replaces_below(self, entry: Entry) -> bool:
        """Whether this entry of an overlay hides all that the source has at its path."""
        with suppress(OSError):
            if entry.is_folder:
                return os.getxattr(self.state / entry.path, _OPAQUE, follow_symlinks=False) == b"y"
        return not entry.is_folder


class Layers:
    """The layers of one workspace. No command may be running while they are changed."""

    def __init__(self, folder: Path, backend: Backend) -> None:
        self.by_place: dict[Path, Layer] = {}
        self._folder = folder
        self._backend = backend
        self._can_overlay: bool | None = None

    def can_overlay(self, source: Path) -> bool:
        if self._can_overlay is None:
            self._can_overlay = self._backend.can_overlay(self._new_overlay(source, "trial"))
        return self._can_overlay

    def add(self, source: Path, top: Path, path: str, hiding: Hiding | None = None) -> Layer:
        for place in [place for place in self.by_place if place.is_relative_to(top / path)]:
            self.take_away(place)
        place, state = make_way(top, path), self._folder / name_for(source)
        if is_large(source) and self.can_overlay(source):
            place.mkdir()
            self._new_overlay(source, state.name)
            hidden = find_hidden(source, hiding, state / "hidden") if hiding else []
            for name in hidden:
                os.mknod(make_way(state / "upper", name), stat.S_IFCHR, 0)
            layer = Layer(source, top, path, state, True, frozenset(hidden))
        else:
            layer = Layer(source, top, path, state, False, purpose=hiding.name if hiding else "")
            copy = layer.kept_copy()
            copy.mirror(
                source,
                keep=lambda entry: not (hiding and entry.name == ".git"),
                admit=lambda entry: not (hiding and hiding.hides(entry.path)),
            )
            copy.save()
            _describe(state, source, total_size(copy.listing))
            copy.top.rename(place)
        self.by_place[place] = layer
        return layer

    def add_copy_of(self, other: Layer, top: Path) -> None:
        """An overlay of another workspace, with what has been written to it so far."""
        state = self._new_overlay(other.source, other.state.name)
        for entry in walk(other.state, prefix="upper/"):
            if stat.S_ISCHR(entry.status.st_mode):
                os.mknod(state / entry.path, stat.S_IFCHR, 0)
            copy_entry(entry, state / entry.path)
            if entry.is_folder and other.replaces_below(entry):
                os.setxattr(state / entry.path, _OPAQUE, b"y")
        self.by_place[top / other.path] = Layer(
            other.source, top, other.path, state, True, other.hidden
        )

    def mounts(self) -> Iterator[Mount]:
        for place, layer in self.by_place.items():
            # A command may have moved it, and put a symlink to a folder of the host in its place.
            with entry_at(layer.top, layer.path) as entry:
                if layer.is_overlay and entry and entry.is_folder:
                    yield Mount(place, place, layer=layer.state)

    def take_away(self, place: Path) -> None:
        layer = self.by_place.pop(place)
        with entry_at(layer.top, layer.path) as entry, suppress(OSError):
            if layer.is_overlay:
                remove(layer.state / "upper")
            elif entry and entry.is_folder:
                place.chmod(0o700)
                place.rename(layer.state / "copy")
                layer.kept_copy()  # Which drops what commands wrote, so that its size holds.

    def close(self) -> int:
        """Put the copies away for the next run, and give their size."""
        for place in list(self.by_place):
            self.take_away(place)
        size = 0
        for state in self._folder.glob("*"):
            try:
                (state / "lower").stat()
                size += int((state / "size").read_text())
            except (OSError, ValueError):
                remove(state)
        return size

    def _new_overlay(self, source: Path, name: str) -> Path:
        state = self._folder / name
        for folder in ("copy", "upper", "work"):
            remove(state / folder)
        for folder in ("upper", "work"):
            (state / folder).mkdir(parents=True)
        _describe(state, source, 0)
        return state


def is_large(folder: Path) -> bool:
    return exceeds(folder, MOST_COPIED_BYTES, MOST_COPIED_FILES)


def exceeds(folder: Path, size: int, files: float = math.inf) -> bool:
    totals = itertools.accumulate(entry.status.st_size for entry in walk(folder))
    return any(count > files or total > size for count, total in enumerate(totals, start=1))


def _describe(state: Path, source: Path, size: int) -> None:
    remove(state / "lower")
    (state / "lower").symlink_to(source)
    (state / "size").write_text(str(size))


def find_hidden(source: Path, hiding: Hiding, notes: Path) -> list[str]:
    """A folder whose change time is the same as last time is not listed again."""
    earlier: dict[str, tuple[int, list[str], list[str]]] = {}
    with suppress(OSError, EOFError, ValueError, TypeError, KeyError):
        earlier = marshal.loads(notes.read_bytes())[hiding.name]
    folders, pending, settled = {}, [""], time.time_ns() - 2_000_000_000
    for prefix in pending:
        with suppress(OSError):
            changed = os.lstat(f"{source}/{prefix}").st_ctime_ns
            if prefix in earlier and earlier[prefix][0] == changed:
                folders[prefix] = earlier[prefix]
            else:
                folders[prefix] = (changed * (changed < settled), *_list(source, prefix, hiding))
            pending += folders[prefix][1]
    if folders != earlier:
        notes.parent.mkdir(parents=True, exist_ok=True)
        notes.write_bytes(marshal.dumps({hiding.name: folders}))
    return [path for _, _, hidden in folders.values() for path in hidden]


def _list(source: Path, prefix: str, hiding: Hiding) -> tuple[list[str], list[str]]:
    folders, hidden = [], []
    with os.scandir(source / prefix) as entries:
        for entry in entries:
            if entry.name != ".git" and entry.is_dir(follow_symlinks=False):
                folders.append(f"{prefix}{entry.name}/")
            elif entry.name == ".git" or hiding.hides(prefix + entry.name):
                hidden.append(prefix + entry.name)
    return folders, hidden
