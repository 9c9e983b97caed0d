"""Private copies of a checkout, for dry runs and for work in parallel."""

import asyncio
import contextlib
import fcntl
import itertools
import os
import stat
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path

from flue_client.project.settings import home
from flue_client.sandbox.base import Sandbox
from flue_client.sandbox.custody import state_folder
from flue_client.sandbox.git_config import GitConfig
from flue_client.sandbox.ledger import is_content
from flue_client.sandbox.repository import Repository, committed_versions
from flue_client.sandbox.survey import is_env_file
from flue_client.sandbox.trees import (
    Entry,
    Stamp,
    copy_entry,
    file_id,
    is_within,
    remove,
    stamp,
    walk,
)

_LOCK = "lock"
# A copy has new inodes and change times; comparing them would mean reading every file.
_TRUST_SIZE_AND_TIME = "[core]\n\tcheckStat = minimal\n\ttrustctime = false\n"


class Copies:
    """A pool of copies of a folder, or of the checkout as an open sandbox sees it."""

    def __init__(self, source: Path | Sandbox) -> None:
        self._source = source
        self._all: list[_Copy] = []
        self._free: list[_Copy] = []

    @asynccontextmanager
    async def take(self) -> AsyncIterator[Path]:
        """A copy of the source as it is now. Only what differs is copied into a used one."""
        if not self._all:
            await asyncio.to_thread(remove_abandoned)
        if self._free:
            copy = self._free.pop()
        else:
            self._all.append(copy := _Copy(self._source))
        await copy.refresh()
        try:
            yield copy.path
        finally:
            self._free.append(copy)

    async def close(self) -> None:
        copies, self._all, self._free = self._all, [], []
        for copy in copies:
            await copy.discard()


def remove_abandoned() -> None:
    """Remove the copies of runs that were killed, whose locks are therefore free."""
    for holder in home().glob("copies/*"):
        with contextlib.suppress(OSError), open(holder / _LOCK, "r+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _remove(holder.resolve())


def _remove(holder: Path) -> None:
    """The lock goes last, so that a removal that is cut short is taken up again."""
    for copy in holder.glob("files/*"):
        remove(state_folder(copy))
    remove(holder / "files")
    remove(holder)


class _Copy:
    def __init__(self, source: Path | Sandbox) -> None:
        self._sandbox = source if isinstance(source, Sandbox) else None
        self._files = (source.files if isinstance(source, Sandbox) else source).resolve()
        (home() / "copies").mkdir(parents=True, exist_ok=True)
        self._holder = Path(tempfile.mkdtemp(dir=home() / "copies")).resolve()
        self._lock = os.open(self._holder / "draft", os.O_CREAT | os.O_RDWR, 0o600)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        (self._holder / "draft").rename(self._holder / _LOCK)  # Never seen unlocked.
        self.path = self._holder / "files" / self._files.name
        self._stamps: dict[str, tuple[Stamp, Stamp]] = {}
        self._git_entries: list[str] = []
        self._secrets: list[str] = []
        """What is left out, or replaced with the version that git has."""
        self._copying: asyncio.Future[list[Repository]] | None = None
        self._discarded = False

    async def refresh(self) -> None:
        self._copying = asyncio.ensure_future(asyncio.to_thread(self._copy))
        repositories = await asyncio.shield(self._copying)
        for path, content in (await committed_versions(repositories, self._secrets)).items():
            (self.path / path).write_bytes(content)

    async def discard(self) -> None:
        self._discarded = True
        if self._copying:
            await asyncio.wait([self._copying])
        try:
            await asyncio.to_thread(_remove, self._holder)
        finally:
            os.close(self._lock)

    def _copy(self) -> list[Repository]:
        self._git_entries, self._secrets = [], []
        self.path.mkdir(parents=True, exist_ok=True)
        self.path.chmod(0o755)
        wanted: dict[str, set[str]] = {"": set()}
        for entry in self._entries():
            if self._discarded:
                return []
            folder, name = os.path.split(entry.path)
            if folder in wanted:
                wanted[folder].add(name)
                self._update(entry)
                if stat.S_ISDIR(entry.status.st_mode):
                    wanted[entry.path] = set()
        for folder, names in wanted.items():
            for name in set(os.listdir(self.path / folder)) - names:
                remove(self.path / folder / name)
        repositories = [self._copy_repository(each) for each in self._repositories()]
        # Only in real folders: through a symlink, this would reach the host's own files.
        self._secrets = [path for path in self._secrets if os.path.dirname(path) in wanted]
        for path in self._secrets:
            remove(self.path / path)
        return repositories

    def _entries(self) -> Iterator[Entry]:
        """All but git directories, .env files and flue's own records."""
        stand_ins = self._sandbox.stand_ins if self._sandbox else {}
        unseen = self._sandbox.unseen if self._sandbox else ()
        left_out = {
            os.path.relpath(os.path.realpath(path), self._files)
            for path in (home(), self._files / ".env")
        } - {".env"}

        def keep(path: str) -> bool:
            if os.path.basename(path) == ".git":
                self._git_entries.append(path)
                return False
            return path not in left_out and path not in stand_ins

        sources = [walk(self._files, keep)]
        sources += [_stand_in(path, folder) for path, folder in stand_ins.items()]
        for entry in itertools.chain(*sources):
            if entry.is_file and (is_env_file(entry.name) or file_id(entry.status) in unseen):
                self._secrets.append(entry.path)
            elif entry.path not in left_out:
                yield entry

    def _update(self, entry: Entry) -> None:
        """Whatever is in the way is removed first, so nothing is written through a symlink."""
        target = f"{self.path}/{entry.path}"
        with contextlib.suppress(FileNotFoundError):
            status = os.lstat(target)
            if stat.S_ISDIR(status.st_mode) and stat.S_ISDIR(entry.status.st_mode):
                return os.chmod(target, entry.status.st_mode & 0o777 | 0o700)
            if self._stamps.get(entry.path) == (stamp(entry.status), stamp(status)):
                return None
            remove(target)
        copy_entry(entry, target)
        with contextlib.suppress(FileNotFoundError):
            self._stamps[entry.path] = stamp(entry.status), stamp(os.lstat(target))
        return None

    def _repositories(self) -> list[Repository]:
        paths = [os.path.dirname(entry) or "." for entry in self._git_entries]
        if self._sandbox and self._sandbox.isolated:
            # Not those that its commands have made: their `.git` could name any path of the host.
            return [each for each in self._sandbox.repositories if each.path in paths]
        return [found for path in paths if (found := Repository.at(self._files, path))]

    def _copy_repository(self, repository: Repository) -> Repository:
        git_dir = self.path / repository.path / ".git"
        config = GitConfig(self._files / repository.path, repository.own)
        for path in (*config.files(), repository.own, repository.common):
            if self._files in (real := path.resolve()).parents:
                name = real.relative_to(self._files)
                self._secrets += [] if ".git" in name.parts else [str(name)]
        made = repository.stand_in(git_dir, config, repository.object_folders())
        with open(git_dir / "config", "a") as file:
            file.write(_TRUST_SIZE_AND_TIME)
        return Repository(repository.path, git_dir, git_dir, git_dir, made.start)


def _stand_in(path: str, location: Path) -> Iterator[Entry]:
    """What a sandbox sees at `path`, where that is not what the host has."""

    def keep(found: str) -> bool:
        return is_within(found, location.name) and is_content(found)

    for entry in walk(location.parent, keep):
        yield entry._replace(path=path + entry.path.removeprefix(location.name))
