"""`--sandbox none`: commands run on the host, with the allowlisted environment."""

import shutil
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from flue_client.project.settings import Settings
from flue_client.sandbox.base import Sandbox
from flue_client.sandbox.channel import HELPER, python_arguments, start_helper
from flue_client.sandbox.environment import host_environment
from flue_client.sandbox.repository import Repository


@asynccontextmanager
async def open_host(root: Path, settings: Settings) -> AsyncIterator[Sandbox]:
    env = host_environment(settings.env)
    with tempfile.TemporaryDirectory(prefix="flue-", ignore_cleanup_errors=True) as folder:
        scratch, shared = Path(folder, "scratch"), Path(folder, "shared")
        scratch.mkdir()
        shared.mkdir()
        async with start_helper([sys.executable, *python_arguments(HELPER)], env={}) as channel:
            shell = shutil.which("bash") or "sh"
            sandbox = Sandbox(channel, root, root, scratch, shared, env, shell)
            sandbox.repositories = [found] if (found := Repository.at(root)) else []
            yield sandbox
