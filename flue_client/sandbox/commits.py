"""How commits leave a sandbox: into the user's repository, or into a bundle."""

import filecmp
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from flue_client.core.formatting import listed
from flue_client.git.host import GitError
from flue_client.sandbox.held import Held
from flue_client.sandbox.repository import OBJECT_ID, Refs, Repository, git_in, resolve, tips
from flue_client.sandbox.trees import is_within, walk
from flue_client.workspace.protected import LIST_CHANGES, LIST_CHANGES_OF_EACH, OPT_IN, pathspecs

_RETURNED = ("refs/heads/", "refs/tags/", "refs/notes/")
_STASH_LINE = re.compile(r"^\w+ ([0-9a-f]{40,64}) [^\t\n]*\t([^\0\n]{0,500})", re.MULTILINE)
_GITLINK = "160000"

Index = dict[str, list[str]]
"""Each path with its `mode id stage`; a conflict has several."""


async def write_bundle(repository: Repository, destination: Path) -> Refs:
    with repository.cleaned() as (clean, refs):
        names = [name for name in refs if name == "HEAD" or name.startswith(_RETURNED)]
        known = tips(repository.start)
        moved = {name: tip for name in names if (tip := resolve(refs, name)) and tip not in known}
        if not moved:
            return {}
        if not await git_in(clean, "rev-list", "-1", "--stdin", stdin=_range(moved, known)):
            return {}
        path = str(destination.absolute())
        await git_in(clean, "bundle", "create", "-q", path, "--stdin", stdin=_range(moved, known))
        heads = await _lines(clean, "bundle", "list-heads", path)
        return {name: tip for tip, name in (line.split(" ") for line in heads)}


