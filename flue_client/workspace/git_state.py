"""A repository's HEAD, branches, index and unfinished merge, followed like files under `.git/`."""

import hashlib
import json
import os
import re
import shlex
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from flue_client.core.keys import digest
from flue_client.core.trees import Entry, entry_at, stamp, walk
from flue_client.git import index
from flue_client.git.host import PACK_OBJECTS, GitError, HostGit, empty_tree, revisions, split
from flue_client.git.refs import OBJECT_ID, Refs, commands_to_move, read_refs, resolve, tips
from flue_client.git.repository import LocalRepository
from flue_client.sandbox.base import Sandbox
from flue_client.workspace.contents import MOST_BLOB_BYTES, Contents
from flue_client.workspace.versions import (
    BULK,
    GIT,
    Changes,
    Version,
    Versions,
    blob_name,
    is_git_state,
)

STAGED = "index"
"""How the index differs from HEAD: `entries`, or in older records `patch`, and a blob's name."""
STASH = "refs/stash"
"""`stash` and its commits, the oldest first."""
REBASE = "rebase"
"""Changed, always to `BULK`, when an unfinished rebase or series of picks has."""
OTHER = "refs/remotes"
"""Changed, always to `BULK`, when remote branches or the settings have."""
MERGE_FILES = ("MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "CHERRY_PICK_HEAD", "REVERT_HEAD")
"""Their version is `text` and their content."""
REBASE_FILES = ("rebase-merge", "rebase-apply", "sequencer", "REBASE_HEAD")
OWN_REFS = ("refs/heads/", "refs/tags/", "refs/notes/")

_STASH_LINE = re.compile(r"^\w+ ([0-9a-f]{40,64}) ", re.MULTILINE)
_MOST_TEXT_BYTES = 256 * 1024
_SETTLED_NS = 20_000_000  # Longer than a tick of the file system's clock.


@dataclass
class GitState:
    """The git state of one repository in a workspace, by names in its git directory."""

    path: str
    """Of the repository within the workspace: empty, or ending in a slash."""
    files: Path
    contents: Contents
    in_place: LocalRepository | None = None
    """The user's own repository, where commands work in that."""
    versions: Versions = field(default_factory=dict)
    known: set[str] = field(default_factory=set)
    """Objects that the user's repository or the record has, with all that they reach."""
    _unrecorded: dict[str, str] = field(default_factory=dict)
    _stamps: dict[str, int] | None = None
    _staged_for: object = None

    def begin(self, staged: Version) -> None:
        self._staged_for = self._settled_stamps("index"), resolve(self._refs())
        self.versions = self._read() | {STAGED: staged}
        self._unrecorded = self._read_unrecorded()
        self._stamps = self._settled_stamps()
        self.known |= tips(self._refs())

    def by_path(self) -> Versions:
        return {self.path + GIT + name: each for name, each in self.versions.items()}

    async def look(self, sandbox: Sandbox) -> Changes:
        """The changes since the last look, by path in the workspace."""
        if (stamps := self._settled_stamps()) is not None and stamps == self._stamps:
            return {}
        before, self._stamps = self.versions, stamps
        if "HEAD" not in (now := self._read()):
            return {}  # A command has moved or wrecked it.
        self.versions = now | {
            STAGED: await self._read_staged(sandbox, resolve(now), before[STAGED])
        }
        changes = differences(before, self.versions)
        earlier, self._unrecorded = self._unrecorded, self._read_unrecorded()
        changes |= {
            name: (None, BULK) for name in earlier if earlier[name] != self._unrecorded[name]
        }
        return {self.path + GIT + name: change for name, change in changes.items()}

    async def pack_new_objects(self, sandbox: Sandbox, scratch: Path) -> str | None:
        """Add what the refs and the index have gained to the record, and give the blob's name."""
        if not (wanted := objects_of(self.versions, self.contents) - self.known):
            return None
        earlier, file = set(self.known), f"{os.urandom(6).hex()}.pack"
        self.known |= wanted
        git, redirect = sandbox.git(self.path), f"> {shlex.quote(str(sandbox.scratch / file))}"
        try:
            listing = await git.text("cat-file", "--batch-check", stdin="\n".join(earlier))
            present = re.findall(r"^(\w+) (?:commit|tag) ", listing, re.MULTILINE)
            await git.run(*PACK_OBJECTS, stdin=revisions(wanted, present), redirect=redirect)
        except GitError:
            return None
        with entry_at(scratch, file) as entry:
            if not (entry and entry.is_file and entry.status.st_size <= MOST_BLOB_BYTES):
                return None
            with entry.open() as pack:
                self.contents.keep(name := hashlib.file_digest(pack, "sha256").hexdigest(), pack)
            os.unlink(file, dir_fd=entry.parent)
        return name

    async def lacks(self, sandbox: Sandbox, wanted: Versions) -> bool:
        """Whether an object is missing that these versions need."""
        asked = "".join(f"{name}\n" for name in objects_of(wanted, self.contents))
        told = asked and await sandbox.git(self.path).text("cat-file", "--batch-check", stdin=asked)
        return " missing" in told

    async def restore(self, sandbox: Sandbox, wanted: Versions) -> None:
        git, after = sandbox.git(self.path), self.versions | wanted
        for arguments, stdin in commands_to_move({n: v for n, v in wanted.items() if is_ref(n)}):
            await git.run(*arguments, stdin=stdin)
        if STASH in wanted:
            await git.run("stash", "clear")
            for commit in stashed(wanted[STASH]):
                await git.run("stash", "store", "-q", commit)
        for name in wanted.keys() & MERGE_FILES:
            file = (self.in_place.own if self.in_place else Path(self.path, GIT)) / name
            if text := wanted[name]:
                await sandbox.write(file, os.fsencode(text.removeprefix("text ")))
            else:
                await sandbox.run(["rm", "-f", str(file)], timeout=60)
        if STAGED in wanted or resolve(after) != resolve(self.versions):
            await self._restage(sandbox, resolve(after), after[STAGED])
        self.known |= objects_of(wanted, self.contents)

    async def _restage(self, sandbox: Sandbox, commit: str | None, staged: Version) -> None:
        git, algorithm = sandbox.git(self.path), self.contents.algorithm
        await git.run("read-tree", "--reset", commit or empty_tree(algorithm))
        if patch := staged_patch(staged, self.contents):
            await git.run("apply", "--cached", "--whitespace=nowarn", stdin=patch)
        elif entries := staged_entries(staged, self.contents):
            await git.run(*index.SET_ENTRIES, stdin=index.as_input(entries, algorithm))
        script = "git sparse-checkout reapply; git update-index -q --refresh"
        await sandbox.run(["sh", "-c", script], cwd=self.path, timeout=600)

    def _refs(self) -> Refs:
        return self.in_place.refs() if self.in_place else read_refs(self.files, self.path + GIT)

    def _texts(self, *names: str) -> dict[str, str]:
        """The text of the files at or below these names."""
        top, prefix = (self.in_place.own, "") if self.in_place else (self.files, self.path + GIT)

        def wanted(entry: Entry) -> bool:
            name = entry.path.removeprefix(prefix)
            return name.partition("/")[0] in names or any(
                f"{n}/".startswith(f"{name}/") for n in names
            )

        files = (entry for entry in walk(top, wanted, prefix) if entry.is_file)
        return {e.path.removeprefix(prefix): os.fsdecode(e.read(_MOST_TEXT_BYTES)) for e in files}

    def _read(self) -> Versions:
        versions: Versions = {name: value for name, value in self._refs().items() if is_ref(name)}
        for name, text in self._texts(*MERGE_FILES, f"logs/{STASH}").items():
            if name in MERGE_FILES:
                versions[name] = f"text {text}"
            elif (commits := _STASH_LINE.findall(text)) and not self.in_place:
                versions[STASH] = " ".join(["stash", *commits])
        return versions

    def _read_unrecorded(self) -> dict[str, str]:
        others = {name: value for name, value in self._refs().items() if not is_ref(name)}
        texts = self._texts(*REBASE_FILES, "config", "shallow")
        settings = [texts.pop(name, "") for name in ("config", "shallow")]
        return {REBASE: digest(texts), OTHER: digest(others, settings)}

    async def _read_staged(self, sandbox: Sandbox, commit: str | None, earlier: Version) -> Version:
        before, self._staged_for = self._staged_for, (self._settled_stamps("index"), commit)
        if before == self._staged_for and self._settled_stamps("index") is not None:
            return earlier
        git = sandbox.git(self.path)
        try:
            tree = commit or empty_tree(self.contents.algorithm)
            staged = split(await git.run(*index.LIST_STAGED, tree))
            has_conflicts = any(change.endswith("U") for change in staged[::2])
            conflicts = split(await git.run(*index.LIST_CONFLICTS)) if has_conflicts else []
            return staged_version(index.staged_entries(staged, conflicts), self.contents)
        except (GitError, ValueError):
            return earlier

    def _settled_stamps(self, only: str | None = None) -> dict[str, int] | None:
        """Of what git changes with any of its state. None where a change could still go unseen."""
        own = self.in_place
        places = [(own.own, ""), (own.common, "")] if own else [(self.files, self.path + GIT)]
        stamps, settled = {}, time.time_ns() - _SETTLED_NS
        for top, prefix in places:
            for entry in walk(top, partial(_shows_changes, prefix, only), prefix):
                if entry.status.st_ctime_ns > settled:
                    return None
                stamps[f"{top}/{entry.path}"] = stamp(entry.status)
        return stamps


def _shows_changes(prefix: str, only: str | None, entry: Entry) -> bool:
    """Git renames files into place, so below the top the folders are enough."""
    name = entry.path.removeprefix(prefix)
    if only:
        return name == only
    top = name.partition("/")[0]
    return (top == "refs" or top in REBASE_FILES) if entry.is_folder else name == top


def is_ref(name: str) -> bool:
    return name == "HEAD" or name.startswith(OWN_REFS)


def differences(before: Versions, after: Versions) -> Changes:
    pairs = {name: (before.get(name), after.get(name)) for name in before | after}
    return {name: (old, new) for name, (old, new) in pairs.items() if old != new}


def repositories_in(paths: Iterable[str]) -> set[str]:
    """Those whose git state is among the paths: each empty, or ending in a slash."""
    return {path[: f"/{path}".index(f"/{GIT}")] for path in paths if is_git_state(path)}


def names_in(repository: str, by_path: Mapping[str, Version]) -> Versions:
    """The git state of one repository, by the names within its git directory."""
    prefix = repository + GIT
    return {path.removeprefix(prefix): v for path, v in by_path.items() if path.startswith(prefix)}


def staged_version(entries: index.Index, contents: Contents) -> Version:
    text = json.dumps(entries, sort_keys=True)
    return f"entries {contents.keep_bytes(text.encode())}" if entries else None


def staged_entries(version: Version, contents: Contents) -> index.Index:
    data = contents.read(blob_name(version)) if str(version).startswith("entries ") else None
    return dict(json.loads(data or "{}"))


def staged_patch(version: Version, contents: Contents) -> bytes | None:
    return contents.read(blob_name(version)) if str(version).startswith("patch ") else None


def whole_index(state: Versions, git: HostGit, contents: Contents) -> index.Index:
    """The index of a repository in this state. `git` has its objects."""
    with git.scratch_index() as git:
        git.run(
            "read-tree", "--no-sparse-checkout", resolve(state) or empty_tree(contents.algorithm)
        )
        if patch := staged_patch(state.get(STAGED), contents):
            git.run("apply", "--cached", "--whitespace=nowarn", stdin=patch)
        entries = index.entries(git.names(*index.LIST_ENTRIES))
    return entries | staged_entries(state.get(STAGED), contents)


def stashed(version: Version) -> list[str]:
    return (version or "").split()[1:]


def merged_commits(versions: Mapping[str, Version]) -> set[str]:
    """Those that an unfinished merge, pick or revert names."""
    texts = (versions.get(name) or "" for name in MERGE_FILES if name.endswith("_HEAD"))
    return {word for text in texts for word in text.split() if OBJECT_ID.fullmatch(word)}


def objects_of(versions: Versions, contents: Contents) -> set[str]:
    staged = index.blobs(staged_entries(versions.get(STAGED), contents))
    return {*tips(versions), *stashed(versions.get(STASH)), *merged_commits(versions), *staged}
