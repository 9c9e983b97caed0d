"""The files that a record follows: all that git does, and small ignored ones such as a report."""

import asyncio
import itertools
import os
import shutil
import stat
import tempfile
from collections import deque
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from flue_client.engine.history import Trail
from flue_client.sandbox.survey import is_env_file
from flue_client.sandbox.trees import walk
from flue_client.workspace.protected import CODE_FOLDERS
from flue_client.workspace.snapshots import Allowance, Snapshots, joined, nearest_first, split
from flue_client.workspace.versions import EMPTY, Version, has_content, holder, is_file

MOST_IGNORED_FILES = 500
_MOST_NAMED_PATHS = 100
_FOLDERS_IN_BULK = 64  # Enough to reach a virtual environment's site-packages.
_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".git"}


def is_followed(path: str) -> bool:
    parts = path.split("/")
    return parts[0] not in CODE_FOLDERS and _CACHES.isdisjoint(parts) and not is_env_file(parts[-1])


class WorkingFiles:
    """An index of its own, beside that of the snapshots and on the same objects."""

    def __init__(self, snapshots: Snapshots) -> None:
        self.tree = ""
        self.ignored: set[str] = set()
        self.bulky: dict[str, int] = {}
        """With the time at which each last changed."""
        self.folders: list[str] = []
        """On the host: those in which a change would matter."""
        self.empty_folders: list[str] = []
        self._snapshots = snapshots
        self._top = snapshots.files
        self._index = {"GIT_INDEX_FILE": str(snapshots.directory / "index-with-ignored")}
        self._followed_before: set[str] = set()

    async def begin(self, trail: Trail) -> str:
        """Returns the first snapshot. What earlier attempts followed, or did not, stays so."""
        if trail.found:
            self._snapshots.set_aside = trail.bulky - trail.followed
        first, ignored = await asyncio.gather(self._snapshots.take(), self._ignored_entries({}))
        with suppress(FileNotFoundError):
            shutil.copy2(self._snapshots.directory / "index", self._index["GIT_INDEX_FILE"])
        self.tree, self.bulky = first, dict.fromkeys(self._snapshots.set_aside or (), 0)
        self._followed_before = set(filter(is_file, trail.followed))
        await self._stage([], ignored)
        return first

    async def update(self) -> None:
        listings = self._snapshots.unstaged(self._index), self._ignored_entries(self._index)
        await self._stage(*await asyncio.gather(*listings))

    async def update_only(self, touched: set[str]) -> bool:
        """The quick way, for when plain files were edited or added. Says whether that was all."""
        top = f"{self._top}/"
        inside = (path.removeprefix(top) for path in touched if path.startswith(top))
        paths = [path for path in inside if _CACHES.isdisjoint(path.split("/"))]
        if len(paths) > _MOST_NAMED_PATHS or not all(map(self._is_plain, paths)):
            return False
        changed = await self._snapshots.unstaged(self._index, paths) if paths else []
        if set(changed) != {path for path in paths if os.path.lexists(top + path)}:
            return False  # One is ignored, or gone.
        if changed:
            self.tree = await self._snapshots.stage(changed, self._index)
        return True

    def _is_plain(self, path: str) -> bool:
        """Whether a change to it can have no bearing on other paths."""
        folder, _, name = path.rpartition("/")
        if not name or name.startswith(".git") or f"{folder}/" in self.empty_folders:
            return False
        with suppress(OSError):
            if os.lstat(self._top / path).st_nlink > 1:
                return False
        return path not in self.ignored and not holder(path, self.bulky)

    async def differences(self, before: str, after: str) -> dict[str, list[Version]]:
        fields = split(await self._snapshots.git("diff-tree", "-r", "-z", before, after))
        found = {}
        for change, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old, new, _ = change[1:].split()
            if is_followed(path):
                found[path] = [_version(old_mode, old), _version(new_mode, new)]
        return found

    async def listing(self, tree: str) -> dict[str, Version]:
        lines = split(await self._snapshots.git("ls-tree", "-r", "-z", tree))
        entries = (line.partition("\t") for line in lines)
        return {path: _version(*facts.split()[::2]) for facts, _, path in entries}

    async def sizes(self, objects: Iterable[str]) -> dict[str, int]:
        """Of those objects that are at hand."""
        asked = "".join(f"{name}\n" for name in objects).encode()
        lines = await self._snapshots.git("cat-file", "--batch-check", stdin=asked)
        rows = (line.split() for line in lines.decode().splitlines())
        return {row[0]: int(row[2]) for row in rows if len(row) == 3}

    async def contents(self, objects: list[str]) -> Iterator[tuple[str, bytes]]:
        asked = "".join(f"{name}\n" for name in objects).encode()
        return _batch(await self._snapshots.git("cat-file", "--batch", stdin=asked))

    async def add_objects(self, contents: Iterable[bytes]) -> None:
        blobs = (b"blob\ndata %d\n%b\n" % (len(data), data) for data in contents)
        if stream := b"".join(blobs):
            await self._snapshots.git("fast-import", "--quiet", stdin=stream)

    async def export(self, versions: Mapping[str, Version], folder: Path) -> None:
        """Write these versions below `folder`, with the line endings that a checkout gives."""
        files = {path: version for path, version in versions.items() if has_content(version)}
        for path in ("", *(path for path in versions if versions[path] == EMPTY)):
            (folder / path).mkdir(parents=True, exist_ok=True)
        with self._scratch_index() as index:
            await self._set(files, index)
            await self._snapshots.git("checkout-index", "-a", f"--prefix={folder}/", env=index)
        for path in files:
            with suppress(OSError):  # Git has no word for a file that is private.
                now, new = os.lstat(self._top / path).st_mode, os.lstat(folder / path).st_mode
                if stat.S_ISREG(now) and stat.S_ISREG(new) and not now & 0o044:
                    os.chmod(folder / path, new & 0o700)

    async def patch_from(self, versions: Mapping[str, Version]) -> bytes:
        """What turns these versions into the present ones, for `git apply`."""
        with self._scratch_index() as index:
            await self._snapshots.git("read-tree", self.tree, env=index)
            await self._set(versions, index)
            before = await self._snapshots.stage([], index)
        return await self._snapshots.git("diff-tree", "-p", "--binary", before, self.tree)

    async def _set(self, versions: Mapping[str, Version], index: Mapping[str, str]) -> None:
        gone = "0 " + "0" * len(self.tree)
        entries = [f"{version or gone}\t{path}" for path, version in versions.items()]
        update = ("update-index", "-z", "--index-info")
        await self._snapshots.git(*update, stdin=joined(entries), env=index)

    @contextmanager
    def _scratch_index(self) -> Iterator[dict[str, str]]:
        with tempfile.TemporaryDirectory(dir=self._snapshots.directory) as folder:
            yield {"GIT_INDEX_FILE": f"{folder}/index"}

    async def _ignored_entries(self, index: Mapping[str, str]) -> list[str]:
        listing = ("ls-files", "-z", "-o", "-i", "--exclude-standard", "--directory")
        return split(await self._snapshots.git(*listing, env=index))

    async def _stage(self, changed: list[str], ignored: list[str]) -> None:
        """Bulk stays bulk, or a change to .gitignore would make a user's data look new."""
        bulky = {*self.bulky, *(path[:-1] for path in changed if path.endswith("/"))}
        entries = {entry.removesuffix("/") for entry in ignored} | self.ignored & {*changed}
        before = self._followed_before
        paths = {p for p in changed if p not in entries and (p in before or not holder(p, bulky))}
        again = {path for path in before if holder(path, entries)}
        allowance = Allowance()
        for entry in sorted(entries - before, key=nearest_first):
            if is_followed(entry) and not holder(entry, bulky):
                if (files := self._small_files(entry, allowance)) is None:
                    bulky.add(entry)
                again.update(files or ())
        self.ignored |= again
        self._survey(bulky)
        if paths := paths | again:
            self.tree = await self._snapshots.stage(list(paths), self._index)

    def _small_files(self, entry: str, allowance: Allowance) -> list[str] | None:
        """The files at or below an ignored entry, unless they are past the limits."""
        try:
            status = os.lstat(self._top / entry)
        except OSError:
            return [entry]
        if not stat.S_ISDIR(status.st_mode):
            return [entry] if allowance.admits(1, status.st_size) else None
        files, size = [], 0
        for found in walk(self._top / entry, lambda path: os.path.basename(path) not in _CACHES):
            if not stat.S_ISDIR(found.status.st_mode) and not is_env_file(found.name):
                files.append(f"{entry}/{found.path}")
                size += found.status.st_size
                if len(files) > MOST_IGNORED_FILES:
                    return None
        return files if allowance.admits(len(files), size) else None

    def _survey(self, bulky: set[str]) -> None:
        """Find what git does not tell: the folders, and when each piece of bulk last changed."""
        top = f"{self._top}/"
        self.bulky, self.folders, self.empty_folders = {}, [], []
        for folder, is_empty in _folders(top[:-1], skip={top + path for path in bulky}):
            self.folders.append(folder)
            if is_empty and (path := folder[len(top) :]) and is_followed(path):
                self.empty_folders.append(f"{path}/")
        for path in bulky:
            upper = [each for each, _ in itertools.islice(_folders(top + path), _FOLDERS_IN_BULK)]
            with suppress(OSError):
                self.bulky[path] = max(os.lstat(each).st_mtime_ns for each in upper or [top + path])
                self.folders += upper


def _folders(top: str, skip: Container[str] = ()) -> Iterator[tuple[str, bool]]:
    """From the top down, each with whether it is empty."""
    pending = deque([] if os.path.islink(top) else [top])
    while pending:
        with suppress(OSError):
            entries = list(os.scandir(folder := pending.popleft()))
            inner = (each for each in entries if each.is_dir(follow_symlinks=False))
            pending += (e.path for e in inner if e.name not in _CACHES and e.path not in skip)
            yield folder, not entries


def _version(mode: str, name: str) -> Version:
    """A submodule counts as no file."""
    return None if mode in ("000000", "160000") else f"{mode} {name}"


def _batch(output: bytes) -> Iterator[tuple[str, bytes]]:
    position = 0
    while position < len(output):
        start = output.index(b"\n", position) + 1
        name, _, size = output[position:start].split()
        position = start + int(size) + 1
        yield name.decode(), output[start : position - 1]
