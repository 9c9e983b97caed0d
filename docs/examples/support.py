"""An agent whose instructions flip with its state. Copy this file to .flue/agents/."""

from flue_client import agent, use_model, use_persistent_state, use_tool


@agent
def support(id: str, product: str = "our product") -> str:
    """Works on one ticket until it is solved."""
    use_model("anthropic/claude-haiku-5-5")
    solved, set_solved = use_persistent_state("solved", False)

    def mark(is_solved: bool) -> str:
        """Say whether the customer's problem is solved."""
        set_solved(is_solved)
        return "Marked."

    use_tool(mark)
    if solved:
        return "The ticket is solved. Say goodbye, or mark it unsolved if the problem is back."
    return f"Help with ticket {id}, about {product}. Mark it solved once the customer says so."
