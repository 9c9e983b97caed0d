"""The files that a record follows: all that git does, and small ignored ones such as a report."""

import asyncio
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from flue_client.record.snapshots import Snapshots, joined, split
from flue_client.sandbox.survey import is_env_file
from flue_client.sandbox.trees import walk

Version = str | None
"""A file's mode and object id, or None where there is no file."""

BULK = "bulk"
"""The version of an ignored file or folder that is too large to keep."""
MOST_IGNORED_FILES = 500
MOST_IGNORED_BYTES = 8 * 1024 * 1024
_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".git"}
_NOT_THE_RUNS = (".flue", ".agents")


def is_followed(path: str) -> bool:
    parts = path.split("/")
    return parts[0] not in _NOT_THE_RUNS and not is_env_file(parts[-1])


class WorkingFiles:
    """An index of its own, beside that of the snapshots and on the same objects."""

    def __init__(self, snapshots: Snapshots) -> None:
        self.ignored: set[str] = set()
        self.bulky: dict[str, int] = {}
        """With the time at which each last changed."""
        self.tree = ""
        self._snapshots = snapshots
        self._top = snapshots.files
        self._index = {"GIT_INDEX_FILE": str(snapshots.directory / "index-with-ignored")}

    async def begin(self) -> str:
        """Returns the first snapshot, from which this starts."""
        first, ignored = await asyncio.gather(self._snapshots.take(), self._ignored_entries({}))
        with suppress(FileNotFoundError):
            shutil.copy2(self._snapshots.directory / "index", self._index["GIT_INDEX_FILE"])
        self.tree = first
        await self._stage([], ignored)
        return first

    async def update(self) -> None:
        listings = self._snapshots.unstaged(self._index), self._ignored_entries(self._index)
        await self._stage(*await asyncio.gather(*listings))

    def folders(self) -> Iterator[str]:
        """On the host: those that hold the files."""
        bulky = {f"{self._top}/{path}" for path in self.bulky}
        pending = [str(self._top)]
        while pending:
            yield (folder := pending.pop())
            if folder not in bulky:
                with suppress(OSError), os.scandir(folder) as entries:
                    inner = (each for each in entries if each.is_dir(follow_symlinks=False))
                    pending += (each.path for each in inner if each.name not in _CACHES)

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
        with self._scratch_index() as index:
            await self._set(versions, index)
            await self._snapshots.git("checkout-index", "-a", f"--prefix={folder}/", env=index)

    async def patch_from(self, versions: Mapping[str, Version]) -> bytes:
        """What turns these versions into the present ones, for `git apply`."""
        with self._scratch_index() as index:
            await self._snapshots.git("read-tree", self.tree, env=index)
            await self._set(versions, index)
            before = await self._snapshots.stage([], index)
        return await self._snapshots.git("diff-tree", "-p", "--binary", before, self.tree)

    async def _set(self, versions: Mapping[str, Version], index: Mapping[str, str]) -> None:
        entries = [f"{version or '0 ' + '0' * 40}\t{path}" for path, version in versions.items()]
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
        known, self.bulky = self.bulky, {}
        paths = [path for path in changed if path not in self.ignored and not path.endswith("/")]
        for repository in (path[:-1] for path in changed if path.endswith("/")):
            self._note_bulk(repository)
        for entry in [*ignored, *self.ignored.intersection(changed)]:
            entry = entry.removesuffix("/")
            if os.path.basename(entry) in _CACHES or not is_followed(entry):
                continue
            if entry in known or (files := self._small_files(entry)) is None:
                self._note_bulk(entry)
            else:
                paths += files
                self.ignored.update(files)
        if paths:
            self.tree = await self._snapshots.stage(paths, self._index)

    def _note_bulk(self, entry: str) -> None:
        with suppress(OSError):
            self.bulky[entry] = os.lstat(self._top / entry).st_mtime_ns

    def _small_files(self, entry: str) -> list[str] | None:
        """The files at or below an ignored entry, unless they are past the limits."""
        try:
            status = os.lstat(self._top / entry)
        except OSError:
            return [entry]
        if not stat.S_ISDIR(status.st_mode):
            return [entry] if status.st_size <= MOST_IGNORED_BYTES else None
        files, size = [], 0
        for found in walk(self._top / entry, lambda path: os.path.basename(path) not in _CACHES):
            if not stat.S_ISDIR(found.status.st_mode) and not is_env_file(found.name):
                files.append(f"{entry}/{found.path}")
                size += found.status.st_size
                if len(files) > MOST_IGNORED_FILES or size > MOST_IGNORED_BYTES:
                    return None
        return files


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
