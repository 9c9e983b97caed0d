"""Tools that the model's provider runs, so that they need no way out of the sandbox."""

from typing import Any

from flue_client.core.messages import ToolDefinition
from flue_client.tools.base import Tool, ToolError

# The first versions: every model takes them, and they bring no code execution with them.
_DEFINITIONS: list[ToolDefinition] = [
    {"name": "web_search", "type": "web_search_20250305", "max_uses": 10},
    {
        "name": "web_fetch",
        "type": "web_fetch_20250910",
        "max_uses": 10,
        "max_content_tokens": 30_000,
    },
]


async def _not_here(arguments: dict[str, Any]) -> str:
    raise ToolError("Only the model's provider can run this tool.")


WEB_TOOLS = {each["name"]: Tool(each, _not_here, read_only=True) for each in _DEFINITIONS}
