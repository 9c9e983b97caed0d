"""The results of `setup` entries, kept for later runs, and the package caches that they fill."""

import itertools
import json
import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from flue_client.core.errors import ShellError
from flue_client.core.tasks import in_thread
from flue_client.core.trees import copy_entry, copy_path, entry_at, make_way, parents, remove, walk
from flue_client.sandbox.base import Sandbox
from flue_client.workspace import cache
from flue_client.workspace.dependencies import is_dependency_folder
from flue_client.workspace.layers import Layer, Layers, is_large

_CHECKED_FILES = 200
_TOOLS = ("python3", "python", "uv", "node", "npm", "pnpm", "yarn", "cargo", "go", "java", "ruby")
_DEFAULT_VERSIONS = (".pyenv/version", ".rbenv/version", ".tool-versions", ".rustup/settings.toml")
VERSION_FILES = (
    *(".python-version", ".nvmrc", ".node-version", ".tool-versions", ".ruby-version"),
    *("rust-toolchain", "rust-toolchain.toml", "mise.toml", ".mise.toml"),
)
"""These choose a toolchain, so they count among the inputs of every entry."""


@dataclass(frozen=True)
class SavedSetup:
    """What one entry made, as paths below `files/` and `home/` of a workspace's folder."""

    folder: Path
    slot: Path
    layers: Layers

    def paths(self) -> list[str] | None:
        """None if nothing is saved, or it is damaged."""
        with suppress(OSError, ValueError, TypeError):
            stored = json.loads((self.folder / "result/paths.json").read_text())
            if stored == _outline(self.folder / "result", stored):
                return list(stored)
        return None

    async def save(self, paths: list[str], sandbox: Sandbox) -> None:
        """A set-up that cannot be saved is only run again."""
        draft = Path(tempfile.mkdtemp(dir=self.folder))
        with suppress(OSError, ShellError):
            for path in paths:
                if (layer := self.layers.by_place.get(self.slot / path)) and layer.is_overlay:
                    await self._copy_overlay(path, sandbox, make_way(draft, path))
                else:
                    await in_thread(copy_path, self.slot, draft, path)
            (draft / "paths.json").write_text(json.dumps(_outline(draft, paths)))
            if self.paths() is None:
                remove(self.folder / "result")
                draft.rename(self.folder / "result")
        remove(draft)
        await in_thread(cache.note_size, self.folder)

    def restore(self, paths: list[str]) -> set[str]:
        """Returns the workspace's paths that are layers now. No command may be running."""
        layered, result = set(), self.folder / "result"
        for path in paths:
            top, _, name = path.partition("/")
            with entry_at(result, path) as entry:
                is_folder = bool(entry and entry.is_folder)
            is_installed = top == "home" or is_dependency_folder(result, path)
            if is_folder and (is_installed or is_large(result / path)):
                self.layers.add(result / path, self.slot / top, name)
                layered |= {name} if top == "files" else set()
            else:
                make_way(self.slot, path)
                copy_path(result, self.slot, path)
        return layered

    async def _copy_overlay(self, path: str, sandbox: Sandbox, target: Path) -> None:
        """Only commands see an overlay as a whole."""
        top, _, name = path.partition("/")
        inside = (sandbox.root if top == "files" else sandbox.backend.home) / name
        command = ["cp", "-pRP", str(inside), str(sandbox.scratch / "saved")]
        if not (await sandbox.run(command, timeout=3600)).ok:
            raise ShellError(f"{name} cannot be copied.")
        (self.slot / "scratch/saved").rename(target)


def _outline(top: Path, paths: Iterable[str]) -> dict[str, list[int]]:
    """The size of each path, and of the first files in it: all would take too long to check."""
    found = {}
    for path in paths:
        with entry_at(top, path) as entry:
            first = itertools.islice(walk(top, prefix=f"{path}/"), _CHECKED_FILES)
            found[path] = [each.status.st_size for each in (entry, *first) if each]
    return found


def toolchain(sandbox: Sandbox) -> list[object]:
    """What differs when the programs that an entry could use do."""
    variables = {
        name: value for name, value in sandbox.env.items() if name.endswith(("PATH", "HOME"))
    }
    variables |= {name: value for name, value in sandbox.env.items() if name.endswith("VERSION")}
    found: list[object] = [sandbox.backend.identity(), variables]
    programs = (shutil.which(name, path=sandbox.env.get("PATH")) for name in _TOOLS)
    files = [Path(program) for program in programs if program]
    files += [Path.home() / name for name in _DEFAULT_VERSIONS]
    for file in (file for file in files if file.exists() and sandbox.backend.uses_host_tools):
        status = os.stat(file)
        found.append([os.path.realpath(file), status.st_size, status.st_mtime_ns])
    return found


def keep_downloads(caches: Layer, since: int) -> None:
    """Add what a trusted set-up has put in the package caches to those that later runs get."""
    with suppress(OSError):
        for name, entry in caches.entries():
            if entry.status.st_ctime_ns > since and (entry.is_file or entry.is_link):
                # Other runs may be reading the caches, so no file is ever there in part.
                copy_entry(entry, draft := make_way(caches.source, f"{name}.{os.getpid()}.draft"))
                if (target := caches.source / name).is_dir():
                    remove(target)
                draft.replace(target)
    cache.note_size(caches.source.parent)


def outermost_new(paths: Iterable[str], folders_before: Iterable[str]) -> set[str]:
    """Each path, or the outermost folder above it that did not exist before."""
    known = {folder.removesuffix("/") for folder in folders_before}
    return {
        next(
            (each for each in reversed(parents(path)) if each not in known), path.removesuffix("/")
        )
        for path in paths
        if path.removesuffix("/") not in known
    }
