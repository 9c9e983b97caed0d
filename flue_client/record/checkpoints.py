"""Records what steps change in a checkout, and makes recorded changes again."""

import asyncio
import hashlib
import itertools
import tempfile
import zlib
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, unquote

from flue_client.errors import FlueError, ShellError
from flue_client.events import CheckoutChanged, CheckoutFound, Events, current_step
from flue_client.git import GitError
from flue_client.record import git_state
from flue_client.record.git_state import STAGED, STASH, GitState
from flue_client.record.history import Placed
from flue_client.record.journal import Journal
from flue_client.record.snapshots import Snapshots, joined
from flue_client.record.watch import Watch
from flue_client.record.worktree import BULK, Version, WorkingFiles
from flue_client.sandbox import Sandbox

T = TypeVar("T")

MOST_BLOB_BYTES = 64 * 1024 * 1024
MOST_DIFF_CHARACTERS = 200_000
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
# Inside the sandbox, so that no planted symlink leads a write out of the checkout.
_REPLACE = """
xargs -0 rm -rf -- < "$0/paths" || exit
xargs -0 rmdir -p -- < "$0/folders" 2> /dev/null
cp -RP "$0/files/." .
"""


class Checkpoints:
    def __init__(
        self, name: str, sandbox: Sandbox, snapshots: Snapshots, journal: Journal, events: Events
    ) -> None:
        self.files = WorkingFiles(snapshots)
        self.git = GitState(sandbox)
        self.git_versions: dict[str, Version] = {}
        self.left_alone: set[str] = set()
        """Files that a person has edited, and is allowed to."""
        self._name = name
        self._sandbox = sandbox
        self._snapshots = snapshots
        self._journal = journal
        self._events = events
        self.watch = Watch()
        self._stash = self.git.stash
        self._lock = asyncio.Lock()
        self._changing: Counter[str] = Counter()
        self._restored: dict[str, int] = {}

    async def begin(self) -> str:
        """Returns the first snapshot."""
        first, self.git_versions = await asyncio.gather(self.files.begin(), self.git.read())
        self._extend_watch()
        return first

    async def announce(self) -> None:
        """Record the state from which the steps start."""
        commit = git_state.head_commit(self.git_versions)
        found = await self.files.differences(commit or EMPTY_TREE, self.files.tree)
        versions = {path: new for path, (_, new) in found.items()} | self.git_versions
        ignored = list(_quoted(dict.fromkeys(self.files.ignored)))
        if staged := self.git_versions.get(STAGED):
            self._keep(_blob_name(staged), self.git.patches[staged])
        self._events.emit(CheckoutFound(commit, _quoted(versions), ignored, step=None))

    @asynccontextmanager
    async def changing(self) -> AsyncIterator[None]:
        """A change belongs to every step that could have made it."""
        step = Counter(filter(None, [current_step.get()]))
        self._changing += step
        try:
            yield
        except Exception:
            await self.record()
            raise
        else:
            await self.record()
        finally:
            self._changing -= step

    async def record(self) -> None:
        async with self._lock:
            if self.watch.saw_changes():
                # Once begun it ends, or else the next change would be counted from the wrong state.
                await _uninterrupted(asyncio.create_task(self._record()))

    async def restore(self, changes: list[Placed], bundles: Iterable[CheckoutChanged]) -> bool:
        """Make recorded changes again. Makes none, and says so, if one cannot be made."""
        await self.record()
        async with self._lock:
            latest = {
                path: (place, new)
                for place, change in changes
                for path, (_, new) in unquoted(change.versions).items()
                if place >= self._restored.get(path, 0)
            }
            wanted = {path: version for path, (_, version) in latest.items()}
            if not await self.bring_to(wanted, bundles, insist=True):
                return False
            self._restored |= {path: place for path, (place, _) in latest.items()}
            return True

    async def current(self) -> dict[str, Version]:
        bulky = dict.fromkeys(self.files.bulky, BULK)
        return await self.files.listing(self.files.tree) | bulky | self.git_versions

    async def bring_to(
        self, target: Mapping[str, Version], bundles: Iterable[CheckoutChanged], *, insist: bool
    ) -> bool:
        """Without `insist`, what cannot be restored stays as it is."""
        now = await self.current()
        wanted = {
            path: version
            for path, version in target.items()
            if version != now.get(path)
            and path not in self.left_alone
            and now.get(path) != BULK
            and not (version == BULK and (self._sandbox.files / path).exists())
        }
        missing = await self.unavailable(wanted, bundles)
        if missing and insist:
            return False
        if wanted := {path: version for path, version in wanted.items() if path not in missing}:
            versions = {path: [now.get(path), version] for path, version in wanted.items()}
            self._events.emit(CheckoutChanged(self._name, [], _quoted(versions), restoring=True))
            await self._write(wanted)
            self.watch.saw_changes()
            await self._look()
        return True

    async def unavailable(
        self, wanted: Mapping[str, Version], bundles: Iterable[CheckoutChanged] = ()
    ) -> set[str]:
        """Fetches what it can from the record, and gives the paths that still lack content."""
        files, refs = _apart({path: version for path, version in wanted.items() if version})
        names = {_blob_name(version) for version in files.values() if version != BULK}
        await self.files.add_objects(
            data for name in names if (data := self._kept(name)) is not None
        )
        at_hand = await self.files.sizes(names)
        missing = {path for path, version in files.items() if _blob_name(version) not in at_hand}
        staged = refs.pop(STAGED, None)
        if staged and self._kept(_blob_name(staged)) is None:
            missing.add(STAGED)
        commits = {path: tip for path, tip in refs.items() if not tip.startswith("ref: ")}
        if commits and not await self.git.has(list(commits.values())):
            for bundle in bundles:
                await self._unbundle(bundle)
            if not await self.git.has(list(commits.values())):
                missing |= refs.keys()
        return missing

    async def _record(self) -> None:
        tree, bulky, refs, stash = self.files.tree, self.files.bulky, self.git_versions, self._stash
        await self._look()
        versions: dict[str, list[Version]] = {}
        diff, bundle = "", None
        if self.files.tree != tree:
            versions, diff = await asyncio.gather(
                self.files.differences(tree, self.files.tree),
                self._snapshots.diff(tree, self.files.tree),
            )
            await self._keep_files(versions)
        for path, _ in self.files.bulky.items() - bulky.items():
            versions[path] = [BULK if path in bulky else None, BULK]
        for path in refs.keys() | self.git_versions.keys():
            if refs.get(path) != self.git_versions.get(path):
                versions[path] = [refs.get(path), self.git_versions.get(path)]
        if set(self.git_versions.values()) - {*refs.values(), self.git_versions.get(STAGED)}:
            bundle = await self._keep_commits()
        if STAGED in versions and (staged := self.git_versions[STAGED]):
            self._keep(_blob_name(staged), self.git.patches[staged])
        if self._stash != stash:
            versions[STASH] = [BULK, BULK]
        if versions:
            shown = self._events.secrets.redact(diff)[:MOST_DIFF_CHARACTERS]
            steps = list(self._changing)
            self._events.emit(CheckoutChanged(self._name, steps, _quoted(versions), shown, bundle))

    async def _look(self) -> None:
        self._stash = self.git.stash
        try:
            await self.files.update()
        except GitError:  # A process in the background removed a file just as git came to it.
            await self.files.update()
        self.git_versions = await self.git.read()
        self._extend_watch()

    def _extend_watch(self) -> None:
        self.watch.cover(itertools.chain(self.git.folders(), self.files.folders()))

    async def _keep_files(self, versions: Mapping[str, list[Version]]) -> None:
        names = {_blob_name(version) for pair in versions.values() for version in pair if version}
        sizes = await self.files.sizes(names)
        small = [name for name, size in sizes.items() if size <= MOST_BLOB_BYTES]
        for name, data in await self.files.contents(small):
            self._keep(name, data)

    async def _keep_commits(self) -> str | None:
        with tempfile.TemporaryDirectory() as folder, suppress(GitError):
            file = Path(folder, "commits.bundle")
            if await self._sandbox.export_commits(file) and file.stat().st_size <= MOST_BLOB_BYTES:
                name = hashlib.sha256(data := file.read_bytes()).hexdigest()
                self._keep(name, data)
                return name
        return None

    def _keep(self, name: str, data: bytes) -> None:
        if not self._events.secrets.occur_in(data):
            self._journal.put_blob(name, zlib.compress(data, 1))

    def _kept(self, name: str) -> bytes | None:
        packed = self._journal.blob(name)
        return None if packed is None else zlib.decompress(packed)

    async def _unbundle(self, change: CheckoutChanged) -> None:
        if change.checkout == self._name and (data := self._kept(change.bundle or "")):
            file = self._sandbox.scratch / "commits.bundle"
            await self._sandbox.write(file, data)
            with suppress(ShellError):  # Whether the commits arrived is checked afterwards.
                await self.git.run("git", "bundle", "unbundle", str(file))

    async def _write(self, wanted: Mapping[str, Version]) -> None:
        files, refs = _apart(wanted)
        if files:
            with tempfile.TemporaryDirectory(dir=self._sandbox.shared) as name:
                folder = Path(name)
                gone = {path.rpartition("/")[0] for path, version in files.items() if not version}
                (folder / "paths").write_bytes(joined(list(files)))
                (folder / "folders").write_bytes(joined(sorted(gone - {""}, reverse=True)))
                (folder / "files").mkdir()
                await self.files.export(files, folder / "files")
                await self.git.run("sh", "-c", _REPLACE, name)
        if refs:
            staged = {STAGED: self.git_versions.get(STAGED)}
            await self.git.write(staged | refs, lambda each: self._kept(_blob_name(each)) or b"")


def unquoted(versions: Mapping[str, T]) -> dict[str, T]:
    return {unquote(path, errors="surrogateescape"): each for path, each in versions.items()}


def _quoted(versions: Mapping[str, T]) -> dict[str, T]:
    """File names need not be UTF-8, and a journal is."""
    return {quote(path, errors="surrogateescape"): each for path, each in versions.items()}


def _apart(versions: Mapping[str, T]) -> tuple[dict[str, T], dict[str, T]]:
    """The files, and git's own state. The stash counts as a file that cannot be had."""
    refs = {
        path: each
        for path, each in versions.items()
        if path.startswith(git_state.PREFIX) and path != STASH
    }
    return {path: each for path, each in versions.items() if path not in refs}, refs


def _blob_name(version: str) -> str:
    return version.rpartition(" ")[2]


async def _uninterrupted(task: asyncio.Task[None]) -> None:
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        with suppress(FlueError):
            await task
        raise
