"""pydantic-ai with prompt caching on, and one tool."""

import subprocess
import sys

from pydantic_ai import Agent, UsageLimits

agent = Agent(
    "anthropic:claude-sonnet-5",
    instructions="Work on the repository.",
    model_settings={"cache": True},
)


@agent.tool_plain
def bash(command: str) -> str:
    """Run a shell command."""
    done = subprocess.run(["bash", "-c", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return f"{done.stdout.decode(errors='replace')}[exit code {done.returncode}]"


print(agent.run_sync(sys.argv[1], usage_limits=UsageLimits(request_limit=None)).output)
