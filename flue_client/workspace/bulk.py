"""What commands do to the folders that no listing follows: dependencies and large overlays."""

import itertools
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from flue_client.core.trees import Entry, entry_at, open_folder, stamp, walk
from flue_client.workspace.dependencies import CACHE_FOLDERS, is_not_a_cache
from flue_client.workspace.layers import Layer, Layers
from flue_client.workspace.versions import Changes, Version, version_of

_SAMPLED_FOLDERS = 16  # Enough to reach a virtual environment's site-packages.
_CHANGED_MEANWHILE = "100644 changed-meanwhile"


@dataclass(frozen=True)
class Bulk:
    """Notices writes to the folders that no listing follows. Its paths are below a `top`."""

    layers: Layers
    clock: Path

    def now(self) -> int:
        """A time of the file system's coarse clock that all later changes come after."""
        self.clock.touch()
        moment = self.clock.stat().st_ctime_ns
        while self.clock.stat().st_ctime_ns == moment:
            self.clock.touch()
        return moment

    def sample(self, top: Path, path: str) -> list[int]:
        """A quick look at its upper folders, which differs after an installation."""
        top, path = self._written(top, path)
        with entry_at(top, path) as entry:
            if not (entry and entry.is_folder):
                return [stamp(entry.status)] if entry else []
        return list(itertools.islice(_folder_times(top, path), _SAMPLED_FOLDERS))

    def was_written(self, top: Path, path: str, since: int) -> bool:
        """Whether a file at or below the path has been made, changed or hidden since then."""
        top, path = self._written(top, path)
        with entry_at(top, path) as entry:
            if not (entry and entry.is_folder):
                return bool(entry and entry.status.st_ctime_ns > since)
        below = walk(top, is_not_a_cache, f"{path}/")
        return any(not each.is_folder and each.status.st_ctime_ns > since for each in below)

    def _written(self, top: Path, path: str) -> tuple[Path, str]:
        layer = self.layers.by_place.get(top / path)
        return layer.written if layer else (top, path)


def overlay_changes(layer: Layer, algorithm: str, opened: int) -> Changes:
    """How an overlay differs from its source, by paths in the workspace."""

    def version(entry: Entry | None) -> Version:
        with suppress(OSError):
            return version_of(entry, algorithm) if entry else None
        return None

    def original(entry: Entry) -> Version:
        return _CHANGED_MEANWHILE if entry.status.st_ctime_ns > opened else version(entry)

    before: dict[str, Version] = {}
    after: dict[str, Version] = {}
    for name, entry in layer.entries():
        with entry_at(layer.source, name) as lower:
            if lower and not lower.is_folder:
                before[name] = original(lower)
        if layer.replaces_below(entry):
            hidden = walk(layer.source, lambda each: each.path not in layer.hidden, f"{name}/")
            before |= {each.path: original(each) for each in hidden if not each.is_folder}
        after[name] = version(entry)
    pairs = {name: (before.get(name), after.get(name)) for name in before | after}
    return {f"{layer.path}/{name}": (old, new) for name, (old, new) in pairs.items() if old != new}


def _folder_times(top: Path, path: str) -> Iterator[int]:
    pending = [path]
    for prefix in pending:
        with open_folder(top, prefix) as folder:
            if folder is not None:
                yield os.fstat(folder).st_mtime_ns
                with os.scandir(folder) as entries:
                    inner = (each.name for each in entries if each.is_dir(follow_symlinks=False))
                    pending += [f"{prefix}/{n}" for n in sorted(inner) if n not in CACHE_FOLDERS]
