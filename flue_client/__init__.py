"""Automate a repository with plain Python."""

from typing import TYPE_CHECKING

from flue_client.errors import (
    ConfigError,
    FlueError,
    GaveUp,
    GitHubError,
    LimitError,
    MapError,
    ModelError,
    ResultError,
    ShellError,
    StateConflict,
)
from flue_client.lazy import exports

if TYPE_CHECKING:
    from flue_client.agents.definition import agent
    from flue_client.agents.hooks import (
        use_mcp,
        use_model,
        use_persistent_state,
        use_sandbox,
        use_skill,
        use_subagent,
        use_tool,
    )
    from flue_client.agents.session import Session
    from flue_client.client import FlueClient
    from flue_client.github.triggers import on
    from flue_client.run import RunOptions
    from flue_client.runner import connect, run_workflow
    from flue_client.sandbox import ShellResult
    from flue_client.tools.base import ToolError
    from flue_client.tools.mcp import MCPServer
    from flue_client.usage import Usage
else:
    __getattr__ = exports(
        __name__,
        {
            "agents.definition": ["agent"],
            "agents.hooks": [
                "use_mcp",
                "use_model",
                "use_persistent_state",
                "use_sandbox",
                "use_skill",
                "use_subagent",
                "use_tool",
            ],
            "agents.session": ["Session"],
            "client": ["FlueClient"],
            "github.triggers": ["on"],
            "run": ["RunOptions"],
            "runner": ["connect", "run_workflow"],
            "sandbox": ["ShellResult"],
            "tools.base": ["ToolError"],
            "tools.mcp": ["MCPServer"],
            "usage": ["Usage"],
        },
    )

__all__ = [
    "ConfigError",
    "FlueClient",
    "FlueError",
    "GaveUp",
    "GitHubError",
    "LimitError",
    "MCPServer",
    "MapError",
    "ModelError",
    "ResultError",
    "RunOptions",
    "Session",
    "ShellError",
    "ShellResult",
    "StateConflict",
    "ToolError",
    "Usage",
    "agent",
    "connect",
    "on",
    "run_workflow",
    "use_mcp",
    "use_model",
    "use_persistent_state",
    "use_sandbox",
    "use_skill",
    "use_subagent",
    "use_tool",
]
