"""The one interface through which every command runs and every file is opened."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from flue_client.core.errors import ShellError
from flue_client.sandbox.channel import Channel
from flue_client.sandbox.repository import Refs, Repository
from flue_client.sandbox.trees import FileId, copy_named

MAX_OUTPUT_BYTES = 64 * 1024 * 1024
_FIRST_PORT = 61_001  # Above those that Linux hands out.


@dataclass(frozen=True)
class ShellResult:
    stdout: str
    stderr: str
    exit_code: int
    timed_out: bool = False
    left_running: bool = False
    """Whether a process that it started, such as `server &`, outlived it."""

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and not self.timed_out


@dataclass
class Sandbox:
    """An open sandbox of any kind. Relative paths start at `root`."""

    channel: Channel
    root: Path
    """The checkout, as commands see it."""
    files: Path
    """Where the host finds those files: `root`, unless this is a private copy."""
    scratch: Path
    """A folder outside the checkout that commands can write to. It goes with the sandbox."""
    shared: Path
    """A host folder for sockets and settings, which commands see read-only at the same path."""
    env: dict[str, str]
    """The whole environment of every command."""
    shell: str = "bash"
    isolated: bool = False
    repositories: list[Repository] = field(default_factory=list)
    stand_ins: dict[str, Path] = field(default_factory=dict)
    """Paths of the checkout, such as `.flue`, at which commands see another folder of the host."""
    unseen: set[FileId] = field(default_factory=set)
    """What lies under `files` but is hidden from commands, such as `.env`."""
    checking_out: Callable[[str], AbstractContextManager[object]] = nullcontext
    """To be entered while git moves the checkout to a commit that came from GitHub."""
    _ports: Iterator[int] = field(default_factory=lambda: count(_FIRST_PORT), init=False)

    @property
    def repository(self) -> Repository | None:
        """The checkout's own, unless it is a plain folder."""
        return next((each for each in self.repositories if each.path == "."), None)

    @property
    def git_dir(self) -> Path | None:
        """Where the host finds the git directory that commands use. Never run git in it."""
        return self.repository.used if self.repository else None

    async def export_commits(self, bundle: Path) -> Refs:
        """Bundle the commits made since the sandbox opened, and give the refs in the bundle.

        With no new commit, no file is written. Protected paths are not checked.
        """
        from flue_client.sandbox.commits import write_bundle

        return await write_bundle(self.repository, bundle) if self.repository else {}

    async def copy_out(self, paths: list[str], folder: Path) -> list[str]:
        """Copy files for the host to read, and give the paths back without those of secrets.

        Reading `files` directly is not safe, as commands can swap a folder for a symlink.
        """
        return await asyncio.to_thread(copy_named, self.files, paths, folder, self.unseen)

    async def run(
        self,
        command: str | Sequence[str],
        *,
        timeout: float,
        stdin: str | bytes | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | Path | None = None,
        merge_output: bool = False,
    ) -> ShellResult:
        """A string goes to the shell; a list is run as it is."""
        try:
            answer, parts = await self.channel.ask(
                "run",
                stdin.encode(errors="replace") if isinstance(stdin, str) else stdin or b"",
                argv=[self.shell, "-c", command] if isinstance(command, str) else list(command),
                cwd=str(self.root / (cwd or "")),
                env={**self.env, **(env or {})},
                timeout=timeout,
                limit=MAX_OUTPUT_BYTES,
                merge=merge_output,
            )
        except OSError as error:
            raise ShellError(f"The command could not be started: {error.strerror}.") from None
        stdout, stderr = (part.decode(errors="replace") for part in parts)
        timed_out = answer["stopped"] == "timeout"
        result = ShellResult(stdout, stderr, answer["exit_code"], timed_out, answer["left_running"])
        if answer["stopped"] == "overflow":
            raise ShellError(
                "The command was stopped after 64 MiB of output; send its output to a file.", result
            )
        return result

    async def read_part(self, path: str | Path, offset: int, size: int) -> bytes:
        """Up to `size` bytes of a regular file. Raises `OSError`."""
        try:
            where = str(self.root / path)
            _, (data,) = await self.channel.ask("read", path=where, offset=offset, size=size)
        except OSError as error:
            error.filename = str(path)
            raise
        return data

    async def read(self, path: str | Path) -> bytes:
        data = await self.read_part(path, 0, MAX_OUTPUT_BYTES + 1)
        if len(data) > MAX_OUTPUT_BYTES:
            raise ShellError(f"{path} is larger than the limit of 64 MiB.")
        return data

    async def write(self, path: str | Path, data: bytes) -> None:
        """Create or overwrite a file, and its folders. Raises `OSError`."""
        try:
            await self.channel.ask("write", data, path=str(self.root / path))
        except OSError as error:
            error.filename = str(path)
            raise

    async def forward(self, socket: Path) -> int:
        """Open a port on the sandbox's loopback that leads to a unix socket in `shared`."""
        if not self.isolated:
            answer, _ = await self.channel.ask("forward", path=str(socket), port=0)
            return int(answer["port"])
        # Every port is free in a network of its own, so there is no answer to wait for.
        self.channel.tell("forward", path=str(socket), port=(port := next(self._ports)))
        return port
