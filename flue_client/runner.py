"""One run: load the workflow, open what it needs, call it, and close everything again."""

from __future__ import annotations

import os
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flue_client.agent.instructions import as_json_values
from flue_client.client import FlueClient
from flue_client.errors import ConfigError, LimitError
from flue_client.events import Events, RunFinished, RunStarted, Status
from flue_client.imports import project_imports, seal
from flue_client.project import find_root, find_workflow
from flue_client.record.opening import open_record
from flue_client.run import Run, RunOptions
from flue_client.sandbox import mend_checkout
from flue_client.secrets import REDACTED
from flue_client.settings import load_dotenv, load_settings
from flue_client.tracebacks import describe
from flue_client.workflow import Workflow, load_workflow
from flue_client.workspace import Workspace

if TYPE_CHECKING:
    from flue_client.github.event import Event

_NUMBERS = ("issue_number", "pr_number")


async def run_workflow(name: str, options: RunOptions | None = None, /, **arguments: Any) -> Any:
    """Run a workflow of the checkout that the current folder lies in, and return its result."""
    options, events = options or RunOptions(), Events()
    async with open_project(options, events) as root:
        workflow = load_workflow(find_workflow(root, name), root)
        return await execute(workflow, arguments, options, events)


@asynccontextmanager
async def connect(
    options: RunOptions | None = None, *, name: str = "python", proxies: object = None
) -> AsyncIterator[FlueClient]:
    """A client for a plain Python program. The block is one run, recorded under `name`."""
    options, events = options or RunOptions(), Events()
    async with open_project(options, events) as root:
        run = Run(name, root, load_settings(root, flags=options.flags), options, events, proxies)
        async with aclosing(run), open_record(run, {}):
            with _reported(run):
                async with _open_client(run, eager=False) as flue:
                    yield flue


@asynccontextmanager
async def open_project(options: RunOptions, events: Events) -> AsyncIterator[Path]:
    """Gives the checkout's root, with its .env loaded and its own code ready to import."""
    for listener in options.listeners:
        events.listen(listener)
    root = find_root(Path(options.repo) if options.repo else None)
    await mend_checkout(root, events)
    events.secrets.add_environment(load_dotenv(root))
    events.secrets.add_environment(os.environ)
    with project_imports(root):
        yield root


async def execute(
    workflow: Workflow, given: dict[str, Any], options: RunOptions, events: Events
) -> Any:
    settings = workflow.settings(options.flags)
    run = Run(workflow.name, workflow.root, settings, options, events, workflow.proxies)
    for error in workflow.missing_skills(run.skills):
        raise error
    async with aclosing(run), open_record(run, given) as history:
        if history.attempts:
            given = _same_arguments(run, history.attempts[0].arguments, given)
        elif event := _load_event(options):
            from flue_client.github.guard import Skip, admit

            verdict = await admit(event, workflow.triggers, run.connection, workflow=run.name)
            if isinstance(verdict, Skip):
                events.emit(RunFinished("skipped", None, verdict.reason, run.budget.usage, 0))
                return None
            run.event = verdict
            given = _arguments_from(verdict, workflow) | given
        arguments = workflow.validate(given)
        run.arguments = as_json_values(given, "The arguments")
        run.number = _own_number(run)
        if not run.replaying:
            run.settings = run.sandboxed
        with _reported(run) as outcome:
            async with _open_client(run, eager=True) as flue:
                result = await workflow.function(flue, **arguments)
                run.awaits.check(at_end=True)
                outcome.result = as_json_values(result, f"The result of {workflow.name}")
        return result


@dataclass
class Outcome:
    result: Any = None
    """In JSON values."""


@asynccontextmanager
async def _open_client(run: Run, *, eager: bool) -> AsyncIterator[FlueClient]:
    seal(run.root)  # The workflow may have added to the import path.
    async with aclosing(Workspace(run)) as workspace:
        if eager:
            await workspace.ready()
        try:
            with run.awaits.explaining():
                yield FlueClient(run, workspace)
        finally:
            await run.awaits.cancel_stragglers()
    if run.state and not run.replaying:
        await run.state.save()


@contextmanager
def _reported(run: Run) -> Iterator[Outcome]:
    started, outcome = time.monotonic(), Outcome()

    def finish(status: Status, error: str | None) -> None:
        seconds = time.monotonic() - started
        run.events.emit(RunFinished(status, outcome.result, error, run.budget.usage, seconds))

    trigger = None
    if event := run.event:
        admitted = {"command": event.command, "text": event.text}
        trigger = {"name": event.name, "payload": event.payload, "admitted": admitted}
    root = str(run.root)
    run.events.emit(RunStarted(run.id, run.name, run.arguments, root, run.gate.dry_run, trigger))
    try:
        yield outcome
    except BaseException as error:
        finish(status_of(error), describe(error))
        raise
    finish("done", None)


def status_of(error: BaseException) -> Status:
    if isinstance(error, BaseExceptionGroup):
        return status_of(error.exceptions[0])
    if getattr(error, "exit_code", None) == LimitError.exit_code:
        return "limit"
    return "failed" if isinstance(error, Exception | SystemExit) else "interrupted"


def _load_event(options: RunOptions) -> Event | None:
    if not (options.event or os.environ.get("GITHUB_EVENT_PATH")):
        return None
    from flue_client.github.event import Event, load_event

    if isinstance(options.event, Event):
        return options.event
    return load_event(Path(options.event) if options.event else None)


def _same_arguments(run: Run, recorded: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The record's arguments. Secrets are not in it, so those have to be given again."""
    for name, value in run.events.secrets.redact(as_json_values(given, "The arguments")).items():
        if str(recorded.get(name)) != str(value):
            raise ConfigError(f"{run.id} was run with another {name}; leave it out to resume.")
    for name in recorded.keys() - given.keys():
        if REDACTED in str(recorded[name]) and not run.replaying:
            raise ConfigError(f"The argument {name} holds a secret; give it again to resume.")
    return recorded | given


def _arguments_from(event: Event, workflow: Workflow) -> dict[str, Any]:
    offered = {name: getattr(event, name) for name in _NUMBERS} | event.inputs
    known = {name: offered[name] for name in workflow.arguments if name in offered}
    return {
        name: workflow.from_text(name, [value]) if isinstance(value, str) else value
        for name, value in known.items()
        if value not in (None, "")
    }


def _own_number(run: Run) -> int | None:
    given = (str(run.arguments.get(name)) for name in _NUMBERS)
    from_event = run.event.issue_number if run.event else None
    return next((int(text) for text in given if text.isdecimal()), from_event)
