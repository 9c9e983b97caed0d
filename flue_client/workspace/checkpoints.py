"""Records what steps change in a checkout, and makes recorded changes again."""

import asyncio
import itertools
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from flue_client.core.errors import FlueError
from flue_client.engine.history import Placed, Trail
from flue_client.events import CheckoutChanged, CheckoutFound, Events, current_step
from flue_client.git.host import GitError
from flue_client.sandbox import Sandbox
from flue_client.store.journal import Journal
from flue_client.workspace.archive import Archive
from flue_client.workspace.git_state import GitState, head_commit
from flue_client.workspace.snapshots import Snapshots, joined
from flue_client.workspace.versions import (
    BULK,
    EMPTY,
    GIT,
    STAGED,
    STASH,
    Version,
    Versions,
    is_file,
    quoted,
    unquoted,
)
from flue_client.workspace.watch import Watch
from flue_client.workspace.worktree import WorkingFiles

MOST_DIFF_CHARACTERS = 200_000
# Inside the sandbox, so that no planted symlink leads a write out of the checkout.
_REPLACE = """
xargs -0 rm -rf -- < "$0/paths" || exit
xargs -0 rmdir -p -- < "$0/folders" 2> /dev/null
cp -RP "$0/files/." .
"""


class Checkpoints:
    def __init__(
        self, trail: Trail, sandbox: Sandbox, snapshots: Snapshots, journal: Journal, events: Events
    ) -> None:
        self.trail = trail
        self.snapshots = snapshots
        self.files = WorkingFiles(snapshots)
        self.git = GitState(sandbox)
        self.archive = Archive(
            journal, events.secrets, sandbox, self.files, self.git, trail.bundles
        )
        self.watch = Watch()
        self.left_alone: set[str] = set()
        """Files that a person has edited, and is allowed to."""
        self.undone: Versions = {}
        """What a resume took out of the checkout, until it is there again."""
        self.changers: set[str] = set()
        """The steps that have changed something in this attempt."""
        self._sandbox = sandbox
        self._events = events
        self._git_versions: Versions = {}
        self._stash = self.git.stash
        self._lock = asyncio.Lock()
        self._changing: Counter[str] = Counter()
        self._cancelled: set[str] = set()
        self._restored: dict[str, int] = {}
        self._lost_bulk = {path for path in trail.bulky if not (sandbox.files / path).exists()}

    async def begin(self) -> str:
        """Returns the first snapshot."""
        first, self._git_versions = await asyncio.gather(
            self.files.begin(self.trail), self.git.read()
        )
        self._extend_watch(self.files.folders)
        return first

    async def announce(self) -> None:
        """Record the state from which the steps start."""
        commit = head_commit(self._git_versions)
        found = await self.files.differences(commit or self.snapshots.empty_tree, self.files.tree)
        versions = {path: new for path, (_, new) in found.items()}
        versions |= dict.fromkeys(self.files.bulky, BULK) | self._git_versions
        ignored = list(quoted(dict.fromkeys(self.files.ignored)))
        self.archive.keep_staged(self._git_versions.get(STAGED))
        self._events.emit(CheckoutFound(commit, quoted(versions), ignored, step=None))

    @asynccontextmanager
    async def changing(self) -> AsyncIterator[None]:
        """A change belongs to every step that could have made it."""
        if self.watch.works and not self._changing:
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

    async def record(self) -> None:
        async with self._lock:
            if (touched := self.watch.touched()) != set():
                # Once begun it ends, or else the next change would be counted from the wrong state.
                await _uninterrupted(asyncio.create_task(self._record(touched)))

    async def restore(self, changes: list[Placed], *, exactly: bool) -> bool:
        """Make recorded changes again. Makes none, and says so, if one cannot be made.

        Unless `exactly`, it lets pass what was done within bulk, such as a test's cache in
        `node_modules`: a command is cheap to run again, and a conversation is not.
        """
        await self.record()
        async with self._lock:
            wanted: Versions = {}
            places = {}
            for place, change in changes:
                for path, (old, new) in unquoted(change.versions).items():
                    if exactly and (path == STASH or (new == BULK and path in self._lost_bulk)):
                        return False
                    if place >= self._restored.get(path, 0) and not old == new == BULK:
                        wanted[path], places[path] = new, place
            if not await self.bring_to(wanted, insist=True):
                return False
            self._restored |= places
            return True

    async def current(self) -> Versions:
        tracked = await self.files.listing(self.files.tree)
        return tracked | dict.fromkeys(self.files.bulky, BULK) | self._beside_the_tree()

    async def bring_to(self, target: Mapping[str, Version], *, insist: bool) -> bool:
        """Without `insist`, what cannot be restored stays as it is."""
        now = await self.current()
        wanted = {
            path: version
            for path, version in target.items()
            if now.get(path) not in (version, BULK)
            and path not in self.left_alone
            and not (version == BULK and (self._sandbox.files / path).exists())
        }
        missing = await self.archive.fetch(wanted)
        if missing and insist:
            return False
        if wanted := {path: version for path, version in wanted.items() if path not in missing}:
            versions = {path: [now.get(path), version] for path, version in wanted.items()}
            self._emit(CheckoutChanged(self.trail.name, [], quoted(versions), restoring=True))
            await self._write_files({p: v for p, v in wanted.items() if not p.startswith(GIT)})
            await self._write_git({p: v for p, v in wanted.items() if p.startswith(GIT)})
            self.watch.touched()
            await self._look(None)
        return True

    async def _record(self, touched: set[str] | None) -> None:
        tree, bulky, stash = self.files.tree, self.files.bulky, self._stash
        before, refs = self._beside_the_tree(), self._git_versions
        await self._look(touched)
        after = self._beside_the_tree()
        versions = {
            path: [before.get(path), after.get(path)]
            for path in before.keys() | after.keys()
            if before.get(path) != after.get(path)
        }
        diff, bundle = "", None
        if self.files.tree != tree:
            files, diff = await asyncio.gather(
                self.files.differences(tree, self.files.tree),
                self.snapshots.diff(tree, self.files.tree),
            )
            await self.archive.keep_files(itertools.chain(*files.values()))
            versions |= files
        for path, _ in self.files.bulky.items() - bulky.items():
            versions[path] = [BULK if path in bulky else None, BULK]
        if set(self._git_versions.values()) - {*refs.values(), after.get(STAGED)}:
            bundle = await self.archive.keep_commits()
        if STAGED in versions:
            self.archive.keep_staged(after[STAGED])
        if self._stash != stash:
            versions[STASH] = [BULK if used else None for used in (stash, self._stash)]
        steps = list(self._changing.keys() | self._cancelled)
        self._cancelled.clear()
        if versions:
            self.changers.update(steps)
            shown = self._events.secrets.redact(diff)[:MOST_DIFF_CHARACTERS]
            self._emit(CheckoutChanged(self.trail.name, steps, quoted(versions), shown, bundle))

    def _beside_the_tree(self) -> Versions:
        return dict.fromkeys(self.files.empty_folders, EMPTY) | self._git_versions

    def _emit(self, change: CheckoutChanged) -> None:
        self._events.emit(change)
        for path, (_, new) in unquoted(change.versions).items():
            if new and self.undone.get(path) == new:
                del self.undone[path]

    async def _look(self, touched: set[str] | None) -> None:
        self._stash, folders = self.git.stash, self.files.folders
        try:
            if touched is None or not await self.files.update_only(touched):
                await self.files.update()
        except GitError:  # A process in the background removed a file just as git came to it.
            await self.files.update()
        self._git_versions = await self.git.read()
        self._extend_watch(self.files.folders if self.files.folders is not folders else [])

    def _extend_watch(self, folders: list[str]) -> None:
        self.watch.cover(itertools.chain(self.git.folders(), folders))

    async def _write_files(self, wanted: Versions) -> None:
        if not wanted:
            return
        emptied = {path.rpartition("/")[0] for path, version in wanted.items() if not version}
        with tempfile.TemporaryDirectory(dir=self._sandbox.shared) as name:
            folder = Path(name)
            (folder / "paths").write_bytes(joined(list(filter(is_file, wanted))))
            (folder / "folders").write_bytes(joined(sorted(emptied - {""}, reverse=True)))
            await self.files.export(wanted, folder / "files")
            await self.git.run("sh", "-c", _REPLACE, name)

    async def _write_git(self, wanted: Versions) -> None:
        after = self._git_versions | wanted
        staged = wanted.pop(STAGED, self._git_versions.get(STAGED))
        await self.git.move(wanted)
        if head_commit(after) != head_commit(self._git_versions) or (
            staged != self._git_versions.get(STAGED)
        ):
            await self.git.restage(self.git.patches.get(staged) or self.archive.content(staged))


async def _uninterrupted(task: asyncio.Task[None]) -> None:
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        with suppress(FlueError):
            await task
        raise
