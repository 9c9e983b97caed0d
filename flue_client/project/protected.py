"""The paths that later runs, CI and the user's own tools trust.

A run may change them in its workspace. The change leaves it, by applying, publishing or a
`git push`, only with the user's consent.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from flue_client.core.trees import holder, parents, walk
from flue_client.git.host import HostGit, revisions
from flue_client.git.repository import LocalRepository
from flue_client.project.imports import unsealed_path
from flue_client.project.links import links_on_the_way

CODE_FOLDERS = (".flue", ".agents")
ACTIONS_FOLDER = ".github/workflows"
PROTECTED_PATHS = (*CODE_FOLDERS, ".github", ".env")
PROTECTED_NAMES = ("CODEOWNERS", "AGENTS.md", "CLAUDE.md")
"""In any folder."""
OPT_IN = "list the path under `allow_protected_changes` in .flue/config.yaml"

_NAMES = {name.lower() for name in PROTECTED_NAMES}
_LIST_CHANGES = ("diff-tree", "-r", "-z", "--name-only", "--no-commit-id", "--no-renames")


@dataclass(frozen=True)
class ProtectedPaths:
    """In lower case, since a repository may be cloned to a file system that ignores case."""

    paths: frozenset[str] = frozenset(PROTECTED_PATHS)
    allowed: bool | tuple[str, ...] = False

    @classmethod
    def of(
        cls, root: Path, repository: LocalRepository | None, allowed: bool | list[str]
    ) -> "ProtectedPaths":
        """The fixed ones, what the host runs from this checkout, and where their links lead."""
        trusted = [root / name for name in (*PROTECTED_PATHS, *PROTECTED_NAMES)]
        around = (LocalRepository.at(folder) for folder in root.parents)
        if governing := repository or next(filter(None, around), None):
            trusted += [*governing.config.programs(), *governing.config.files()]
            trusted.append(governing.common / "hooks")
        paths = _with_link_targets(root, trusted) | _inside(root, _programs_of_the_host())
        if not isinstance(allowed, bool):
            patterns = (os.path.normpath(path).lstrip("/").lower() for path in allowed)
            return cls(frozenset(map(str.lower, paths)), tuple(patterns))
        return cls(frozenset(map(str.lower, paths)), allowed)

    def covers(self, path: str) -> bool:
        """So is a file or symlink that takes the place of a folder above a protected path."""
        if self.allows(path):
            return False
        path = path.lower()
        if holder(path, self.paths) or not _NAMES.isdisjoint(path.split("/")):
            return True
        return any(each.startswith(f"{path}/") for each in self.paths)

    def allows(self, path: str) -> bool:
        if isinstance(self.allowed, bool):
            return self.allowed
        places = (path.lower(), *parents(path.lower()))
        return any(fnmatchcase(place, pattern) for place in places for pattern in self.allowed)

    def changed_between(self, git: HostGit, old: str, new: str) -> list[str]:
        return list(filter(self.covers, git.names(*_LIST_CHANGES, old, new)))


def changed_by_new_commits(git: HostGit, tip: str, known: Iterable[str]) -> set[str]:
    """The paths that any of them changes; of a merge, what it adds to all of its parents."""
    commits = git.run("rev-list", "--stdin", stdin=revisions([tip], known))
    return set(git.names(*_LIST_CHANGES, "--stdin", "--root", "-c", stdin=commits))


def _programs_of_the_host() -> Iterator[Path]:
    """flue's own Python, and the folders on PATH, where a planted `git` would be found."""
    yield from map(Path, (sys.prefix, sys.base_prefix, *filter(os.path.isabs, os.get_exec_path())))
    yield Path(__file__).parents[1]
    for folder in filter(None, unsealed_path()):
        for module in ("sitecustomize", "usercustomize"):
            yield from (Path(folder, module + end).absolute() for end in ("", ".py", ".pyc"))


def _with_link_targets(root: Path, paths: list[Path]) -> set[str]:
    pending, seen = list(paths), set()
    for path in pending:
        if (real := Path(os.path.realpath(path))) not in seen:
            seen.add(real)
            if root in real.parents or real.name == "hooks":
                pending += [real / entry.path for entry in walk(real) if entry.is_link]
    return _inside(root, pending)


def _inside(root: Path, paths: Iterable[Path]) -> set[str]:
    """Where these paths lead, and the links on the way, as far as they are in the checkout."""
    found = set()
    for path in paths:
        real = Path(os.path.realpath(path))
        found |= {real} if real == path else {real, *links_on_the_way(root, path)}
    return {str(path.relative_to(root)) for path in found if root in path.parents}