class Return:
    """Brings a private git directory's branches, tags, stashes, HEAD and index home.

    The objects go first, and git checks them as it does a stranger's. Every decision is then
    made in the user's repository, where no object can pass for another.
    """

    def __init__(
        self, repository: Repository, protected: Sequence[str], held: Held, fetched: str | None
    ) -> None:
        self._repository = repository
        self._own = repository.own
        self._start = repository.start
        self._protected = protected
        self._pathspecs = pathspecs(protected)
        self._held = held
        self._fetched = fetched
        self._place = "" if repository.path == "." else f" in {repository.path}"

    async def run(self, first_index: Path) -> None:
        stashes = self._stashes()
        if self._repository.refs() == self._start and not stashes and self._same(first_index):
            return
        with self._repository.cleaned() as (clean, refs):
            changed = {name: tip for name, tip in refs.items() if tip != self._start.get(name)}
            stayed = {
                name
                for name, tip in changed.items()
                if name.startswith(_RETURNED) and not await self._return_ref(clean, name, tip)
            }
            for tip, message in stashes:
                if await self._admit(clean, "a stash", tip):
                    await self._update("refs/stash", tip, message=message)
            for name in self._start.keys() - refs.keys():
                if name.startswith(_RETURNED):
                    self._held.note(f"{name}{self._place} was deleted in the sandbox only.")
            head = refs.get("HEAD", "")
            if head == self._fetched:
                return
            if head.removeprefix("ref: ") not in stayed and await self._return_head(clean, head):
                await self._return_index(clean, first_index)

    def _same(self, first_index: Path) -> bool:
        index = self._repository.used / "index"
        if index.is_symlink() or not index.is_file():
            return True
        return first_index.exists() and filecmp.cmp(first_index, index)

    def _stashes(self) -> list[tuple[str, str]]:
        log = "logs/refs/stash"
        for entry in walk(self._repository.used, lambda path: is_within(log, path)):
            if entry.path == log:
                return _STASH_LINE.findall(os.fsdecode(entry.read(100_000)))
        return []

    async def _return_ref(self, clean: Path, name: str, tip: str) -> bool:
        old = resolve(self._start, name)
        if not OBJECT_ID.fullmatch(tip) or not await self._admit(clean, name, tip, old):
            return False
        try:
            if await self._is_checked_out_elsewhere(name):
                raise GitError("another worktree has it checked out")
            if resolve(self._repository.users_refs(), name) != tip:
                await self._update(name, tip, old or "")
        except GitError as error:
            await self._put_aside(name, tip, str(error))
            return False
        return True

    async def _return_head(self, clean: Path, head: str) -> bool:
        """Whether the user's HEAD is now the sandbox's."""
        first, detached = self._start.get("HEAD"), bool(OBJECT_ID.fullmatch(head))
        if head != first and detached and not await self._admit(clean, "HEAD", head):
            return False
        if self._repository.users_refs().get("HEAD") not in (first, head):
            if head != first and detached:
                await self._put_aside("HEAD", head, "it was moved during the run")
            return False
        if head != first and detached:
            await git_in(self._own, "update-ref", "--no-deref", "-m", "flue", "HEAD", head)
        elif head != first and head.startswith("ref: refs/heads/"):
            await git_in(self._own, "symbolic-ref", "-m", "flue", "HEAD", head[5:])
        return head == first or detached or head.startswith("ref: refs/heads/")

    async def _return_index(self, clean: Path, first_index: Path) -> None:
        """Only the entries that changed, and none of the flags that hide a file from a diff."""
        if not (clean / "index").exists():
            return
        after = await _index(clean, "ls-files", "--stage")
        os.remove(clean / "index")
        if first_index.exists():
            (clean / "index").write_bytes(first_index.read_bytes())
        before = await _index(clean, "ls-files", "--stage")
        paths = [path for path in before | after if before.get(path) != after.get(path)]
        if guarded := [path for path in paths if self._is_protected(path)]:
            committed: Index = {}
            if resolve(self._repository.users_refs(), "HEAD"):
                committed = await _index(self._own, "ls-tree", "-r", "--full-tree", "HEAD")
            after |= {path: committed.get(path, []) for path in guarded}
        if not paths:
            return
        entries = [entry.split() for path in paths for entry in after.get(path, ())]
        await self._import(clean, {blob for mode, blob, _ in entries if mode != _GITLINK})
        nothing = "0" * (64 if self._repository.uses_sha256() else 40)
        removed = [f"0 {nothing}\t{path}\0" for path in paths]
        added = [f"{entry}\t{path}\0" for path in paths for entry in after.get(path, ())]
        update = "".join(removed + added)
        await git_in(self._own, "update-index", "-z", "--index-info", stdin=update)

    async def _admit(self, clean: Path, name: str, tip: str, old: str | None = None) -> bool:
        """Import what leads to `tip`, and say whether a ref may point at it."""
        await self._import(clean, {tip})
        if not self._protected or not (paths := await self._protected_changes(tip, old)):
            return True
        patch = await git_in(
            self._own,
            *("log", "--stdin", "--reverse", "--format=email", "--patch", "--binary"),
            *("--diff-merges=first-parent", "--first-parent", "--no-ext-diff", "--no-textconv"),
            stdin=_range([tip], [old] if old else tips(self._start)),
        )
        self._held.refuse(
            f"{name.removeprefix('refs/heads/')}{self._place}: commits up to {tip[:12]} change "
            f"{listed(paths)}; they are kept in {self._held.patch(patch)}",
            OPT_IN,
        )
        return False

    async def _protected_changes(self, tip: str, old: str | None) -> list[str]:
        known = tips(self._start)
        new = await git_in(self._own, "rev-list", "--stdin", stdin=_range([tip], known))
        paths = await _lines(self._own, *LIST_CHANGES_OF_EACH, *self._pathspecs, stdin=new)
        if old and not paths:
            # A reset or a merge can bring back an old version, with no commit that changes it.
            paths = await _lines(self._own, *LIST_CHANGES, old, tip, *self._pathspecs)
            if paths and await self._matches_a_branch(tip):
                return []
        return sorted(set(paths))

    async def _matches_a_branch(self, tip: str) -> bool:
        """Whether the protected files at `tip` are those of a branch that the user has."""
        branches = {name: value for name, value in self._start.items() if "refs/tags/" not in name}
        commits = [tip, *tips(branches)]
        asked = "".join(f"{commit}:{path}\n" for commit in commits for path in self._protected)
        answers = await _lines(self._own, "cat-file", "--batch-check=%(objectname)", stdin=asked)
        ids = [answer if OBJECT_ID.fullmatch(answer) else None for answer in answers]
        size = len(self._protected)
        return any(ids[at : at + size] == ids[:size] for at in range(size, len(ids), size))

    async def _import(self, clean: Path, wanted: set[str]) -> None:
        revs = _range(wanted, tips(self._start))
        pack = await git_in(clean, "pack-objects", "--revs", "--local", "--stdout", stdin=revs)
        if int.from_bytes(pack[8:12]):
            await git_in(self._own, "index-pack", "--stdin", "--strict", stdin=pack)

    async def _update(self, name: str, *values: str, message: str = "flue") -> None:
        options = ("--create-reflog", "-m", message or "flue")
        await git_in(self._own, "update-ref", *options, name, *values)

    async def _put_aside(self, name: str, tip: str, reason: str) -> None:
        branch = f"flue-kept-{tip[:12]}"
        await self._update(f"refs/heads/{branch}", tip)
        self._held.note(f"{name}{self._place} stays ({reason}); the commits are on {branch}.")

    async def _is_checked_out_elsewhere(self, name: str) -> bool:
        if not (self._repository.common / "worktrees").exists():
            return False
        lines = await _lines(self._own, "worktree", "list", "--porcelain")
        return lines.count(f"branch {name}") > (
            self._repository.users_refs().get("HEAD") == f"ref: {name}"
        )

    def _is_protected(self, path: str) -> bool:
        return any(is_within(path.lower(), folder.lower()) for folder in self._protected)


def _range(wanted: Iterable[str], known: Iterable[str]) -> str:
    return "".join([*(f"{tip}\n" for tip in wanted), *(f"^{tip}\n" for tip in known)])


async def _lines(git_dir: Path, *arguments: str, stdin: str | bytes = b"") -> list[str]:
    output = os.fsdecode(await git_in(git_dir, *arguments, stdin=stdin))
    return [line for line in output.split("\n") if line]


async def _index(git_dir: Path, command: str, *arguments: str) -> Index:
    index: Index = {}
    for line in os.fsdecode(await git_in(git_dir, command, "-z", *arguments)).split("\0")[:-1]:
        entry, _, path = line.partition("\t")
        mode, *rest = entry.split()
        index.setdefault(path, []).append(f"{mode} {rest[1]} 0" if command == "ls-tree" else entry)
    return index
