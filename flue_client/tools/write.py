"""The `write` tool, which creates or overwrites a file."""

from flue_client.workspace.workspace import Workspace


async def write(workspace: Workspace, path: str, content: str) -> str:
    """Create or overwrite a file, and its folders."""
    await workspace.sandbox.write(path, content.encode())
    return f"Wrote {path}."
