"""flue-client with its defaults: the sandbox, the record and the built-in tools."""

from flue_client import FlueClient


async def run(flue: FlueClient, task: str) -> str:
    return await flue.prompt(task, model="claude-sonnet-5", max_turns=1000)
