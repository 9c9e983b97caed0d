"""Records what steps change in a workspace, and makes recorded changes again."""

import asyncio
import os
import shlex
import tempfile
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from flue_client.core.errors import ShellError
from flue_client.core.keys import digest
from flue_client.core.tasks import in_thread, uninterrupted
from flue_client.core.trees import holder, parents
from flue_client.events import CheckoutChanged, Events, current_step
from flue_client.git.host import GitError
from flue_client.sandbox.base import Sandbox
from flue_client.workspace import diffs
from flue_client.workspace.contents import Contents, append_chunks
from flue_client.workspace.git_state import GitState, differences, names_in
from flue_client.workspace.listing import state_in
from flue_client.workspace.tracker import Tracker
from flue_client.workspace.versions import (
    BULK,
    EMPTY,
    Changes,
    Version,
    Versions,
    blob_name,
    fold,
    is_file,
    is_git_state,
    quoted,
    unquoted,
)

MOST_DIFF_CHARACTERS = 200_000
MOST_IGNORED_FILES = 500
MOST_IGNORED_BYTES = 8 * 1024 * 1024
_PATHS_PER_COMMAND = 200
_PRUNE = "rmdir -p -- {} 2> /dev/null\n"

Placed = tuple[int, CheckoutChanged]
"""A change, and its place in the order of the run."""


