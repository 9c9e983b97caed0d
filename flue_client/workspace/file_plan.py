"""Deciding what applying does to each file of the user's checkout."""

import os
import shutil
import stat
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from flue_client.core.credentials import is_credential, is_env_file
from flue_client.core.trees import holder, parents, split_path
from flue_client.git import index
from flue_client.git.host import GitError, joined
from flue_client.git.repository import LocalRepository
from flue_client.project.protected import OPT_IN, ProtectedPaths
from flue_client.workspace.contents import Contents
from flue_client.workspace.dependencies import is_dependency_folder
from flue_client.workspace.transaction import exact_state
from flue_client.workspace.versions import (
    BULK,
    EMPTY,
    FILE,
    LINK,
    PROGRAM,
    Changes,
    Version,
    Versions,
    blob_name,
    is_file,
)

EDITOR_SETTINGS = frozenset(
    [
        *(".vscode", ".idea", ".fleet", ".zed", ".vim", ".helix", ".devcontainer", ".cargo"),
        *(".claude", ".cursor", ".codex", ".gemini", ".continue", ".windsurf", ".roo", ".kiro"),
        *(".opencode", "opencode.json", ".cursorrules", ".clinerules", ".aider.conf.yml"),
        *("claude.local.md", "agents.override.md", ".mcp.json", ".exrc", ".nvim.lua", ".lazy.lua"),
        *(".dir-locals.el", ".gdbinit", "mise.local.toml", ".mise.local.toml", ".husky"),
    ]
)

PROTECTED = f"Later runs or your own tools trust this. To take it, {OPT_IN}, then use `flue apply`."
DEPENDENCY = "Changes to installed packages and included paths are thrown away."
CREDENTIAL = f"It is named like a file with credentials. To take it, {OPT_IN}."
HIDDEN = "The run did not see your own file of that name, which may hold credentials."
NESTED = "Git would obey the settings of a nested repository, so none comes back."
NOT_RECORDED = "The record does not hold it; resume the run to make it again."


