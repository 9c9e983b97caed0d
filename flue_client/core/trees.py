"""Reading, copying and removing folders that untrusted commands may be changing meanwhile."""

import contextlib
import io
import os
import shutil
import stat
import subprocess
from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from flue_client.core.errors import ShellError

MAX_DEPTH = 200
_NO_SURPRISES = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class Entry(NamedTuple):
    """Something in a folder. It can be opened for as long as that folder is."""

    path: str
    name: str
    parent: int
    status: os.stat_result

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.status.st_mode)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.status.st_mode)

    def open(self) -> io.BufferedReader:
        return open(os.open(self.name, _NO_SURPRISES, dir_fd=self.parent), "rb")

    def read(self, limit: int) -> bytes:
        with contextlib.suppress(OSError), self.open() as file:
            return file.read(min(self.status.st_size, limit)) or b""
        return b""

    def target(self) -> str:
        return os.readlink(self.name, dir_fd=self.parent)


@contextlib.contextmanager
def open_folder(top: Path, path: str = "") -> Iterator[int | None]:
    """A descriptor of a folder below `top`; None if it cannot be reached without a symlink."""
    if path.count("/") > MAX_DEPTH:
        raise ShellError(f"{path[:60]}... is deeper than the limit of {MAX_DEPTH} folders.")
    descriptor = None
    for name in (str(top), *filter(None, path.split("/"))):
        parent = descriptor
        try:
            descriptor = os.open(name, _NO_SURPRISES | os.O_DIRECTORY, dir_fd=parent)
        except OSError:
            descriptor = None
            break
        finally:
            if parent is not None:
                os.close(parent)
    try:
        yield descriptor
    finally:
        if descriptor is not None:
            os.close(descriptor)


def entry_in(folder: int, prefix: str, name: str) -> Entry | None:
    try:
        return Entry(prefix + name, name, folder, os.lstat(name, dir_fd=folder))
    except OSError:
        return None


@contextlib.contextmanager
def entry_at(top: Path, path: str) -> Iterator[Entry | None]:
    """What is at a path below `top`, if anything is and no symlink leads there."""
    prefix, name = split_path(path)
    with open_folder(top, prefix) as folder:
        yield None if folder is None else entry_in(folder, prefix, name)


def walk(top: Path, keep: Callable[[Entry], object] = bool, prefix: str = "") -> Iterator[Entry]:
    """What `keep` accepts below `top / prefix`, parents first, never through a symlink."""
    pending = [prefix]
    while pending:
        with open_folder(top, prefix := pending.pop()) as folder:
            if folder is None:
                continue
            for name in os.listdir(folder):
                if (entry := entry_in(folder, prefix, name)) and keep(entry):
                    yield entry
                    if entry.is_folder:
                        pending.append(f"{entry.path}/")


def stamp(status: os.stat_result) -> int:
    """A number that differs after any change to a file: no process can set the change time."""
    return hash((status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size))


def copy_entry(entry: Entry, destination: str | Path) -> None:
    """Make `destination`, which must not exist. What has vanished or is unreadable is left out."""
    with contextlib.suppress(FileNotFoundError, PermissionError):
        if entry.is_folder:
            os.mkdir(destination, entry.status.st_mode & 0o777 | 0o700)
        elif entry.is_link:
            os.symlink(entry.target(), destination)
        elif entry.is_file:
            with entry.open() as source, open(destination, "xb") as target:
                _copy_contents(source, target)
                os.chmod(target.fileno(), entry.status.st_mode & 0o777)
                os.utime(target.fileno(), ns=(entry.status.st_atime_ns, entry.status.st_mtime_ns))


def _copy_contents(source: BinaryIO, target: BinaryIO) -> None:
    try:
        while os.copy_file_range(source.fileno(), target.fileno(), 1 << 30):  # Shares blocks.
            pass
    except (AttributeError, OSError):  # Not Linux, or two file systems.
        shutil.copyfileobj(source, target)
        target.flush()


def make_way(top: Path, path: str) -> Path:
    """Free a path below `top`, and make real folders of all above it. No command may be running."""
    for parent in reversed(parents(path)):
        if (folder := top / parent).is_symlink() or not folder.is_dir():
            remove(folder)
            folder.mkdir(parents=True)
    top.mkdir(parents=True, exist_ok=True)
    remove(top / path)
    return top / path


def copy_path(source: Path, target: Path, path: str) -> None:
    """Copy the file or folder at `path` from below one top to below another."""
    with entry_at(source, path) as entry:
        if entry:
            copy_entry(entry, make_way(target, path))
    for inner in walk(source, prefix=f"{path}/"):
        copy_entry(inner, target / inner.path)


def remove(path: str | Path) -> None:
    """Remove a file, a symlink or a folder, however its permissions were left."""
    if os.path.islink(path) or not os.path.isdir(path):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(path)
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
            subprocess.run([*command, path], cwd="/", capture_output=True, check=False)


def split_path(path: str) -> tuple[str, str]:
    """The folder, with its closing slash if it is not the top, and the name."""
    folder, slash, name = path.rpartition("/")
    return folder + slash, name


def parents(path: str) -> list[str]:
    """The folders above a relative path, the nearest first."""
    parts = path.removesuffix("/").split("/")
    return ["/".join(parts[:count]) for count in range(len(parts) - 1, 0, -1)]


def holder(path: str, entries: Container[str]) -> str | None:
    """The one of `entries` that is `path`, or a folder above it."""
    while path and path not in entries:
        path = path.rpartition("/")[0]
    return path or None


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def outermost(paths: Iterable[str]) -> list[str]:
    """The paths that lie inside no other."""
    kept: list[str] = []
    for path in sorted(paths, key=lambda path: path.split("/")):
        if not kept or not is_within(path, kept[-1]):
            kept.append(path)
    return kept
