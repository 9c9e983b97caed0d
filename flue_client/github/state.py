"""One JSON document for each workflow, kept in the ref `refs/flue/state/<workflow>`.

`save_state` raises `RefMoved` if another run saved since `load_state`: load again, merge, and
save again. The caller holds it back in a dry run. Anyone who can read the repository can read it.
"""

import json
import re
import tempfile
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flue_client.core.errors import GitHubError
from flue_client.git.host import GitError
from flue_client.git.repository import scratch_repository
from flue_client.github_api.connection import Connection
from flue_client.github_api.remote import Remote

_FILE = "state.json"


@dataclass(frozen=True)
class StoredState:
    """A workflow's state as GitHub has it, with the version that a save must replace."""

    values: dict[str, Any]
    version: str | None
    """`None` until the first save."""


async def load_state(connection: Connection, workflow: str) -> StoredState:
    ref = _ref(workflow)
    async with _scratch(connection) as remote:
        if not await remote.tips(ref):
            return StoredState({}, None)
        (version,) = await remote.fetch(ref, depth=1)
        try:
            values = json.loads(await remote.line("cat-file", "blob", f"{version}:{_FILE}"))
        except (GitError, ValueError):
            values = None
    if not isinstance(values, dict):
        raise GitHubError(f"{ref} holds no state; delete it with: git push origin :{ref}")
    return StoredState(values, version)


async def save_state(
    connection: Connection, workflow: str, values: dict[str, Any], *, version: str | None
) -> str:
    """Replace the given version, and return the new one."""
    async with _scratch(connection) as remote:
        document = json.dumps(values, indent=1).encode()
        blob = await remote.line("hash-object", "-w", "--stdin", stdin=document)
        tree = await remote.line("mktree", stdin=f"100644 blob {blob}\t{_FILE}\n".encode())
        # Two runs that both count from 5 to 6 must not make the same commit, or both would win.
        commit = await remote.commit(tree, message=f"Save the state\n\n{uuid.uuid4()}\n")
        await remote.move(_ref(workflow), commit, expected=version)
    return commit


def _ref(workflow: str) -> str:
    name = re.sub(r"[^\w-]", lambda other: f"%{ord(other[0]):02x}", workflow)
    return f"refs/flue/state/{name}"


@asynccontextmanager
async def _scratch(connection: Connection) -> AsyncIterator[Remote]:
    with tempfile.TemporaryDirectory(prefix="flue-state-") as folder:
        yield Remote(connection, scratch_repository(Path(folder)))
