"""Finds the run that `--resume` means. One store holds the runs of all the user's repositories."""

from pathlib import Path

from flue_client.core.errors import ConfigError
from flue_client.events import CheckoutFound, RunStarted
from flue_client.git.repository import LocalRepository
from flue_client.github_api.identity import RepositoryIdentity
from flue_client.store.journal import read_journal
from flue_client.store.logs import Store
from flue_client.store.runs import beginnings, find_run, log_of


def find_resumable(store: Store, name: str | None, *, root: Path, workflow: str) -> str:
    """The run with that id, or else the workflow's latest, if it is of the repository at `root`."""
    not_found = f"No run of {workflow} was found in this repository"
    run_id = find_run(store, name) if name else _latest(store, root, workflow)
    if not run_id:
        raise ConfigError(f"{not_found}; `flue runs --all` lists those of others.")
    check_same_repository(store, run_id, root, not_found)
    return run_id


def check_same_repository(
    store: Store,
    run_id: str,
    root: Path,
    not_found: str = "No such run was found in this repository",
) -> None:
    began_in, commit = _origin(store, run_id)
    if not began_in:
        raise ConfigError(f"The record of {run_id} is empty or damaged; start a new run.")
    if _are_different_on_github(began_in, root):
        raise ConfigError(f"{not_found}: {run_id} is a run of the one in {began_in}.")
    if commit and not _has_commit(root, commit):
        raise ConfigError(
            f"{not_found}: {run_id} began in {began_in} at commit {commit}, which this checkout "
            "lacks; resume it there, or fetch the commit."
        )


def _latest(store: Store, root: Path, workflow: str) -> str | None:
    """This checkout's latest run; or else that of another checkout of the same repository."""
    latest_by_checkout: dict[str, str] = {}
    elsewhere = []
    for _, run in beginnings(store):
        if run.workflow == workflow:
            if run.root == str(root):
                return run.run_id
            latest_by_checkout.setdefault(run.root, run.run_id)
            elsewhere.append(run)
    for run in elsewhere:
        _, commit = _origin(store, run.run_id)
        shares_history = commit and _has_commit(root, commit)
        if shares_history and not _are_different_on_github(Path(run.root), root):
            return latest_by_checkout[run.root]
    return None


def _origin(store: Store, run_id: str) -> tuple[Path | None, str | None]:
    """The checkout and the commit at which a run began, as far as its record says."""
    began_in = None
    for _, event in read_journal(store.read(log_of(run_id)), run_id):
        if isinstance(event, RunStarted):
            began_in = began_in or Path(event.root)
        elif isinstance(event, CheckoutFound):
            return began_in, event.commit
    return began_in, None


def _are_different_on_github(one: Path, other: Path) -> bool:
    """Compare two checkouts by their remotes, since a fork shares commits."""
    if one == other:
        return False
    first, second = RepositoryIdentity.of(one), RepositoryIdentity.of(other)
    return first.on_github and second.on_github and first != second


def _has_commit(root: Path, commit: str) -> bool:
    repository = LocalRepository.at(root)
    return bool(repository and repository.git.existing([commit]))
