"""Reading, copying and removing folders that untrusted commands may be changing meanwhile."""

import contextlib
import os
import shutil
import stat
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import BinaryIO, NamedTuple

from flue_client.core.errors import ShellError

MAX_DEPTH = 200
_NO_SURPRISES = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK

Keep = Callable[[str], bool]
FileId = tuple[int, int]
Stamp = tuple[int, int, int, int]


class Entry(NamedTuple):
    """A file, folder or symlink. It can be opened until the walk moves on."""

    path: str
    name: str
    parent: int
    status: os.stat_result

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.status.st_mode)

    def open(self) -> BinaryIO:
        return open(os.open(self.name, _NO_SURPRISES, dir_fd=self.parent), "rb")

    def read(self, limit: int) -> bytes:
        with contextlib.suppress(OSError), self.open() as file:
            return file.read(min(self.status.st_size, limit)) or b""
        return b""


def walk(top: Path, keep: Keep = bool) -> Iterator[Entry]:
    """What `keep` accepts below `top`, parents first, never through a symlink."""
    yield from _walk(str(top), None, "", keep)


def _walk(folder: str, parent: int | None, prefix: str, keep: Keep) -> Iterator[Entry]:
    if prefix.count("/") > MAX_DEPTH:
        raise ShellError(f"{prefix[:60]}... is deeper than the limit of {MAX_DEPTH} folders.")
    try:
        descriptor = os.open(folder, _NO_SURPRISES | os.O_DIRECTORY, dir_fd=parent)
    except OSError:
        return
    try:
        for name in os.listdir(descriptor):
            if not keep(path := prefix + name):
                continue
            try:
                status = os.lstat(name, dir_fd=descriptor)
            except OSError:
                continue
            if stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                yield Entry(path, name, descriptor, status)
            if stat.S_ISDIR(status.st_mode):
                yield from _walk(name, descriptor, path + "/", keep)
    finally:
        os.close(descriptor)


def stamp(status: os.stat_result) -> Stamp:
    """What differs after any change: no process can set the change time."""
    return status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size


def file_id(status: os.stat_result) -> FileId:
    """What stays the same when a file is moved."""
    return status.st_dev, status.st_ino


def copy_entry(entry: Entry, destination: str | Path) -> None:
    """Make `destination`, which must not exist. What has vanished or is unreadable is left out."""
    with contextlib.suppress(FileNotFoundError, PermissionError):
        if stat.S_ISDIR(entry.status.st_mode):
            os.mkdir(destination, entry.status.st_mode & 0o777 | 0o700)
        elif entry.is_file:
            with entry.open() as source, open(destination, "xb") as target:
                _copy_contents(source, target)
                os.chmod(target.fileno(), entry.status.st_mode & 0o777)
                os.utime(target.fileno(), ns=(entry.status.st_atime_ns, entry.status.st_mtime_ns))
        else:
            os.symlink(os.readlink(entry.name, dir_fd=entry.parent), destination)


def _copy_contents(source: BinaryIO, target: BinaryIO) -> None:
    try:
        while os.copy_file_range(source.fileno(), target.fileno(), 1 << 30):  # Shares blocks.
            pass
    except (AttributeError, OSError):  # Not Linux, or two file systems.
        shutil.copyfileobj(source, target)
        target.flush()


def copy_tree(source: Path, destination: Path, keep: Keep = bool) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    for entry in walk(source, keep):
        copy_entry(entry, destination / entry.path)


def copy_named(source: Path, paths: list[str], destination: Path, unseen: set[FileId]) -> list[str]:
    """Copy those of the paths that exist. Gives them all back, but for those that are `unseen`."""
    wanted = {str(part) for path in map(PurePath, paths) for part in (path, *path.parents)}
    skipped: tuple[str, ...] = ()
    for entry in walk(source, wanted.__contains__):
        if file_id(entry.status) in unseen:
            skipped += (f"{entry.path}/",)
        elif not entry.path.startswith(skipped):
            copy_entry(entry, destination / entry.path)
    return [path for path in paths if not f"{path}/".startswith(skipped)]


def open_up(folder: Path) -> None:
    """Give a folder back to its owner, if commands took the permissions away."""
    if not folder.is_symlink() and folder.is_dir() and not os.access(folder, os.W_OK | os.X_OK):
        folder.chmod(folder.stat().st_mode | 0o700)


def remove(path: str | Path) -> None:
    """Remove a file, a symlink or a folder, however its permissions were left."""
    if os.path.islink(path) or not os.path.isdir(path):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
            subprocess.run([*command, path], cwd="/", capture_output=True, check=False)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def outermost(paths: set[str]) -> list[str]:
    """The paths that lie inside no other."""
    kept: list[str] = []
    for path in sorted(paths, key=lambda path: path.split("/")):
        if not kept or not is_within(path, kept[-1]):
            kept.append(path)
    return kept
