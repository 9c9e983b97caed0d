"""`flue apply` and `flue undo`: a recorded run's changes, into the checkout and out again."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from flue_client.core.errors import ConfigError
from flue_client.core.folders import home
from flue_client.core.tasks import in_thread
from flue_client.engine.history import History
from flue_client.events import Events, Note
from flue_client.git.repository import LocalRepository, scratch_repository
from flue_client.github_api.git_access import upstream_tips
from flue_client.project.layout import workflow_files
from flue_client.project.protected import ProtectedPaths
from flue_client.project.settings import Settings, load_settings
from flue_client.project.workflow import load_workflow
from flue_client.runtime.record import read_record
from flue_client.runtime.resumable import check_same_repository
from flue_client.store.journal import Journal
from flue_client.store.logs import FileStore, Locked
from flue_client.store.runs import beginnings, find_run, log_of
from flue_client.workspace.applying import Applier
from flue_client.workspace.contents import Contents
from flue_client.workspace.transaction import Applications


async def apply_run(root: Path, name: str | None, events: Events) -> None:
    """Apply what a run changed and the checkout lacks; by default, the checkout's latest run."""
    async with _recorded(root, name, events) as (history, applier):
        told = []
        if attempts := history.checkout.attempts:
            settings = _settings_of(history.attempts[0].workflow, root)
            protected = ProtectedPaths.of(
                root, LocalRepository.at(root), settings.allow_protected_changes
            )
            last = attempts[-1]
            told = await in_thread(
                partial(applier.apply, last.changes, last.git, protected, from_start=True)
            )
        for event in told or [Note(f"{applier.run_id} has no changes that the checkout lacks.")]:
            events.emit(event)


async def undo_run(root: Path, name: str | None, events: Events) -> None:
    """Take back what a run did to the checkout; by default, the last one that changed it."""
    async with _recorded(root, name or _last_to_change(root), events) as (_, applier):
        told = await in_thread(applier.undo)
        for event in told or [Note(f"The checkout has no changes of {applier.run_id} to undo.")]:
            events.emit(event)


@asynccontextmanager
async def _recorded(
    root: Path, name: str | None, events: Events
) -> AsyncIterator[tuple[History, Applier]]:
    store = FileStore(home())
    own = (run.run_id for _, run in beginnings(store) if run.root == str(root))
    if not (run_id := find_run(store, name) if name else next(own, None)):
        raise ConfigError("No run has been recorded in this checkout; `flue runs --all` lists all.")
    try:
        async with store.lock(log_of(run_id), wait=False):
            history, repository = read_record(store, run_id), LocalRepository.at(root)
            check_same_repository(store, run_id, root)
            found = history.checkout.found
            with tempfile.TemporaryDirectory(prefix="flue-") as folder:
                contents = Contents(
                    Journal(store, log_of(run_id)),
                    events.secrets,
                    repository.config.algorithm if repository else "sha1",
                    scratch_repository(Path(folder), repository),
                    found.commit if found else None,
                    [lambda path: (root, path)],
                )
                upstream = partial(upstream_tips, repository)
                yield history, Applier(root, run_id, history.checkout, contents, upstream)
    except Locked:
        raise Locked(f"{run_id} is still running; wait for it, or stop it.") from None


def _last_to_change(root: Path) -> str | None:
    """The run that was applied last, unless a later one worked in the checkout itself."""
    store, applications = FileStore(home()), Applications(root)
    applied = applications.latest()
    for began, run in beginnings(store):
        if applied and began < applied[1]:
            break
        if run.root == str(root) and not run.dry_run:
            attempt = read_record(store, run.run_id).checkout.last_in_place(str(root))
            if attempt and attempt.changes and not applications.is_undone(attempt.name(run.run_id)):
                return run.run_id
    return applied[0] if applied else None


def _settings_of(workflow: str, root: Path) -> Settings:
    path = workflow_files(root).get(workflow)
    return load_workflow(path, root).settings() if path else load_settings(root)
