"""`flue replay`: go over a recorded run, executing no step."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from flue_client.cli import options

if TYPE_CHECKING:
    from flue_client.events import Events


@click.command("replay")
@click.argument("run")
@options.repo
@options.as_json
def command(run: str, repo: Path | None, as_json: bool) -> int:
    """Go over a recorded run again, executing no step.

    RUN is an id or an exported record. The first step that differs from it is an error.
    """
    from flue_client.cli.console import Console

    console = Console(as_json=as_json)
    return console.run(_replay(run, repo, console.events))


async def _replay(run: str, repo: Path | None, events: Events) -> None:
    from flue_client.cli.run import find_workflow_or_agent
    from flue_client.core.folders import home
    from flue_client.project.workflow import load_workflow
    from flue_client.runtime.options import RunOptions
    from flue_client.runtime.record import read_record
    from flue_client.runtime.runner import execute, open_project, send_message
    from flue_client.store.logs import FileStore

    chosen = RunOptions(repo=repo, replay=run)
    async with open_project(chosen, events) as root:
        name = read_record(FileStore(home()), run).attempts[0].workflow
        if isinstance(found := find_workflow_or_agent(root, name), Path):
            await execute(load_workflow(found, root), {}, chosen, events)
        else:
            await send_message(found, root, {}, chosen, events)
