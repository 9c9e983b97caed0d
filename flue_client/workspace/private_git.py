"""The git directory that commands get in place of the user's: no hook, credential or stash."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from flue_client.core.credentials import is_credential
from flue_client.core.folders import cache_home, name_for
from flue_client.core.trees import copy_path, remove
from flue_client.git import index
from flue_client.git.host import revisions
from flue_client.git.packs import link_packs, write_indexed_pack
from flue_client.git.refs import OBJECT_ID, Refs, resolve, tips, write_refs
from flue_client.git.repository import LocalRepository, scratch_repository
from flue_client.workspace import cache
from flue_client.workspace.git_state import MERGE_FILES, REBASE_FILES, is_ref


@dataclass(frozen=True)
class PrivateGit:
    """Makes the git directory for one repository of a workspace."""

    repository: LocalRepository
    directory: Path
    objects: Path
    """The host's folder for its history, which commands only read."""
    objects_inside: Path

    def like_the_users(self, also_reach: set[str]) -> index.Index:
        """With the user's branches, index and unfinished merge. Returns what is staged."""
        repository, refs = self.repository, self.repository.refs()
        refs = {n: v for n, v in refs.items() if is_ref(n) or n.startswith("refs/remotes/")}
        repository.lend(self.directory, repository.config.for_commands(), [self.objects_inside])
        for file in (*repository.own.glob("index"), *repository.own.glob("sharedindex.*")):
            shutil.copy2(file, self.directory)
        for name in (*MERGE_FILES, *REBASE_FILES):
            copy_path(repository.own, self.directory, name)
            remove(self.directory / name / "autostash")
        reached = tips(refs) | set(repository.git.existing(also_reach | self._named_commits()))
        self._write_history("checkout", refs, reached, resolve(refs))
        staged = self._without_credentials(repository.staged(resolve(refs)), resolve(refs))
        if staged_blobs := index.blobs(staged):
            write_indexed_pack(repository, staged_blobs, set(), self.objects / "pack")
        return staged

    def at_commit(self, commit: str, branch: str | None, index_file: Path) -> None:
        """With what the remote has, and this commit checked out."""
        repository, users = self.repository, self.repository.refs()
        refs = repository.remote_refs(users)
        reached = tips(refs) | {commit}
        refs |= _public_tags(repository, users, reached)
        refs |= (
            {"HEAD": f"ref: refs/heads/{branch}", f"refs/heads/{branch}": commit} if branch else {}
        )
        refs.setdefault("HEAD", commit)
        remote = next(iter(repository.config.remotes()), "")
        config = repository.config.for_commands(only=(f"remote.{remote}", f"branch.{branch}"))
        repository.lend(self.directory, config, [self.objects_inside])
        shutil.copy2(index_file, self.directory / "index")
        self._write_history("commit", refs, tips(refs), commit)

    def ignore(self, paths: Iterable[str]) -> None:
        """Keep `git add -A` and `git clean` away from these."""
        patterns = (
            "/" + re.sub(r"([\\*?\[ ])", r"\\\1", path) for path in paths if "\n" not in path
        )
        with open(self.directory / "info/exclude", "ab") as file:
            file.write(os.fsencode("".join(f"{pattern}\n" for pattern in patterns)))

    def _write_history(self, kind: str, refs: Refs, reached: set[str], head: str | None) -> None:
        write_refs(self.directory, refs)
        default = self.repository.remote_tip(refs)
        first = {default[1]} if default else set(filter(None, [head]))
        groups = [first, tips(self.repository.remote_refs(refs)), reached]
        kept = cache_home() / "history" / f"{name_for(self.repository.work_tree)}-{kind}"
        link_packs(self.repository, groups, kept, self.objects)
        cache.note_size(kept)

    def _named_commits(self) -> set[str]:
        """Those that an unfinished merge or rebase needs."""
        files = [*self.directory.glob("*_HEAD"), *self.directory.glob("rebase-*/o*")]
        words = (word for file in files for word in file.read_text(errors="replace").split())
        return set(filter(OBJECT_ID.fullmatch, words))

    def _without_credentials(self, staged: index.Index, commit: str | None) -> index.Index:
        if secret := [path for path in staged if is_credential(path)]:
            with tempfile.TemporaryDirectory(dir=self.objects) as folder:
                git = scratch_repository(Path(folder), self.repository)
                git = git.on(self.directory.parent, self.directory / "index")
                entries: index.Index = {path: [] for path in secret}
                entries |= committed(self.repository, commit, secret)
                text = index.as_input(entries, self.repository.config.algorithm)
                git.run(*index.SET_ENTRIES, stdin=text)
        return {path: entries for path, entries in staged.items() if path not in secret}


def committed(repository: LocalRepository, commit: str | None, paths: list[str]) -> index.Index:
    """The commit's entries for those of these paths that it has."""
    if not (commit and paths):
        return {}
    git = repository.git.using(GIT_LITERAL_PATHSPECS="1")
    listed = git.names("ls-tree", "-rz", commit, "--", *(paths if len(paths) < 500 else ()))
    found = index.entries(re.sub(r"^(\d+) \w+ (\w+)", r"\1 \2 0", line) for line in listed)
    return {path: found[path] for path in paths if path in found}


def _public_tags(repository: LocalRepository, refs: Refs, public: set[str]) -> Refs:
    """Git does not note which tags a remote has, so these are the tags of its commits."""
    tags = {name: tip for name, tip in refs.items() if name.startswith("refs/tags/")}
    commits = repository.git.existing(f"{tip}^{{commit}}" for tip in tips(tags))
    asked = revisions(commits.values(), public)
    private = repository.git.text("rev-list", "--stdin", stdin=asked).split() if commits else []
    shown = {name.partition("^")[0] for name, commit in commits.items() if commit not in private}
    return {name: tip for name, tip in tags.items() if tip in shown}
