"""The state of a checkout's files as git trees, kept in a git directory of our own.

Nothing here runs a program that git's configuration names, or touches the user's git state.
"""

import asyncio
import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from flue_client.git.host import GitError, git, git_directories
from flue_client.sandbox import Sandbox
from flue_client.sandbox.git_config import GitConfig
from flue_client.workspace.versions import holder

MOST_LOOSE_FILES = 2000
MOST_LOOSE_BYTES = 32 * 1024 * 1024
MOST_ENTRY_BYTES = 8 * 1024 * 1024
# A private copy has new inodes and change times; comparing them would mean reading every file.
_CONFIG = {"core.checkStat": "minimal", "core.trustctime": "false", "core.quotePath": "false"}
_BY_INODE = {"GIT_CONFIG_PARAMETERS": "'core.checkStat=default'"}
_AS_THE_USERS = ("core.autocrlf", "core.eol", "core.filemode", "extensions.objectformat")


@dataclass
class Allowance:
    """Files that git has not read must be read whole, so one look takes only so many."""

    files: int = 0
    size: int = 0

    def admits(self, files: int, size: int) -> bool:
        fits = self.files + files <= MOST_LOOSE_FILES and self.size + size <= MOST_LOOSE_BYTES
        if admitted := fits and size <= MOST_ENTRY_BYTES:
            self.files, self.size = self.files + files, self.size + size
        return admitted


def nearest_first(path: str) -> tuple[int, str]:
    return path.rstrip("/").count("/"), path


