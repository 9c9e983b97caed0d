"""An agent with a tool of its own. Copy this file to .flue/agents/."""

import sys
from typing import Literal

from flue_client import agent, use_model, use_tool


def log(message: str, level: Literal["info", "warning", "error"] = "info") -> str:
    """Write one line to the operator's log."""
    print(f"[{level}] {message}", file=sys.stderr)
    return "Logged."


@agent
def logger() -> str:
    """Logs the incidents that it is told about."""
    use_model("anthropic/claude-haiku-5-5")
    use_tool(log)
    return "Log each incident that you are told about, at a fitting level. Then confirm briefly."