@dataclass
class Recorder:
    """Puts one workspace's changes on record, and makes recorded ones again."""

    name: str
    sandbox: Sandbox
    scratch: Path
    """Where the host finds the sandbox's scratch folder."""
    tracker: Tracker
    repositories: list[GitState]
    contents: Contents
    events: Events
    packs: list[str]
    """The blobs with the git objects that steps have made, in any attempt."""
    look_at_bulk: Callable[[], Mapping[str, object]]
    """For each folder that the tracker does not follow, a value that changes with it."""
    log: list[Changes] = field(default_factory=list)
    """What steps have done to files."""
    unapplied: Changes = field(default_factory=dict)
    changers: set[str] = field(default_factory=set)
    """The steps that have changed something in this attempt."""
    is_setting_up: bool = False
    _before_setup: Versions = field(default_factory=dict)
    _bulk: Mapping[str, object] = field(default_factory=dict)
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    _changing: Counter[str] = field(default_factory=Counter)
    _cancelled: set[str] = field(default_factory=set)
    _restored: dict[str, int] = field(default_factory=dict)
    _unpacked: set[tuple[str, str]] = field(default_factory=set)
    _marks: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._bulk = self.look_at_bulk()

    @asynccontextmanager
    async def changing(self) -> AsyncIterator[None]:
        """Surrounds any writing. A change belongs to every step that could have made it."""
        if self.tracker.is_watching and not self._changing:
            await self.record()  # What came between steps belongs to none of them.
        step = Counter(filter(None, [current_step.get()]))
        self._changing += step
        try:
            try:
                yield
            except Exception:
                await self.record()
                raise
            await self.record()
        except asyncio.CancelledError:
            self._cancelled.update(step)  # Its command may take a moment to die.
            raise
        finally:
            self._changing -= step

    async def record(self, fetched: str | None = None) -> None:
        """With `fetched`, the changes came of checking that commit out, and GitHub has them."""
        async with self._lock:
            if not self.is_setting_up:
                # Once begun it ends, or else the next change would be counted from the wrong state.
                await uninterrupted(self._record(fetched))

    async def take_as_given(self) -> Changes:
        """Let the changes since the last look pass as no step's, and return them."""
        async with self._lock:
            return await self._look()

    async def keep_new_objects(self) -> None:
        for repository in self.repositories:
            if pack := await repository.pack_new_objects(self.sandbox, self.scratch):
                self.packs.append(pack)
                self.events.emit(CheckoutChanged(self.name, [], {}, bundle=pack))

    def differs_from_checkout(self, path: str) -> bool:
        """Whether a step or `setup` has changed a file in a way that the checkout lacks."""
        return path in self.unapplied or path in self._before_setup

    def note_setup(self, changes: Changes) -> None:
        """The user's checkout lacks these changes, so a step's later one is counted from before."""
        for path, (old, new) in changes.items():
            if new != BULK:
                self._before_setup.setdefault(path, old)

    def mark(self) -> str:
        """A name for the files as they were last recorded, which is the same in every attempt."""
        name = digest(sorted(self.since(None).items()))
        self._marks[name] = len(self.log)
        return name

    def knows(self, mark: str) -> bool:
        return mark in self._marks

    def since(self, mark: str | None) -> Changes:
        """What steps have done to files since a mark, or since the start."""
        changes: Changes = {}
        for later in self.log[self._marks[mark] if mark else 0 :]:
            fold(changes, later)
        return {path: change for path, change in changes.items() if is_file(path)}

    def version(self, path: str) -> Version:
        return self.versions([path])[path]

    def versions(self, paths: Iterable[str]) -> Versions:
        git = self.git_versions()
        return {p: git.get(p) if is_git_state(p) else self.tracker.version(p) for p in paths}

    def git_versions(self) -> Versions:
        return {path: each for state in self.repositories for path, each in state.by_path().items()}

    async def restore(self, changes: Iterable[Placed], *, exactly: bool) -> bool:
        """Make recorded changes again. Makes none, and says so, if one cannot be made.

        Unless `exactly`, it lets pass what the record does not hold, such as installed packages:
        a command is cheap to run again, and a conversation is not.
        """
        await self.record()
        async with self._lock:
            wanted: Versions = {}
            places = {}
            for place, change in changes:
                for path, (_, new) in unquoted(change.versions).items():
                    if new == BULK and exactly:
                        return False
                    if new != BULK and place >= self._restored.get(path, 0):
                        wanted[path], places[path] = new, place
            if await self._put(wanted, insist=True):
                return False
            self._restored |= places
            if made := await self._look():
                self._announce(made, [], restoring=True)
            return True

    async def put(self, wanted: Versions) -> set[str]:
        """Give paths these versions. Returns those for which the content is nowhere."""
        async with self._lock:
            return await self._put(wanted, insist=False)

    async def _look(self) -> Changes:
        touched = self.tracker.touched()
        changes = {} if touched == {} else await in_thread(self.tracker.look, touched)
        for repository in self.repositories:
            changes |= await repository.look(self.sandbox)
        before, self._bulk = self._bulk, self.look_at_bulk()
        touched_bulk = (path for path, value in self._bulk.items() if before.get(path) != value)
        return changes | dict.fromkeys(touched_bulk, (None, BULK))

    async def _record(self, fetched: str | None) -> None:
        changes = await self._look()
        steps = list(self._changing.keys() | self._cancelled)
        self._cancelled.clear()
        if not changes:
            return
        self.changers.update(steps)
        diff, too_large = "", dict[str, list[str]]()
        for repository in self.repositories if fetched else ():
            repository.known.add(str(fetched))
        await self.keep_new_objects()
        files = {path: pair for path, pair in changes.items() if is_file(path) and pair[1] != BULK}
        if files and not fetched:
            diff, too_large = await in_thread(self._keep_files, files)
        shown = self.events.secrets.redact(diff)[:MOST_DIFF_CHARACTERS]
        self._announce(changes, steps, too_large, diff=shown, fetched=fetched)

    def _announce(
        self,
        changes: Changes,
        steps: list[str],
        too_large: Mapping[str, list[str]] | None = None,
        *,
        diff: str = "",
        restoring: bool = False,
        fetched: str | None = None,
    ) -> None:
        self.log.append({path: pair for path, pair in changes.items() if pair[1] != BULK})
        versions = {p: [self._before_setup.pop(p, old), new] for p, (old, new) in changes.items()}
        fold(self.unapplied, {p: v for p, v in versions.items() if v[1] != BULK or is_git_state(p)})
        for folder, paths in (too_large or {}).items():
            for path in paths:
                del versions[path]
            versions[folder] = [None, BULK]
        event = CheckoutChanged(self.name, steps, quoted(versions), diff, None, restoring, fetched)
        self.events.emit(event)

    def _keep_files(self, files: Changes) -> tuple[str, dict[str, list[str]]]:
        """Returns the diff, and by ignored folder the files that are too much to record."""
        too_large = self._too_large(files)
        for path in (path for paths in too_large.values() for path in paths):
            del files[path]
        exported = dict(sorted(files.items()))
        if len(files) > diffs.MOST_SHOWN_FILES:  # As after a switch of branches.
            versions = {version for pair in files.values() for version in pair if version}
            in_git = self.contents.git.existing(map(blob_name, versions))
            for path, pair in list(exported.items())[diffs.MOST_SHOWN_FILES :]:
                old, new = (None if blob_name(each) in in_git else each for each in pair)
                exported[path] = old, new
        with tempfile.TemporaryDirectory(dir=self.contents.git.directory) as name:
            diffs.export_sides(exported, self.contents, folder := Path(name))
            for path, pair in exported.items():
                for side, version in zip("ab", pair, strict=True):
                    if version:
                        self.contents.keep_file(version, folder / side, path)
            return diffs.diff_of_sides(files, folder), too_large

    def _too_large(self, files: Changes) -> dict[str, list[str]]:
        def fits(paths: list[str]) -> bool:
            states = filter(None, (state_in(self.tracker.listing, path) for path in paths))
            size = sum(size for *_, size in states)
            return len(paths) <= MOST_IGNORED_FILES and size <= MOST_IGNORED_BYTES

        if fits(list(files)):
            return {}
        ignored, groups = diffs.ignored(files, self.tracker, self.contents), defaultdict(list)
        for path in files.keys() & ignored:
            groups[next(each for each in (*parents(path)[::-1], path) if each in ignored)].append(
                path
            )
        return {folder: paths for folder, paths in groups.items() if not fits(paths)}

    async def _put(self, target: Versions, *, insist: bool) -> set[str]:
        """With `insist`, nothing is changed if anything is missing."""
        now = self.versions(target)
        wanted = {path: new for path, (_, new) in differences(now, target).items()}
        files = {path: version for path, version in wanted.items() if not is_git_state(path)}
        files = {p: v for p, v in files.items() if not holder(p, self.tracker.unfollowed)}
        with tempfile.TemporaryDirectory(dir=self.sandbox.shared) as name:
            missing = await in_thread(self.contents.export, files, Path(name, "files"))
            by_repository = [(each, names_in(each.path, wanted)) for each in self.repositories]
            for repository, names in by_repository:
                if names and not await self._fetch_objects(repository, names):
                    missing |= {f"{repository.path}.git/{each}" for each in names}
                    names.clear()
            if missing and insist:
                return missing
            if present := {path: files[path] for path in files.keys() - missing}:
                await self._replace_files(present, Path(name))
        for repository, names in by_repository:
            if names:
                await repository.restore(self.sandbox, names)
        return missing

    async def _replace_files(self, wanted: Versions, folder: Path) -> None:
        for path in (path for path, version in wanted.items() if version == EMPTY):
            (folder / "files" / path).mkdir(parents=True, exist_ok=True)
        emptied = {path.rpartition("/")[0] for path, version in wanted.items() if not version}
        files, folders = list(filter(is_file, wanted)), sorted(emptied - {""}, reverse=True)
        script = "".join(
            command.format(shlex.join(paths[at : at + _PATHS_PER_COMMAND]))
            for command, paths in (("rm -rf -- {} || exit\n", files), (_PRUNE, folders))
            for at in range(0, len(paths), _PATHS_PER_COMMAND)
        )
        script += shlex.join(["cp", "-RP", f"{folder}/files/.", "."])
        # Inside the sandbox, so that no planted symlink leads a write out of the workspace.
        done = await self.sandbox.run(["sh"], stdin=os.fsencode(script), timeout=3600)
        if not done.ok:
            raise ShellError(f"The workspace cannot be restored: {' '.join(done.stderr.split())}")

    async def _fetch_objects(self, repository: GitState, wanted: Versions) -> bool:
        """Whether the repository has all that these versions need, if need be from the record."""
        if not await repository.lacks(self.sandbox, wanted):
            return True
        for pack in self.packs:
            if (repository.path, pack) not in self._unpacked:
                self._unpacked.add((repository.path, pack))
                if file := write_pack(self.contents, pack, self.sandbox.shared / "restored.pack"):
                    await self.add_pack(repository.path, file)
        return not await repository.lacks(self.sandbox, wanted)

    async def add_pack(self, repository: str, file: Path) -> None:
        """Hand a repository the objects in a file of the shared folder, and remove that."""
        with suppress(GitError):  # Whether they have arrived is checked when they are needed.
            command = ("index-pack", "--stdin", "--fix-thin")
            await self.sandbox.git(repository).run(*command, redirect=f"< {shlex.quote(str(file))}")
        file.unlink()


def write_pack(contents: Contents, name: str, file: Path) -> Path | None:
    """Write out a recorded pack. Older records hold bundles, which are packs after a header."""
    if not (chunks := contents.chunks(name)):
        return None
    first = next(chunks)
    file.write_bytes(first if first.startswith(b"PACK") else first.partition(b"\n\n")[2])
    return append_chunks(file, chunks)
