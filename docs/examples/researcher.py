"""A research assistant with search, a calculator and memory. Copy this file to .flue/agents/."""

from operator import add, mul, sub, truediv
from typing import Literal

from flue_client import ToolError, agent, use_model, use_persistent_state, use_tool


def calculate(
    operation: Literal["add", "subtract", "multiply", "divide"], a: float, b: float
) -> float:
    """Do one step of arithmetic."""
    if operation == "divide" and b == 0:
        raise ToolError("Nothing can be divided by zero.")
    function = {"add": add, "subtract": sub, "multiply": mul, "divide": truediv}[operation]
    return float(function(a, b))


def use_memory() -> list[str]:
    """A hook of our own: notes that outlast even a summary of the conversation."""
    nothing: list[str] = []
    notes, set_notes = use_persistent_state("notes", nothing)

    def remember(fact: str) -> str:
        """Keep a finding, with its source, for later."""
        set_notes(lambda latest: [*latest, fact])
        return "Remembered."

    use_tool(remember)
    return notes


@agent
def researcher(topic: str = "whatever you are asked") -> str:
    """Searches the web, does sums, and remembers what it finds."""
    use_model("anthropic/claude-sonnet-5-6")
    use_tool("web_search", calculate)
    notes = "\n".join(f"- {note}" for note in use_memory())
    return (
        f"Research {topic}. Search for facts, use calculate for arithmetic, and remember what "
        f"you will need again. Name your sources.\n\nYour notes:\n{notes or 'None yet.'}"
    )
