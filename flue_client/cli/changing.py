"""What `flue apply` and `flue undo` share."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

import click

from flue_client.core.terminal import plain
from flue_client.events import Event, Events, Note, Refused
from flue_client.runtime.options import RunOptions
from flue_client.runtime.runner import open_project


def change_checkout(
    change: Callable[[Path, str | None, Events], Awaitable[None]],
    run: str | None,
    repo: Path | None,
) -> int:
    """Make the change, and print what it did."""

    async def work() -> None:
        async with open_project(
            RunOptions(repo=repo, listeners=[_show]), events := Events()
        ) as root:
            await change(root, run, events)

    asyncio.run(work())
    return 0


def _show(event: Event) -> None:
    match event:
        case Note():
            click.secho(plain(event.text), fg="yellow" if event.warning else None)
        case Refused():
            click.secho(plain(f"Refused: {event.request}\n    {event.remedy}"), fg="yellow")
