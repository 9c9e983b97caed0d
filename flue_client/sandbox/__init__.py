"""Where commands run and files are opened."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from flue_client.events import Events, Note
from flue_client.project.settings import Settings, home
from flue_client.sandbox.base import Sandbox, ShellResult
from flue_client.sandbox.choice import choose_sandbox, sandbox_problem
from flue_client.sandbox.custody import Busy, custody, state_folder

__all__ = [
    "Sandbox",
    "ShellResult",
    "choose_sandbox",
    "mend_checkout",
    "open_sandbox",
    "sandbox_problem",
]


@asynccontextmanager
async def open_sandbox(
    root: Path, settings: Settings, events: Events, *, copy: Path | None = None
) -> AsyncIterator[Sandbox]:
    """The sandbox that `settings.sandbox` names, on the checkout at `root` or on a copy of it."""
    root = root.resolve()
    files = copy.resolve() if copy else root
    async with AsyncExitStack() as stack:
        state = await stack.enter_async_context(custody(files, events))
        if settings.sandbox == "none":
            from flue_client.sandbox.host import open_host

            if copy:
                events.emit(Note(f"With no sandbox, the private copy is at {files}, not {root}."))
            yield await stack.enter_async_context(open_host(files, settings))
        else:
            from flue_client.sandbox.isolated import open_isolated

            opened = open_isolated(root, files, state, settings, events)
            yield await stack.enter_async_context(opened)


async def mend_checkout(root: Path, events: Events) -> None:
    """Put right what a killed run left. Call it before reading .env or .flue/."""
    if any(state_folder(root.resolve()).glob("run-*")):
        with suppress(Busy):
            async with custody(root.resolve(), events):
                pass
    if any(home().glob("copies/*")):
        from flue_client.sandbox.copies import remove_abandoned

        await asyncio.to_thread(remove_abandoned)
