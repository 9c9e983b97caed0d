"""What a `checkout` workspace gets of the user's folder, and what it does not."""

import glob
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from flue_client.core.credentials import is_credential
from flue_client.core.errors import ConfigError
from flue_client.core.folders import cache_home, home
from flue_client.core.trees import Entry, holder, outermost, parents
from flue_client.git.host import HostGit
from flue_client.git.repository import LocalRepository
from flue_client.project.links import check_links
from flue_client.workspace.dependencies import CACHE_FOLDERS, is_dependency_folder
from flue_client.workspace.layers import is_large
from flue_client.workspace.transaction import STAGING_FOLDER

MOST_COPIED_FILE_BYTES = 1024 * 1024 * 1024
_STATUS = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all")


@dataclass(frozen=True)
class GitStatus:
    """How a working tree differs from HEAD. A folder stands for all that is in it."""

    edited: set[str]
    untracked: set[str]
    ignored: set[str]

    @classmethod
    def read(cls, git: HostGit) -> "GitStatus":
        status = cls(set(), set(), set())
        for line in git.names(*_STATUS, "--untracked-files=normal", "--ignored=matching"):
            kind = {"??": status.untracked, "!!": status.ignored}.get(line[:2], status.edited)
            kind.add(line[3:].removesuffix("/"))
        return status


@dataclass
class Selection:
    """Decides on each entry of the user's folder, and notes those that need other handling."""

    root: Path
    status: GitStatus
    left_out: set[str]
    """Paths that are never copied: flue's own folders, git directories and the included ones."""
    secret: set[str]
    """Files that hold credentials, whatever their name."""
    can_set_aside: Callable[[Path], bool] = bool
    """Whether a large ignored folder can be had without a copy."""
    repositories: list[str] = field(default_factory=list)
    dependencies: list[str] = field(default_factory=list)
    large: list[str] = field(default_factory=list)
    """Ignored folders and untracked files that are too large to copy."""
    credentials: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, root: Path, repository: LocalRepository | None, status: GitStatus, included: list[str]
    ) -> "Selection":
        folders = [
            home(),
            cache_home(),
            *([repository.own, repository.common] if repository else []),
        ]
        left_out = {*inside(root, folders), *included, STAGING_FOLDER}
        secret = inside(root, list(repository.config.files()) if repository else [])
        return cls(root, status, left_out, secret)

    def keep(self, entry: Entry) -> bool:
        """The quick test, for every entry."""
        path = entry.path
        if entry.name == ".git":
            self.repositories.append(path.removesuffix(".git"))
            return False
        if path in self.left_out:
            return False
        if not entry.is_folder:
            return True
        if entry.name in CACHE_FOLDERS and self._is_untracked(path):
            return False
        if is_dependency_folder(self.root, path) and self._is_untracked(path):
            self.dependencies.append(path)
            return False
        if self._is_whole(path) and is_large(top := self.root / path) and self.can_set_aside(top):
            self.large.append(path)
            return False
        return True

    def admit(self, entry: Entry) -> bool:
        """The slower test, for a file that is new or has changed."""
        path = entry.path
        if self.is_secret(path):
            self.credentials.append(path)
            return False
        if entry.status.st_size > MOST_COPIED_FILE_BYTES and self._is_untracked(path):
            self.large.append(path)
            return False
        return True

    def is_secret(self, path: str) -> bool:
        is_git_config = path.endswith("/config") and (self.root / path).with_name("HEAD").exists()
        return is_credential(path) or path in self.secret or is_git_config

    def linked_secrets(self) -> set[str]:
        """The files that a link with a credential's name leads to."""
        links = [self.root / path for path in self.credentials if (self.root / path).is_symlink()]
        return {path for path in inside(self.root, links) if (self.root / path).is_file()}

    def _is_whole(self, folder: str) -> bool:
        """Whether it is an outermost ignored folder with nothing in it to leave out."""
        if not (top := holder(folder, self.status.ignored)):
            return False
        divided = {above for path in self.left_out for above in parents(path)}
        return folder not in divided and (folder == top or parents(folder)[0] in divided)

    def _is_untracked(self, path: str) -> bool:
        in_nested = any(path.startswith(nested) for nested in self.repositories if nested)
        return bool(
            holder(path, self.status.untracked) or holder(path, self.status.ignored) or in_nested
        )


def included_paths(root: Path, patterns: list[str]) -> list[str]:
    """What the setting `include` names. A pattern may match nothing, as on a fresh clone."""
    found = set()
    for pattern in patterns:
        parts = os.path.normpath(pattern).split("/")
        if parts[0] in ("", ".", "..", "~") or ".git" in parts:
            raise ConfigError(
                f"include: {pattern!r} is not a path within the checkout; use `mounts` for others."
            )
        matches = glob.glob("/".join(parts), root_dir=root, recursive=True, include_hidden=True)
        found |= {path.removesuffix("/") for path in matches if ".git" not in path.split("/")}
    for path in found:
        check_links(root, root / path, for_secrets=True)
    return outermost(found)


def inside(root: Path, paths: list[Path]) -> set[str]:
    """Where these paths lead, as far as that is in the checkout."""
    real = (Path(os.path.realpath(path)) for path in paths)
    return {str(path.relative_to(root)) for path in real if root in path.parents}
