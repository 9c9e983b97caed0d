"""A git repository of the user's. No command can write to it, so its settings are trusted."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from flue_client.git import index
from flue_client.git.config import GitConfig
from flue_client.git.host import HostGit, empty_tree
from flue_client.git.refs import Refs, listed_refs, read_refs, resolve, valid_refs

_USUAL_DEFAULTS = ("main", "master", "trunk", "develop")


@dataclass(frozen=True)
class LocalRepository:
    """The checkout's own repository, a submodule or a nested clone."""

    work_tree: Path
    own: Path
    """Its git directory, with HEAD and the index."""
    common: Path
    """The one with its objects and branches, which differs for a linked worktree."""

    @classmethod
    def at(cls, work_tree: Path) -> Self | None:
        try:
            own = work_tree / ".git"
            if own.is_file():
                own = work_tree / own.read_text().removeprefix("gitdir:").strip()
            if not (own / "HEAD").exists():
                return None
            pointer = own / "commondir"
            common = own / pointer.read_text().strip() if pointer.exists() else own
        except (OSError, ValueError):
            return None
        return cls(work_tree, own.resolve(), common.resolve())

    @property
    def git(self) -> HostGit:
        return HostGit(self.own, self.work_tree, {"GIT_NO_LAZY_FETCH": "1"}, as_user=True)

    @cached_property
    def config(self) -> GitConfig:
        return GitConfig(self.work_tree, self.own)

    def refs(self) -> Refs:
        if not (self.common / "reftable").is_dir():
            head = os.fsdecode((self.own / "HEAD").read_bytes())
            return read_refs(self.common) | valid_refs([("HEAD", head)])
        pairs = listed_refs(self.git.text("show-ref", "--head", check=False))
        branch = self.git.text("symbolic-ref", "--quiet", "HEAD", check=False)
        return valid_refs([*pairs, ("HEAD", f"ref: {branch}")])

    def checked_out_elsewhere(self) -> set[str]:
        """The branches that its other worktrees are on."""
        if not (self.common / "worktrees").exists():
            return set()
        lines = self.git.text("worktree", "list", "--porcelain").split("\n")
        names = [line.removeprefix("branch ") for line in lines if line.startswith("branch ")]
        with suppress(ValueError):
            names.remove(self.refs().get("HEAD", "").removeprefix("ref: "))
        return set(names)

    def remote_refs(self, refs: Refs) -> Refs:
        """The remote's branches, as last fetched."""
        prefix = f"refs/remotes/{next(iter(self.config.remotes()), 'origin')}/"
        return {name: value for name, value in refs.items() if name.startswith(prefix)}

    def remote_tip(self, refs: Refs, *branches: str) -> tuple[str, str] | None:
        """The name and commit of the first of these branches, or else of the default branch."""
        by_name = {name.split("/", 3)[3]: name for name in self.remote_refs(refs)}
        default = refs.get(by_name.get("HEAD", ""), "").split("/", 3)[3:]
        # Any pushed branch is better than none, which would mean the user's unpushed HEAD.
        for branch in (*branches, *default, *_USUAL_DEFAULTS, *sorted(by_name)):
            if (
                branch != "HEAD"
                and branch in by_name
                and (commit := resolve(refs, by_name[branch]))
            ):
                return branch, commit
        return None

    def staged(self, commit: str | None) -> index.Index:
        """How the index differs from a commit."""
        staged = self.git.names(*index.LIST_STAGED, commit or empty_tree(self.config.algorithm))
        has_conflicts = any(change.endswith("U") for change in staged[::2])
        conflicts = self.git.names(*index.LIST_CONFLICTS) if has_conflicts else []
        return index.staged_entries(staged, conflicts)

    def add_pack(self, file: Path) -> None:
        """Take in a pack through a folder of its own, since git leaves litter on a full disk."""
        objects = self.common / "objects"
        with tempfile.TemporaryDirectory(prefix="tmp_objdir-", dir=objects) as name:
            for folder in (Path(name, "pack"), Path(name, "info"), objects / "pack"):
                folder.mkdir(exist_ok=True)
            Path(name, "info/alternates").write_text("..\n")
            self.git.using(GIT_OBJECT_DIRECTORY=name).add_pack(file)
            for made in sorted(Path(name, "pack").iterdir(), reverse=True):  # The index goes last.
                made.replace(objects / "pack" / made.name)

    def lend(self, directory: Path, config: str, borrowed: Iterable[Path]) -> HostGit:
        """Make a git directory that ends history, ignores files and is sparse as this one does."""
        git = HostGit.create(directory, config, borrowed)
        for folder, name in (
            (self.common, "shallow"),
            (self.common, "info/attributes"),
            (self.own, "info/sparse-checkout"),
        ):
            if (folder / name).exists():
                shutil.copyfile(folder / name, directory / name)
        exclude = self.common / "info/exclude"
        patterns = [self.config.ignored(), exclude.read_bytes() if exclude.exists() else b"", b""]
        (directory / "info/exclude").write_bytes(b"\n".join(patterns))
        return git


def scratch_repository(directory: Path, lender: LocalRepository | None = None) -> HostGit:
    """Make a repository of flue's own, in which the objects of the user's can be read."""
    if not lender:
        return HostGit.create(directory)
    return lender.lend(directory, lender.config.for_host(), [lender.common / "objects"])
