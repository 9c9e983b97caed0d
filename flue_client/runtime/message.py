"""A run that sends one message to an agent."""

from pathlib import Path
from typing import Any

from flue_client.agents.definition import Agent
from flue_client.core.errors import ConfigError
from flue_client.events import Events
from flue_client.project.settings import load_settings
from flue_client.runtime.opening import open_record
from flue_client.runtime.run import Run, RunOptions
from flue_client.runtime.runner import attempt


async def send_message(
    agent: Agent, root: Path, given: dict[str, Any], options: RunOptions, events: Events
) -> None:
    """`given` has the `message`, `id` and `data`. A resumed run has them from its record."""
    run = Run(agent.name, root, load_settings(root, flags=options.flags), options, events)
    async with open_record(run, given) as given:
        if not given.get("message", "").strip():
            raise ConfigError(f'{agent.name} is an agent, so give it a message with -m "...".')
        run.arguments = given
        async with attempt(run) as flue:
            session = flue.session(given.get("id"), agent=agent, data=given.get("data"))
            run.result = await session.prompt(given["message"], model=options.model)
