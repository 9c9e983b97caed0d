"""The Claude Agent SDK, as it comes or with all that can be switched off."""

import asyncio
import sys

from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, query

SET_UPS = {
    "default": {},
    "lean": {
        "tools": ["Bash"],
        "system_prompt": "Work on the repository.",
        "setting_sources": [],
        "strict_mcp_config": True,
        "extra_args": dict.fromkeys(["bare", "no-session-persistence", "disable-slash-commands"]),
    },
}


async def main(set_up: str, task: str) -> None:
    options = ClaudeAgentOptions(model="claude-sonnet-5", allowed_tools=["Bash"], **SET_UPS[set_up])
    async for message in query(prompt=task, options=options):
        if isinstance(message, ResultMessage):
            print(message.result)


asyncio.run(main(*sys.argv[1:]))
