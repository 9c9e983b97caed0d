"""Where a checkout has repositories, .env files and hard links.

Only a walk can tell. A folder whose change time is the same as last time is not listed again, so
the cost is one `lstat` a folder, however many files there are.
"""

import json
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

_ENV_FILE = re.compile(r"(?!.*\.(example|sample|template|dist)$)(\.env\..*|.*\.env|\.envrc)", re.S)
_GIT_DIRECTORY = ({"objects", "refs"}, {"commondir"})
# A change within the same tick of the file system's clock would leave the time as it is.
_SETTLED_NS = 2_000_000_000


def is_env_file(name: str) -> bool:
    return ".env" in name and bool(_ENV_FILE.fullmatch(name))


class Folder(NamedTuple):
    inode: int
    changed: int
    folders: list[str]
    env_files: list[str]
    git_entries: list[str]
    """`.git`, or the `HEAD` that makes this folder itself a git directory."""
    hard_links: list[str]


@dataclass(frozen=True)
class Survey:
    _folders: dict[str, Folder]

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls({name: Folder(*row) for name, row in json.loads(path.read_text()).items()})
        except (OSError, ValueError, TypeError):
            return cls({})

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(self._folders))

    def again(self, top: Path, *, skip: Path, hard_links: bool = False) -> Self:
        """The checkout as it is now. `hard_links` costs an `lstat` a file in changed folders."""
        folders = {}
        settled = time.time_ns() - _SETTLED_NS
        pending = [""]
        base, skipped = f"{top}/", f"{skip}/"
        while pending:
            path = pending.pop()
            if base + path == skipped:
                continue
            try:
                status = os.lstat(base + path)
                folder = self._folders.get(path)
                if not folder or folder[:2] != (status.st_ino, status.st_ctime_ns):
                    folder = _list(base + path, status, settled, hard_links)
            except OSError:
                continue
            folders[path] = folder
            if folder.folders:
                pending += [f"{path}{name}/" for name in folder.folders]
        return type(self)(folders)

    @property
    def env_files(self) -> list[str]:
        return [path + name for path, folder in self._folders.items() for name in folder.env_files]

    @property
    def hard_links(self) -> list[str]:
        return [path + name for path, folder in self._folders.items() for name in folder.hard_links]

    @property
    def git_entries(self) -> list[str]:
        """Outer ones first."""
        return [path + name for path, found in self._folders.items() for name in found.git_entries]


def _list(path: str, status: os.stat_result, settled: int, hard_links: bool) -> Folder:
    if status.st_uid == os.getuid() and status.st_mode & 0o500 != 0o500:
        os.chmod(path, status.st_mode | 0o500)  # Or a repository could hide in it.
    changed = status.st_ctime_ns if status.st_ctime_ns < settled else 0
    folder = Folder(status.st_ino, changed, [], [], [], [])
    names = set()
    heads = []
    with os.scandir(path) as entries:
        for entry in entries:
            names.add(lowered := entry.name.lower())  # Some file systems ignore case.
            if lowered == ".git":
                folder.git_entries.append(entry.name)
            elif entry.is_dir(follow_symlinks=False):
                folder.folders.append(entry.name)
            else:
                if lowered == "head":
                    heads.append(entry.name)
                elif is_env_file(entry.name):
                    folder.env_files.append(entry.name)
                if hard_links and _link_count(entry) > 1:
                    folder.hard_links.append(entry.name)
    if any(signs <= names for signs in _GIT_DIRECTORY):
        folder.git_entries.extend(heads)
    return folder


def _link_count(entry: os.DirEntry[str]) -> int:
    try:
        return entry.stat(follow_symlinks=False).st_nlink
    except OSError:
        return 0
