"""The `edit` tool, which replaces one piece of a file."""

import re

from flue_client.tools.base import ToolError
from flue_client.workspace.workspace import Workspace


async def edit(workspace: Workspace, path: str, old: str, new: str) -> str:
    """Replace old, which must occur exactly once in the file, with new."""
    if not old:
        raise ToolError("old is empty; use write to create a file.")
    if old == new:
        raise ToolError("old and new are the same, so nothing would change.")
    # Bytes in and out, so that the rest of the file stays as it is, whatever its encoding.
    content = await workspace.sandbox.read(path)
    pattern = rb"\r?\n".join(map(re.escape, _lines(old)))
    # A lookahead finds overlapping matches too; none may begin in the middle of a CRLF.
    matches = re.finditer(rb"(?!(?<=\r)\n)(?=(%b))" % pattern, content)
    spans = [match.span(1) for match in matches]
    if not spans:
        raise ToolError(f"old is not in {path}; read the file and copy the text exactly.")
    if len(spans) > 1:
        raise ToolError(f"old occurs {len(spans)} times in {path}; include more lines around it.")
    start, end = spans[0]
    replacement = _line_ending_at(content, start).join(_lines(new))
    await workspace.sandbox.write(path, content[:start] + replacement + content[end:])
    return f"Edited {path}."


def _lines(text: str) -> list[bytes]:
    return text.encode().replace(b"\r\n", b"\n").split(b"\n")


def _line_ending_at(content: bytes, position: int) -> bytes:
    newline = content.find(b"\n", position)
    if newline < 0:
        newline = content.rfind(b"\n")
    return b"\r\n" if content[: newline + 1].endswith(b"\r\n") else b"\n"
