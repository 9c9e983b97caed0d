"""Deciding what applying does to one repository's branches, tags, HEAD and index.

The run's objects are opened in a scratch repository, where git checks them as a stranger's. Only
what a returning ref or index entry reaches is then added to the user's.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from flue_client.core.formatting import listed
from flue_client.git import index
from flue_client.git.host import GitError, HostGit, joined, revisions
from flue_client.git.refs import OBJECT_ID, Refs, resolve, short_name, tips
from flue_client.git.repository import LocalRepository
from flue_client.project.protected import ProtectedPaths, changed_by_new_commits
from flue_client.workspace.contents import Contents
from flue_client.workspace.file_plan import PROTECTED
from flue_client.workspace.git_state import (
    MERGE_FILES,
    REBASE,
    STAGED,
    STASH,
    is_ref,
    merged_commits,
    staged_entries,
    stashed,
    whole_index,
)
from flue_client.workspace.transaction import ENTRY, entries_in, merge_texts
from flue_client.workspace.versions import Changes, Versions, object_id

_FILTERED = "Your git filter does not run in a workspace; commit the files yourself."
_REBASING = "The run ended in the middle of a rebase; `flue show --full` has its changes."


@dataclass
class GitPlan:
    """What applying will do to one repository's refs and index, as `decide` works it out."""

    repository: LocalRepository
    git: HostGit
    """A scratch repository with the user's objects and the run's."""
    base: Versions
    """The state that the run began with."""
    end: Versions
    contents: Contents
    protected: ProtectedPaths | None
    """None puts everything as it is in `end`, where that is the user's own earlier state."""
    upstream: Callable[[], set[str]]
    """Asks for the tips of the remote's branches and tags."""
    refused: Callable[[set[str]], dict[str, set[str]]]
    """Gives those of the paths that would not come back as new files, by the reason."""
    changes: Changes = field(default_factory=dict)
    """As an `Application` has them, by the names within the git directory."""
    clashes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    left_behind: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    taken: Versions = field(default_factory=dict)

    def decide(self) -> None:
        changed = {
            name for name in self.base | self.end if self.base.get(name) != self.end.get(name)
        }
        if self.protected is None:
            self._put_back(changed)
            return
        for name in sorted(name for name in changed if is_ref(name) and name != "HEAD"):
            self._decide_ref(name)
        for commit in stashed(self.end.get(STASH)):
            if commit not in stashed(self.base.get(STASH)) and self._admits("a stash", commit):
                self._put_aside("The run's stash", commit, "your own list stays as it is")
        if REBASE not in changed and self._head_can_follow():
            if self.users.get("HEAD") != self.end.get("HEAD"):
                self.changes["HEAD"] = self.users.get("HEAD"), self.end.get("HEAD")
            self._decide_index()
            self._decide_merge(changed)
            self.taken |= {name: self.end.get(name) for name in ("HEAD", STAGED, *MERGE_FILES)}
        else:
            self._leave_head(changed)

    @property
    def why_files_stay(self) -> str | None:
        """After `decide`: why the run's files do not belong with the HEAD that the user keeps."""
        if self.protected is None:
            return None
        if self.end.get(REBASE) not in (None, self.base.get(REBASE)):
            return _REBASING
        head, branch = self.users.get("HEAD"), (self.end.get("HEAD") or "").removeprefix("ref: ")
        if branch in self.changes and head not in (self.base.get("HEAD"), self.end.get("HEAD")):
            return (
                "You are on another branch than the run, whose commits are on "
                f"{short_name(branch)}. For the rest, switch there and use `flue apply`."
            )
        return None

    def add_objects(self) -> None:
        """Give the user's repository what the changes need. No ref shows it yet."""
        new = {name: new for name, (_, new) in self.changes.items()}
        needed = tips(new) | index.blobs(entries_in(new)) | merged_commits(new)
        if wanted := needed - tips(self.users):
            assert self.git.directory
            self.git.write_pack(pack := self.git.directory / "returning", wanted, tips(self.users))
            with pack.open("rb") as file:
                if int.from_bytes(file.read(12)[8:]):
                    self.repository.add_pack(pack)

    @cached_property
    def users(self) -> Refs:
        return self.repository.refs()

    def _put_back(self, changed: set[str]) -> None:
        for name in filter(is_ref, changed):
            self.changes[name] = self.base.get(name), self.end.get(name)
            if self.users.get(name) != self.base.get(name):
                self.clashes.append(name)
        if not (self.clashes or self._head_is_as_found()):
            self.clashes.append("HEAD")
        self._decide_index()
        self._decide_merge(changed)

    def _decide_ref(self, name: str) -> None:
        tip, mine = self.end.get(name), self.users.get(name)
        if tip == mine:
            self.taken[name] = tip
        elif tip is None:
            self.notes.append(f"{short_name(name)} was deleted in the workspace only.")
        elif OBJECT_ID.fullmatch(tip) and self._admits(short_name(name), tip, mine):
            if reason := self._why_it_cannot_move(name, tip):
                self._put_aside(short_name(name), tip, reason)
            else:
                self.changes[name], self.taken[name] = (mine, tip), tip

    def _why_it_cannot_move(self, name: str, tip: str) -> str | None:
        if not (mine := self.users.get(name)):
            overlaps = (n.startswith(f"{name}/") or name.startswith(f"{n}/") for n in self.users)
            return "another name is in its way" if any(overlaps) else None
        if name.startswith("refs/tags/"):
            return "a tag is never moved"
        if mine != self.base.get(name):
            return "it is not where the run found it"
        if not self._is_ancestor(mine, tip):
            return "its history was rewritten"
        return (
            "another worktree has it checked out" if name in self._checked_out_elsewhere else None
        )

    def _head_is_as_found(self) -> bool:
        mine, found = ((refs.get("HEAD"), resolve(refs)) for refs in (self.users, self.base))
        return mine == found

    def _head_can_follow(self) -> bool:
        mine, theirs, commit = self.users.get("HEAD"), self.end.get("HEAD") or "", resolve(self.end)
        if not self._head_is_as_found():
            return False
        after = self.users | {name: new for name, (_, new) in self.changes.items()}
        if theirs.startswith("ref: "):
            name = theirs.removeprefix("ref: ")
            is_free = theirs == mine or name not in self._checked_out_elsewhere
            if not (name.startswith("refs/heads/") and after.get(name) == commit and is_free):
                return False
        elif theirs != mine and not self._admits("HEAD", theirs):
            return False
        if mine and not mine.startswith("ref: ") and mine != theirs:
            # A detached HEAD may be all that leads to the user's commits.
            return not self._reaches_more(mine, tips(after | {"HEAD": commit}))
        return True

    def _leave_head(self, changed: set[str]) -> None:
        """The checked-out branch cannot move without HEAD and the index."""
        current, head = self.users.get("HEAD", "").removeprefix("ref: "), self.end.get("HEAD") or ""
        if current in self.changes:
            del self.taken[current]
            tip = str(self.changes.pop(current)[1])
            self._put_aside(short_name(current), tip, "it is checked out here")
        is_new = "HEAD" in changed and OBJECT_ID.fullmatch(head) and self._is_whole(head)
        if is_new and self._reaches_more(head, tips(self.users)) and self._admits("HEAD", head):
            self._put_aside("HEAD", head, "yours stays where it is")
        if changed & {"HEAD", STAGED, REBASE, *MERGE_FILES}:
            self.notes.append(
                "HEAD, the index and any unfinished merge or rebase stay as they are."
            )

    def _decide_index(self) -> None:
        if (resolve(self.base), self.base.get(STAGED)) == (resolve(self.end), self.end.get(STAGED)):
            return
        before, after = self._entries(self.base), self._entries(self.end)
        paths = [path for path in before | after if before.get(path) != after.get(path)]
        if self.protected:
            staged = staged_entries(self.end.get(STAGED), self.contents).keys() & paths
            self.left_behind[_FILTERED] |= (filtered := self._filtered(staged))
            held = filtered.union(
                filter(self.protected.covers, staged), *self.refused(staged).values()
            )
            whole = self.git.existing(index.blobs({path: after.get(path, []) for path in staged}))
            held |= {p for p in staged if index.blobs({p: after.get(p, [])}) - whole.keys()}
            committed = self._entries({**self.end, STAGED: None}) if held else {}
            after |= {path: committed.get(path, []) for path in held}
        mine = index.entries(self.repository.git.names(*index.LIST_ENTRIES))
        empty = {object_id(b"", self.contents.algorithm)}
        for path in paths:
            now, old, new = (entries.get(path, []) for entries in (mine, before, after))
            is_intended = not old and index.blobs({path: now}) == empty  # As by `git add -N`.
            if now != new and (now == old or is_intended):
                self.changes[ENTRY + path] = ",".join(now) or None, ",".join(new) or None
            elif now != new:
                self.clashes.append(path)

    def _decide_merge(self, changed: set[str]) -> None:
        names = {
            name: (self.base.get(name), self.end.get(name)) for name in changed & {*MERGE_FILES}
        }
        others = merged_commits(self.end) - merged_commits(self.base)
        if not self.protected or all(self._admits("an unfinished merge", tip) for tip in others):
            for name, mine in merge_texts(self.repository, names).items():
                if mine != names[name][1]:
                    self.changes[name] = mine, names[name][1]

    def _entries(self, state: Versions) -> index.Index:
        return whole_index(state, self.git, self.contents)

    def _admits(self, what: str, tip: str, old: str | None = None) -> bool:
        """Whether a ref may point at `tip`. If not, that is reported."""
        if self._is_whole(tip) and not self._objections(tip, old, tips(self.users)):
            return True
        if not self._is_whole(tip):
            if tip not in self._upstream:  # Or else a fetch will bring it.
                self.notes.append(f"{what} stays behind, as not all of its history is at hand.")
            return False
        # A detached HEAD is at most a pull request's, which may be anybody's.
        pushed = () if what == "HEAD" else self.git.existing(self._upstream)
        known = tips(self.users) | set(pushed)
        objections = self._objections(tip, old, known)
        for reason, paths in objections.items():
            self.left_behind[reason].add(
                f"{what} (commits up to {tip[:12]} change {listed(paths)})"
            )
        return not objections

    def _objections(self, tip: str, old: str | None, known: set[str]) -> dict[str, set[str]]:
        assert self.protected
        paths = changed_by_new_commits(self.git, tip, known)
        protected = set(filter(self.protected.covers, paths))
        if old and not protected and self._is_ancestor(old, tip):
            # A merge can bring back an old version, with no commit that changes it.
            listing = self.git.text(
                "rev-list", "--stdin", "--boundary", stdin=revisions([tip], [old])
            )
            merged = known & {line.lstrip("-") for line in listing.split()}
            differences = (
                self.protected.changed_between(self.git, each, tip) for each in {old, *merged}
            )
            protected = min(map(set, differences), key=len)
        objections = self.refused(set(paths)) | {_FILTERED: self._filtered(paths)}
        objections[PROTECTED] = protected | objections.get(PROTECTED, set())
        return {reason: found for reason, found in objections.items() if found}

    def _filtered(self, paths: Iterable[str]) -> set[str]:
        """Those that the user's git keeps in another form, as LFS and git-crypt have it do."""
        found, setting = filters(self.repository.git, paths), self.repository.config.get
        programs = ("clean", "process")
        return {p for p in found if any(setting(f"filter.{found[p]}.{key}") for key in programs)}

    def _put_aside(self, what: str, tip: str, reason: str) -> None:
        kind = "heads" if self.git.text("cat-file", "-t", tip) == "commit" else "tags"
        name = f"refs/{kind}/flue-kept-{tip[:12]}"
        if name not in self.users:
            self.changes[name] = None, tip
        self.notes.append(f"{what} is kept as {short_name(name)}, since {reason}.")

    def _is_whole(self, tip: str) -> bool:
        command = ("rev-list", "--stdin", "--objects", "--quiet", "--missing=allow-promisor")
        with suppress(GitError):
            self.git.run(*command, stdin=revisions([tip], tips(self.users)))
            return bool(self.git.existing([tip]))
        return False

    def _is_ancestor(self, older: str, newer: str) -> bool:
        return not self._reaches_more(older, [newer])

    def _reaches_more(self, tip: str, others: Iterable[str]) -> bool:
        return bool(self.git.text("rev-list", "-1", "--stdin", stdin=revisions([tip], others)))

    @cached_property
    def _upstream(self) -> set[str]:
        return self.upstream()

    @cached_property
    def _checked_out_elsewhere(self) -> set[str]:
        return self.repository.checked_out_elsewhere()


def filters(git: HostGit, paths: Iterable[str]) -> dict[str, str]:
    """The name of the git filter, for each of the paths that has one."""
    if not (asked := joined(paths)):
        return {}
    told = git.names("check-attr", "-z", "--stdin", "filter", stdin=asked)
    rows = zip(told[::3], told[2::3], strict=True)
    return {path: name for path, name in rows if name not in ("unspecified", "unset")}