class Snapshots:
    """Of every file that git does not ignore."""

    def __init__(self, sandbox: Sandbox, directory: Path) -> None:
        self._sandbox = sandbox
        self.files = sandbox.files
        self.directory = directory
        self.taken: set[str] = set()
        self.set_aside: Collection[str] | None = None
        """Untracked files that were there before the run and are too much to read: a dataset."""
        self._latest: str | None = None
        self._lock = asyncio.Lock()
        for folder in ("objects/info", "refs", "info"):
            (directory / folder).mkdir(parents=True, exist_ok=True)
        (directory / "HEAD").write_text("ref: refs/heads/main\n")
        own, common = git_directories(self.files) or (directory, directory)
        users = GitConfig(self.files, own)
        self._configure(users)
        exclude = common / "info/exclude"
        patterns = users.ignored(), exclude.read_bytes() if exclude.exists() else b""
        (directory / "info/exclude").write_bytes(b"\n".join(patterns))
        if own != directory:
            (directory / "objects/info/alternates").write_text(f"{common / 'objects'}\n")
            borrowed = [own / "index", *own.glob("sharedindex.*"), common / "shallow"]
            for source in filter(Path.exists, borrowed):
                shutil.copy2(source, directory)

    def _configure(self, users: GitConfig) -> None:
        theirs = {key: value for key in _AS_THE_USERS if (value := users.get(key)).isalnum()}
        settings = {"core.repositoryformatversion": "1", **_CONFIG, **theirs}
        lines = ("[{}]\n{} = {}\n".format(*key.split("."), settings[key]) for key in settings)
        (self.directory / "config").write_text("".join(lines))
        algorithm = theirs.get("extensions.objectformat", "sha1")
        self.empty_tree = hashlib.new(algorithm, b"tree 0\0").hexdigest()

    async def git(
        self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> bytes:
        """Run git on the watched files, with our own git directory."""
        where = {"GIT_DIR": str(self.directory), "GIT_WORK_TREE": str(self.files)}
        return await git(*arguments, cwd=self.files, env={**where, **(env or {})}, stdin=stdin)

    async def take(self) -> str:
        """The id of a tree with the files as they are now."""
        async with self._lock:
            changed = await self.unstaged()
            if changed or self._latest is None:
                self._latest = await self.stage(changed)
                self.taken.add(self._latest)
            return self._latest

    async def unstaged(
        self, env: Mapping[str, str] | None = None, among: Iterable[str] = ()
    ) -> list[str]:
        # Not `git add`, which runs `git status` inside nested repositories.
        listing = ["ls-files", "-z", "-t", "-m", "-o", "--exclude-standard", "--"]
        listing += (f":(literal){path}" for path in among)
        entries = split(await self.git(*listing, env=env))
        if any(each[0] != "?" and not os.path.lexists(self.files / each[2:]) for each in entries):
            # It may have been moved onto a file of the same size and time.
            entries = split(await self.git(*listing, env={**(env or {}), **_BY_INODE}))
        if self.set_aside is None:
            self.set_aside = self._too_much([each[2:] for each in entries if each[0] == "?"])
        aside = self.set_aside
        return [each[2:] for each in entries if not (each[0] == "?" and holder(each[2:], aside))]

    def _too_much(self, untracked: list[str]) -> set[str]:
        allowance, refused = Allowance(), set()
        for path in sorted(untracked, key=nearest_first):
            with suppress(OSError):
                if not allowance.admits(1, os.lstat(self.files / path).st_size):
                    refused.add(path)
        return refused

    async def stage(self, paths: list[str], env: Mapping[str, str] | None = None) -> str:
        """Bring the index up to date for these paths, and give its tree."""
        if paths:
            await self._add(paths, env or {})
        try:
            return (await self.git("write-tree", "--missing-ok", env=env)).decode().strip()
        except GitError:
            conflicts = split(await self.git("ls-files", "-z", "--unmerged", env=env))
            if not (unmerged := {each.partition("\t")[2] for each in conflicts} - {*paths}):
                raise
            return await self.stage([*paths, *unmerged], env)

    async def _add(self, paths: list[str], env: Mapping[str, str]) -> None:
        """Through the sandbox, or a snapshot could publish what commands may not read."""
        # Sorted, so that a file goes before the folder that replaces it comes.
        paths, tree = sorted(filter(self._can_be_read, paths)), self.files
        with tempfile.TemporaryDirectory(dir=self.directory) as folder:
            if self._sandbox.isolated:
                paths = await self._sandbox.copy_out(paths, tree := Path(folder))
            # What was in a folder that is now a symlink goes with `--replace`.
            links = tuple(f"{path}/" for path in paths if os.path.islink(tree / path))
            await self.git(
                *("update-index", "--add", "--remove", "--replace", "-z", "--stdin"),
                stdin=joined([path for path in paths if not path.startswith(links)]),
                env={**env, **_BY_INODE, "GIT_WORK_TREE": str(tree)},
            )

    def _can_be_read(self, path: str) -> bool:
        """That a file is gone can be read too. A pipe, or a file without permission, cannot."""
        try:
            mode = os.lstat(file := self.files / path).st_mode
        except OSError as error:
            return not isinstance(error, PermissionError)
        is_readable = stat.S_ISREG(mode) and os.access(file, os.R_OK)
        return is_readable or stat.S_ISLNK(mode) or stat.S_ISDIR(mode)

    async def filtered(self, paths: Iterable[str]) -> set[str]:
        """Those that git keeps in another form, as LFS and git-crypt have it do."""
        if not (asked := joined(list(paths))):
            return set()
        told = split(await self.git("check-attr", "-z", "--stdin", "filter", stdin=asked))
        rows = zip(told[::3], told[2::3], strict=True)
        return {path for path, name in rows if name not in ("unspecified", "unset")}

    async def changed(self, before: str, after: str) -> list[str]:
        """The paths that differ between two trees."""
        return split(await self.git("diff-tree", "-r", "-z", "--name-only", before, after))

    async def diff(self, before: str, after: str) -> str:
        """The differences between two trees, for people to read."""
        return (await self.git("diff-tree", "-p", "-M", before, after)).decode(errors="replace")


def split(listing: bytes) -> list[str]:
    return [name for name in os.fsdecode(listing).split("\0") if name]


def joined(names: list[str]) -> bytes:
    return os.fsencode("".join(f"{name}\0" for name in names))
