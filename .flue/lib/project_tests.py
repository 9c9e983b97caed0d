"""How workflows run this project's tests."""

from flue_client import FlueClient

TEST_COMMAND = "~/.flue-venv/bin/python -m pytest -q"


async def failure_of(flue: FlueClient, command: str = TEST_COMMAND) -> str | None:
    """The end of the command's output if it fails, and `None` if it passes."""
    done = await flue.shell(command)
    if done.ok:
        return None
    ending = "timed out" if done.timed_out else f"exited with {done.exit_code}"
    return f"{done.stdout[-4000:]}\n{done.stderr[-2000:]}\n`{command}` {ending}.".strip()
