"""Git on the host, for repositories that flue owns."""

import asyncio
import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from flue_client.core.errors import FlueError


class GitError(FlueError):
    """A git command failed."""


async def git(
    *arguments: str, cwd: Path, env: Mapping[str, str] | None = None, stdin: bytes | IO[bytes] = b""
) -> bytes:
    """Run git without the user's configuration, hooks or prompts, and return its output.

    A repository's own configuration can still name programs, so commands that look at files
    belong in a git directory of our own: see `Snapshots`.
    """
    process = await asyncio.create_subprocess_exec(
        *("git", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", *arguments),
        cwd=cwd,
        env={
            **{name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_TERMINAL_PROMPT": "0",
            "LC_ALL": "C",
            **(env or {}),
        },
        stdin=asyncio.subprocess.PIPE if isinstance(stdin, bytes) else stdin,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        output, complaint = await process.communicate(stdin if isinstance(stdin, bytes) else None)
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
        raise
    if process.returncode:
        reason = " ".join(complaint.decode(errors="replace").split())
        raise GitError(f"git {arguments[0]} failed: {reason}")
    return output


def git_directories(root: Path) -> tuple[Path, Path] | None:
    """The checkout's own git directory and the one with its objects, if it is a repository."""
    own = root / ".git"
    if own.is_file():
        own = (root / own.read_text().removeprefix("gitdir:").strip()).resolve()
    if not (own / "HEAD").exists():
        return None
    pointer = own / "commondir"
    return own, (own / pointer.read_text().strip()).resolve() if pointer.exists() else own
