"""One run: load the workflow, open what it needs, call it, and close everything again."""

from __future__ import annotations

import os
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flue_client.agents.instructions import as_json_values
from flue_client.core.errors import LimitError
from flue_client.engine.recorded_errors import cause_of
from flue_client.events import Events, RunFinished, RunStarted, Status
from flue_client.project.imports import project_imports, seal
from flue_client.project.layout import find_root, find_workflow
from flue_client.project.settings import load_dotenv, load_settings
from flue_client.project.tracebacks import describe
from flue_client.project.workflow import Workflow, load_workflow
from flue_client.runtime.applying import finish_interrupted
from flue_client.runtime.client import FlueClient
from flue_client.runtime.opening import open_record
from flue_client.runtime.run import NUMBER_ARGUMENTS, Run, RunOptions
from flue_client.runtime.workspaces import workspace_context
from flue_client.workspace import host_files
from flue_client.workspace.opening import WorkspaceContext
from flue_client.workspace.workspace import Workspace

if TYPE_CHECKING:
    from flue_client.github.event import GitHubEvent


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
        async with open_record(run, {}), attempt(run) as flue:
            yield flue


@asynccontextmanager
async def open_project(options: RunOptions, events: Events) -> AsyncIterator[Path]:
    """Gives the checkout's root, with its .env loaded and its own code ready to import."""
    for listener in options.listeners:
        events.listen(listener)
    root = find_root(Path(options.repo) if options.repo else None)
    await finish_interrupted(root, events)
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
    async with open_record(run, given) as given:
        if not run.resume.attempt and (event := _load_event(options)):
            from flue_client.github.admission import Skip, admit

            verdict = await admit(event, workflow.triggers, run.connection, workflow=run.name)
            if isinstance(verdict, Skip):
                events.emit(RunFinished("skipped", None, verdict.reason, run.budget.usage, 0))
                return None
            run.event = verdict
            given = _arguments_from(verdict, workflow) | given
        if run.gate.dry_run and "dry_run" in workflow.arguments:
            given = given | {"dry_run": True}
        arguments = workflow.validate(given)
        run.arguments = as_json_values(given, "The arguments")
        if not run.replaying:
            run.settings = run.sandboxed
        takes_number = not workflow.arguments.keys().isdisjoint(NUMBER_ARGUMENTS)
        is_triggered = bool(workflow.triggers or run.event or takes_number)
        async with attempt(run, sandbox_first=True, is_triggered=is_triggered) as flue:
            result = await workflow.call(flue, arguments)
            run.awaits.check(at_end=True)
            run.result = as_json_values(result, f"The result of {workflow.name}", nan="null")
        return result


@asynccontextmanager
async def attempt(
    run: Run, *, sandbox_first: bool = False, is_triggered: bool = False
) -> AsyncIterator[FlueClient]:
    """Gives the client of a run whose record is open, and reports how the block ends."""
    seal(run.root)  # The workflow may have added to the import path.
    context = workspace_context(run, "commit" if is_triggered else "checkout")
    with _reported(run, context):
        async with aclosing(Workspace(context)) as workspace:
            if sandbox_first:
                await workspace.ready()
            try:
                with (
                    run.awaits.explaining(),
                    host_files.watching(run.root, workspace.on_host_access),
                ):
                    yield FlueClient(run, workspace)
            finally:
                await run.awaits.cancel_stragglers()
                if run.options.applies_all:
                    await workspace.apply()
            if run.state and not run.replaying:
                await run.state.save()
            await workspace.apply()


@contextmanager
def _reported(run: Run, workspace: WorkspaceContext) -> Iterator[None]:
    started = time.monotonic()

    def finish(status: Status, error: str | None, cause: str | None = None) -> None:
        seconds = time.monotonic() - started
        run.events.emit(RunFinished(status, run.result, error, run.budget.usage, seconds, cause))

    trigger = None
    if event := run.event:
        admitted = {"command": event.command, "text": event.text}
        trigger = {"name": event.name, "payload": event.payload, "admitted": admitted}
    about = run.id, run.name, run.arguments, str(run.root), run.gate.dry_run, trigger
    run.events.emit(RunStarted(*about, workspace.kind, workspace.commit))
    try:
        yield
    except BaseException as error:
        finish(_status_of(error), describe(error), cause_of(error))
        raise
    finish("done", None)


def _status_of(error: BaseException) -> Status:
    if isinstance(error, BaseExceptionGroup):
        return _status_of(error.exceptions[0])
    if getattr(error, "exit_code", None) == LimitError.exit_code:
        return "limit"
    return "failed" if isinstance(error, Exception | SystemExit) else "interrupted"


def _load_event(options: RunOptions) -> GitHubEvent | None:
    if not (options.event or os.environ.get("GITHUB_EVENT_PATH")):
        return None
    from flue_client.github.event import GitHubEvent, load_event

    if isinstance(options.event, GitHubEvent):
        return options.event
    return load_event(Path(options.event) if options.event else None)


def _arguments_from(event: GitHubEvent, workflow: Workflow) -> dict[str, Any]:
    offered = {name: getattr(event, name) for name in NUMBER_ARGUMENTS} | event.inputs
    known = {name: offered[name] for name in workflow.arguments if name in offered}
    return {
        name: workflow.from_text(name, [value]) if isinstance(value, str) else value
        for name, value in known.items()
        if value not in (None, "")
    }
