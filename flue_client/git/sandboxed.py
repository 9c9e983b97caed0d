"""Git inside a sandbox, in a directory that commands can write to. Its answers are not trusted."""

import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from flue_client.git.host import GitError

Execute = Callable[[Sequence[str], bytes], Awaitable[tuple[int, bytes, bytes]]]
"""Runs a command with this input, and gives its exit code, its output and its errors."""

_GIT = ("git", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")


@dataclass(frozen=True)
class SandboxGit:
    """Runs git in one repository of a workspace."""

    execute: Execute
    work_tree: Path

    async def run(self, *arguments: str, stdin: str | bytes = b"", redirect: str = "") -> bytes:
        """`redirect` is the shell's, such as `< file`, for more data than a message holds."""
        command = [*_GIT, "-C", str(self.work_tree), *arguments]
        if redirect:
            command = ["sh", "-c", f'exec "$@" {redirect}', "sh", *command]
        code, output, complaint = await self.execute(command, os.fsencode(stdin))
        if code:
            raise GitError(arguments[0], complaint)
        return output

    async def text(self, *arguments: str, stdin: str | bytes = b"") -> str:
        return os.fsdecode(await self.run(*arguments, stdin=stdin)).rstrip()
