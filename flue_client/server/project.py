"""The workflows and agents that a server serves, loaded and checked before it takes a request."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flue_client.agents.definition import Agent, load_agents
from flue_client.core.errors import ConfigError
from flue_client.core.secrets import Secrets
from flue_client.events import Events
from flue_client.git.repository import LocalRepository
from flue_client.github_api.connection import Connection
from flue_client.github_api.repository import find_repository, find_token
from flue_client.project.imports import project_imports
from flue_client.project.protected import CODE_FOLDERS
from flue_client.project.settings import load_settings
from flue_client.project.workflow import Workflow, load_workflows
from flue_client.sandbox.choice import sandbox_problem
from flue_client.server.credentials import APP_ID, app_token
from flue_client.server.jobs import WorkerSettings, log
from flue_client.server.source import CheckoutSource
from flue_client.server.sql import SqlStore, open_store


@dataclass(frozen=True)
class ServedProject:
    """The served repository, with its workflows and agents."""

    settings: WorkerSettings
    repository: str | None
    """Its `owner/name` on GitHub."""
    workflows: dict[str, Workflow]
    agents: dict[str, Agent]

    @property
    def schedules(self) -> Iterator[tuple[str, str]]:
        for name, workflow in self.workflows.items():
            yield from ((name, trigger.cron) for trigger in workflow.triggers if trigger.cron)


async def load_project(
    root: Path, database: str, flags: dict[str, Any], *, local: bool
) -> ServedProject:
    """Read the project from a fresh checkout, since that is what a run will find."""
    repository = find_repository(root)
    token = app_token(repository, root) if repository else None
    name, branch = repository.full_name if repository else None, None
    with (
        closing(open_store(database)) as store,
        closing(Connection(root, Events(), token=token)) as connection,
    ):
        await _prepare(store)
        if repository and not local:
            if not (token or find_token()):
                raise ConfigError(
                    f"Runs start from {name} on GitHub, and there is no token; set GITHUB_TOKEN "
                    f"or {APP_ID}, or serve this checkout with --local."
                )
            about = await connection.get("")
            name, branch = about["full_name"], about["default_branch"]
            _claim_database(store, str(about["id"]))
        elif not LocalRepository.at(root):
            raise ConfigError(f"Each run gets a clone, and {root} is not a git repository.")
        settings = WorkerSettings(CheckoutSource(root, branch), database, flags)
        async with settings.source.checkout(connection) as fresh:
            origin = f"the branch {branch} of {name}" if branch else str(root)
            log.info("Runs start from %s.", origin)
            if _project_files(root) not in ({}, _project_files(fresh)):
                log.warning("Its .flue/ or .agents/ differs from the one here; see --local.")
            project = ServedProject(settings, name, *_load(fresh))
            if not (project.workflows or project.agents):
                remedy = "push one, or use --local" if branch else "try `flue init`"
                raise ConfigError(f"There is no workflow or agent in {origin}; {remedy}.")
            await asyncio.to_thread(_check_sandboxes, project, fresh)
    return project


async def _prepare(store: SqlStore) -> None:
    try:
        await store.create_tables()
    except OSError as error:
        raise ConfigError(f"The database cannot be used: {error}") from None


def _claim_database(store: SqlStore, repository_id: str) -> None:
    """Refuse a database that serves another repository, whose workers would take our runs."""
    store.put_blob("server", "repository", repository_id.encode())
    if store.blob("server", "repository") != repository_id.encode():
        raise ConfigError("The database serves another repository; give each its own.")


def _load(root: Path) -> tuple[dict[str, Workflow], dict[str, Agent]]:
    with project_imports(root):
        workflows, agents = load_workflows(root), load_agents(root)
    for found in (*workflows.values(), *agents.values()):
        if isinstance(found, ConfigError):
            secrets = Secrets()
            secrets.add_environment(os.environ)
            raise ConfigError(secrets.redact(str(found)))
    return (
        {name: found for name, found in workflows.items() if isinstance(found, Workflow)},
        {name: found for name, found in agents.items() if isinstance(found, Agent)},
    )


def _check_sandboxes(project: ServedProject, root: Path) -> None:
    flags = project.settings.flags
    wanted = [workflow.settings(flags) for workflow in project.workflows.values()]
    wanted += [load_settings(root, flags=flags)] if project.agents else []
    for settings in {settings.sandbox: settings for settings in wanted}.values():
        if problem := sandbox_problem(settings):
            raise ConfigError(problem)


def _project_files(root: Path) -> dict[Path, bytes]:
    paths = (path for folder in CODE_FOLDERS for path in (root / folder).rglob("*"))
    files = (path for path in paths if path.is_file() and "__pycache__" not in path.parts)
    return {file.relative_to(root): file.read_bytes() for file in files}
