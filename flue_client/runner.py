"""One run: load the workflow, open what it needs, call it, and close everything again."""

from __future__ import annotations

import os
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flue_client.agent.instructions import as_json_values
from flue_client.client import FlueClient
from flue_client.errors import LimitError
from flue_client.events import Events, RunFinished, RunStarted, Status
from flue_client.imports import project_imports, seal
from flue_client.project import find_root, find_workflow
from flue_client.proxies import check_proxies
from flue_client.record.journal import Journal
from flue_client.run import Run, RunOptions
from flue_client.sandbox import choose_sandbox, mend_checkout
from flue_client.settings import load_dotenv, load_settings
from flue_client.tracebacks import describe
from flue_client.workflow import Workflow, load_workflow
from flue_client.workspace import open_workspace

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
        async with aclosing(run), recorded(run), open_client(run) as flue:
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
    async with aclosing(run):
        if event := _load_event(options):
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
        async with recorded(run) as outcome, open_client(run) as flue:
            result = await workflow.function(flue, **arguments)
            run.awaits.check(at_end=True)
            outcome.result = as_json_values(result, f"The result of {workflow.name}")
        return result


@dataclass
class Outcome:
    result: Any = None
    """In JSON values."""


@asynccontextmanager
async def recorded(run: Run) -> AsyncIterator[Outcome]:
    """Checks what can be checked for free, then keeps the journal from start to finish."""
    check_proxies(run.proxies, run.settings.network)
    run.settings = choose_sandbox(run.root, run.settings, ask=run.options.ask)
    run.id = run.options.run_id or f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(run.store.lock(f"runs/{run.id}", wait=False))
        stack.enter_context(run.events.listening(run.budget))
        stack.enter_context(run.events.listening(Journal(run.store, f"runs/{run.id}")))
        yield stack.enter_context(_reported(run))


@asynccontextmanager
async def open_client(run: Run) -> AsyncIterator[FlueClient]:
    seal(run.root)  # The workflow may have added to the import path.
    async with open_workspace(run) as workspace:
        with run.awaits.explaining():
            yield FlueClient(run, workspace)


@contextmanager
def _reported(run: Run) -> Iterator[Outcome]:
    started, outcome = time.monotonic(), Outcome()

    def finish(status: Status, error: str | None) -> None:
        seconds = time.monotonic() - started
        run.events.emit(RunFinished(status, outcome.result, error, run.budget.usage, seconds))

    trigger = {"name": run.event.name, "payload": run.event.payload} if run.event else None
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
