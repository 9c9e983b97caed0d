"""The state of a checkout's files as git trees, kept in a git directory of our own.

Nothing here reads the checkout's git configuration or touches the user's index, refs or stash.
"""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from flue_client.git import git, git_directories
from flue_client.sandbox import Sandbox

# A private copy has new inodes and change times; comparing them would mean reading every file.
_CONFIG = "[core]\n\tcheckStat = minimal\n\ttrustctime = false\n\tquotePath = false\n"


class Snapshots:
    """Of every file that git does not ignore."""

    def __init__(self, sandbox: Sandbox, directory: Path) -> None:
        self._sandbox = sandbox
        self.files = sandbox.files
        self.directory = directory
        self._latest: str | None = None
        self.taken: set[str] = set()
        self._lock = asyncio.Lock()
        for folder in ("objects/info", "refs", "info"):
            (directory / folder).mkdir(parents=True, exist_ok=True)
        (directory / "HEAD").write_text("ref: refs/heads/main\n")
        (directory / "config").write_text(_CONFIG)
        if found := git_directories(self.files):
            own, common = found
            (directory / "objects/info/alternates").write_text(f"{common / 'objects'}\n")
            borrowed = [own / "index", *own.glob("sharedindex.*"), common / "shallow"]
            for source in filter(Path.exists, borrowed):
                shutil.copy2(source, directory)
            if (common / "info/exclude").exists():
                shutil.copy2(common / "info/exclude", directory / "info")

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

    async def unstaged(self, env: Mapping[str, str] | None = None) -> list[str]:
        # Not `git add`, which runs `git status` inside nested repositories.
        return split(await self.git("ls-files", "-z", "-m", "-o", "--exclude-standard", env=env))

    async def stage(self, paths: list[str], env: Mapping[str, str] | None = None) -> str:
        """Bring the index up to date for these paths, and give its tree."""
        if paths:
            await self._add(paths, env or {})
        return (await self.git("write-tree", "--missing-ok", env=env)).decode().strip()

    async def _add(self, paths: list[str], env: Mapping[str, str]) -> None:
        """Through the sandbox, or a snapshot could publish what commands may not read."""
        # Sorted, so that a file goes before the folder that replaces it comes.
        paths, tree = sorted(paths), self.files
        with tempfile.TemporaryDirectory(dir=self.directory) as folder:
            if self._sandbox.isolated:
                paths = await self._sandbox.copy_out(paths, tree := Path(folder))
            # What was in a folder that is now a symlink goes with `--replace`.
            links = tuple(f"{path}/" for path in paths if os.path.islink(tree / path))
            await self.git(
                *("update-index", "--add", "--remove", "--replace", "-z", "--stdin"),
                stdin=joined([path for path in paths if not path.startswith(links)]),
                env={**env, "GIT_WORK_TREE": str(tree)},
            )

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
