"""Opening a run's record: a new one, one to go on with, or one to replay."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flue_client.agents.instructions import as_json_values
from flue_client.core.errors import ConfigError
from flue_client.core.keys import digest
from flue_client.core.secrets import REDACTED
from flue_client.engine.history import History
from flue_client.runtime.resumable import find_resumable
from flue_client.store.journal import read_journal
from flue_client.store.logs import Locked, Store
from flue_client.store.runs import find_run, log_of, new_run_id, prune

if TYPE_CHECKING:
    from flue_client.runtime.run import Run


@asynccontextmanager
async def open_record(run: Run, arguments: dict[str, Any]) -> AsyncIterator[dict[str, Any]]:
    """Names the run and journals what happens inside. Gives the arguments to go on with."""
    async with AsyncExitStack() as stack:
        if run.options.replay is not None:
            history = read_record(run.store, run.options.replay)
            run.id = history.attempts[0].run_id
        else:
            run.id = _choose_id(run, arguments)
            log = log_of(run.id)
            try:
                await _lock(stack, run.store, log)
                await prune(run.store)
            except Locked:
                raise Locked(f"{run.id} is running in another process.") from None
            except OSError as error:
                where = error.filename or log
                raise ConfigError(f"{where}: {error.strerror}; set FLUE_HOME.") from None
            earlier = (event for _, event in read_journal(run.store.read(log), run.id))
            history = History(earlier, [entry.run for entry in run.settings.setup])
            stack.enter_context(run.events.listening(run.journal))
        run.take_up(history)
        stack.push_async_callback(run.aclose)
        attempts = history.attempts
        yield _same_arguments(run, attempts[0].arguments, arguments) if attempts else arguments


async def _lock(stack: AsyncExitStack, store: Store, log: str) -> None:
    try:
        await stack.enter_async_context(store.lock(log, wait=False))
    except Locked:
        await asyncio.sleep(0.5)  # A child that a killed run was starting holds it for a moment.
        await stack.enter_async_context(store.lock(log, wait=False))


def read_record(store: Store, name: str | Path) -> History:
    """`name` is a run, or a file from `flue show --export`."""
    if isinstance(name, Path) or not re.fullmatch(r"[\w-]+", name):
        try:
            lines = Path(name).read_bytes().splitlines()
        except OSError as error:
            raise ConfigError(f"The record {name} cannot be read: {error.strerror}.") from None
    else:
        lines = list(store.read(log_of(find_run(store, name))))
    history = History(event for _, event in read_journal(filter(bytes.strip, lines), str(name)))
    if not history.attempts:
        raise ConfigError(f"{name} holds no run.")
    return history


def _same_arguments(run: Run, recorded: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The record's arguments. Secrets are not in it, so those have to be given again."""
    for name, value in run.events.secrets.redact(as_json_values(given, "The arguments")).items():
        if str(recorded.get(name)) != str(value):
            raise ConfigError(f"{run.id} was run with another {name}; leave it out to resume.")
    for name in recorded.keys() - given.keys():
        if REDACTED in str(recorded[name]) and not run.replaying:
            raise ConfigError(f"The argument {name} holds a secret; give it again to resume.")
    return recorded | given


def _choose_id(run: Run, arguments: dict[str, Any]) -> str:
    if wanted := run.options.resume:
        name = None if wanted is True else wanted
        return find_resumable(run.store, name, root=run.root, workflow=run.name)
    if run.options.run_id:
        return run.options.run_id
    if job := os.environ.get("GITHUB_RUN_ID"):
        # "Re-run failed jobs" keeps the id, and so finds the record.
        call = digest(str(arguments), run.options.dry_run)[:6]
        name = re.sub(r"[^A-Za-z0-9_-]", "-", f"{job}-{run.name[:100]}-{call}")
        again = os.environ.get("GITHUB_RUN_ATTEMPT", "1") != "1"
        if again or not any(run.store.read(log_of(name))):
            return name
    return new_run_id()