@dataclass
class FilePlan:
    """What applying will do to each file. After `decide`, the new files are in `staged`."""

    root: Path
    changes: Changes
    """Of files and empty folders: the version that the run began with, and its last."""
    contents: Contents
    protected: ProtectedPaths | None
    """None lets everything come back."""
    merges: bool
    staged: Path
    files: Changes = field(default_factory=dict)
    """As an `Application` has them."""
    clashes: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    left_behind: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By the reason."""
    taken: Versions = field(default_factory=dict)
    _nested: dict[str, ProtectedPaths | None] = field(default_factory=dict)

    def decide(self) -> None:
        to_copy: Versions = {}
        to_merge: dict[str, str] = {}
        unrecorded = {path for path, (_, new) in self.changes.items() if new == BULK}
        for path, (old, new) in self.changes.items():
            now = self._state(path) if is_file(path) else None
            if is_file(path) and _as_version(now) == new:
                self.taken[path] = new
            elif bulk := holder(path, unrecorded):
                self.left_behind[DEPENDENCY if self._is_installed(bulk) else NOT_RECORDED].add(bulk)
            elif reason := self._why_it_stays(path, old, _as_version(now)):
                self.left_behind[reason].update(filter(is_file, [path]))
            else:
                self.taken[path] = new
                if is_file(path) and _as_version(now) == old:
                    to_copy[path], self.files[path] = new, (now, None)
                elif is_file(path):
                    to_merge[path] = now or ""
        self.missing += self.contents.export(to_copy, self.staged)
        for path, users in to_merge.items():
            if self.merges and self._merge(path, *self.changes[path], users):
                self.files[path] = users, None
            else:
                self.clashes.append(path)
        for path, (before, _) in list(self.files.items()):
            self._finish(path, before)
        self._decide_folders()

    def refused(self, prefix: str, paths: set[str]) -> dict[str, set[str]]:
        """Those that would not come back as new files, and so not in a commit either.

        `prefix` is the folder of their repository.
        """
        new = {prefix + path for path in paths if prefix + path not in self._tracked}
        plan, found = replace(self, changes=dict.fromkeys(new, (None, FILE))), defaultdict(set)
        for path in new:
            if reason := plan._why_it_stays(path, None, None):
                found[reason].add(path.removeprefix(prefix))
        return found

    def hold_back(self, prefix: str, reason: str) -> None:
        """Before `decide`: let nothing below this folder come back."""
        held = {path for path in self.changes if path.startswith(prefix)}
        self.changes = {path: pair for path, pair in self.changes.items() if path not in held}
        self.left_behind[reason].update(filter(is_file, held))

    def _why_it_stays(self, path: str, old: Version, now: Version) -> str | None:
        name = path.removesuffix("/")
        if self.protected is None:
            return None
        if is_credential(path) and now != old:
            return HIDDEN
        if self.protected.allows(name):
            return None
        if self.protected.covers(name if is_file(path) else f"{name}/-"):
            return PROTECTED
        if self._is_installed(name):
            return DEPENDENCY
        if reason := self._why_nested_stays(name):
            return reason
        if old is None and is_env_file(path):
            return CREDENTIAL
        return PROTECTED if path in self._ignored_settings else None

    def _is_installed(self, path: str) -> bool:
        folders = (each for each in (path, *parents(path)) if each not in self._tracked_folders)
        return any(is_dependency_folder(self.root, folder) for folder in folders)

    def _why_nested_stays(self, path: str) -> str | None:
        if ".git" in path.lower().split("/"):
            return NESTED
        for folder in parents(path):
            if folder in self._git_directories:
                return NESTED
            if os.path.lexists(self.root / folder / ".git"):
                if not (policy := self._policy_of_submodule(folder)):
                    return NESTED
                if policy.covers(path.removeprefix(f"{folder}/")):
                    return PROTECTED
        return None

    def _policy_of_submodule(self, folder: str) -> ProtectedPaths | None:
        if folder not in self._nested:
            inner = LocalRepository.at(self.root / folder)
            is_known = inner and is_submodule(self.root, folder)
            self._nested[folder] = (
                ProtectedPaths.of(self.root / folder, inner, False) if is_known else None
            )
        return self._nested[folder]

    @cached_property
    def _git_directories(self) -> set[str]:
        """The folders that git would take for a repository once these changes are made."""
        made = {path.removesuffix("/").lower() for path, (_, new) in self.changes.items() if new}
        made |= {folder for path in made for folder in parents(path)}

        def has(folder: str, name: str) -> bool:
            return f"{folder}/{name}".lower() in made or os.path.lexists(self.root / folder / name)

        folders = {folder for path in self.changes for folder in parents(f"{path}-")}
        return {
            folder
            for folder in folders
            if has(folder, "HEAD")
            if has(folder, "commondir") or (has(folder, "objects") and has(folder, "refs"))
        }

    @cached_property
    def _tracked(self) -> set[str]:
        repository = LocalRepository.at(self.root)
        return set(repository.git.names("ls-files", "-z") if repository else ())

    @cached_property
    def _tracked_folders(self) -> set[str]:
        """Those of the dependency folders on the changed paths that git tracks files in."""
        above = {folder for path in self.changes for folder in parents(f"{path}/-")}
        found = (folder for folder in above if is_dependency_folder(self.root, folder))
        return {f for f in found if any(path.startswith(f"{f}/") for path in self._tracked)}

    @cached_property
    def _ignored_settings(self) -> set[str]:
        """Those that editors and agents obey, and that `git status` would not show."""
        found = {p for p in self.changes if not EDITOR_SETTINGS.isdisjoint(p.lower().split("/"))}
        if not (untracked := found and found - self._tracked):
            return set()
        repository = LocalRepository.at(self.root)
        if not repository or any(split_path(path)[1] == ".gitignore" for path in self.changes):
            return untracked
        command = ("check-ignore", "-z", "--stdin")
        return set(repository.git.names(*command, stdin=joined(untracked), check=False))

    def _merge(self, path: str, old: Version, new: Version, now: str) -> bool:
        """Line by line, as git would. The result is staged."""
        versions = old, _as_version(now or None), new
        if not all(version and not version.startswith(LINK) for version in versions):
            return False
        with tempfile.TemporaryDirectory(dir=self.contents.git.directory) as name:
            base, ours, theirs = (Path(name, side) for side in ("base", "ours", "theirs"))
            if self.contents.export({path: old}, base) or self.contents.export({path: new}, theirs):
                return False
            shutil.copyfile(self.root / path, ours)
            try:
                self.contents.git.run("merge-file", str(ours), str(base / path), str(theirs / path))
            except GitError:
                return False
            (self.staged / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(ours, self.staged / path)
        return True

    def _finish(self, path: str, before: Version) -> None:
        """Give a staged file the mode that it is to have, and note its exact state."""
        old, new = (str(version).partition(" ")[0] for version in self.changes[path])
        if new in (FILE, PROGRAM) and path not in self.missing:
            mode = (self.staged / path).stat().st_mode
            if before and stat.S_ISREG(users := int(before.split()[0], 8)):
                runnable = users | (users & 0o444) >> 2
                mode = users if old == new else runnable if new == PROGRAM else users & ~0o111
            (self.staged / path).chmod(mode & 0o777)
            os.utime(self.staged / path)
        self.files[path] = before, exact_state(self.staged, path, self.contents.algorithm)

    def _decide_folders(self) -> None:
        """Make those that new files need, and remove those that are left empty, as git does."""
        made = [path for path, (_, after) in self.files.items() if after]
        gone = {path for path, (_, after) in self.files.items() if not after}
        wanted = {f"{path}-" for path, version in self.taken.items() if version == EMPTY}
        needed = {folder for path in (*made, *wanted) for folder in parents(path)}
        emptied = {f"{path}-" for path, version in self.taken.items() if not version}
        for folder in sorted({f for path in emptied for f in parents(path)} - needed, reverse=True):
            state = self._state(f"{folder}/")
            if state and all(f"{folder}/{name}" in gone for name in os.listdir(self.root / folder)):
                gone.add(folder)
                self.files[f"{folder}/"] = state, None
        mode = self.staged.stat().st_mode
        for folder in sorted(folder for folder in needed if not self._state(f"{folder}/")):
            self.files[f"{folder}/"] = None, f"{mode:o} -"
            if self._state(folder) and folder not in gone:
                self.clashes.append(folder)
        self.clashes += [path for path in made if self._state(f"{path}/") and path not in gone]

    def _state(self, path: str) -> Version:
        return exact_state(self.root, path, self.contents.algorithm)


def is_submodule(root: Path, folder: str) -> bool:
    """Whether each repository on the way to this one has the next as a submodule."""
    outer = next((each for each in parents(folder) if (root / each / ".git").exists()), "")
    if not (repository := LocalRepository.at(root / outer)):
        return False
    name = folder.removeprefix(f"{outer}/")
    entries = index.entries(repository.git.names(*index.LIST_ENTRIES, "--", f":(literal){name}"))
    is_listed = any(entry.startswith(index.GITLINK) for entry in entries.get(name, ()))
    return is_listed and (not outer or is_submodule(root, outer))


def _as_version(state: Version) -> Version:
    if not state:
        return None
    mode = int(state.split()[0], 8)
    kind = LINK if stat.S_ISLNK(mode) else PROGRAM if mode & stat.S_IXUSR else FILE
    return f"{kind} {blob_name(state)}"
