"""The `read` tool, which shows a page of a file, or an image."""

from collections.abc import AsyncIterator

from flue_client.models.images import SIGNATURE_BYTES, image_block, image_type
from flue_client.sandbox.base import Sandbox
from flue_client.tools.base import Blocks, Content, ToolError
from flue_client.tools.output import PAGE_CHARACTERS
from flue_client.workspace.workspace import Workspace

CHUNK_BYTES = 1024 * 1024


async def read(
    workspace: Workspace, path: str, offset: int = 1, limit: int = 1000, column: int = 1
) -> Content:
    """Read a text file from line offset on, or view an image."""
    sandbox = workspace.sandbox
    start = await sandbox.read_part(path, 0, CHUNK_BYTES)
    if image_type(start[:SIGNATURE_BYTES]):
        return Blocks([image_block(await sandbox.read(path), path)])
    if b"\0" in start[:8000]:
        raise ToolError(f"{path} is not text; look at it with a command such as file or xxd.")
    offset, column = max(offset, 1), max(column, 1)
    page: list[str] = []
    room, number = PAGE_CHARACTERS, 0
    async for line in _lines(sandbox, path, start):
        number += 1
        if number < offset:
            continue
        text = line.decode("utf-8-sig", errors="replace").removesuffix("\r")
        text = text[0 if page else column - 1 :]
        if page and (len(page) >= limit or len(text) > room):
            page.append(f"[lines {offset}-{number - 1}; go on with offset={number}]")
            break
        if len(text) > room:
            return f"{text[:room]}\n[line cut; go on with offset={number}, column={column + room}]"
        page.append(text)
        room -= len(text) + 1
    if number and not page:
        raise ToolError(f"{path} has only {number} lines.")
    return "\n".join(page) if number else "(empty file)"


async def _lines(sandbox: Sandbox, path: str, chunk: bytes) -> AsyncIterator[bytes]:
    """Yield a file's lines, reading in chunks so that a huge one costs little memory."""
    position, unfinished = 0, b""
    while chunk:
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        for line in lines:
            yield line
        if len(unfinished) > 64 * CHUNK_BYTES:
            raise ToolError(f"{path} has a line of over 64 MiB; look at it with a command.")
        position += len(chunk)
        more = len(chunk) == CHUNK_BYTES
        chunk = await sandbox.read_part(path, position, CHUNK_BYTES) if more else b""
    if unfinished:
        yield unfinished
