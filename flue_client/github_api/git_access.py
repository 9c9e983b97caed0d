"""What git on the host needs to reach a repository's remote."""

import base64

from flue_client.git.host import HostGit, config_variables
from flue_client.git.repository import LocalRepository
from flue_client.github_api.repository import find_token, repository_of


def access_variables(url: str, token: str) -> dict[str, str]:
    """The token travels in the environment only, and to this address only."""
    login = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    return config_variables(
        {
            f"http.{url}.extraHeader": f"Authorization: Basic {login}",
            "http.lowSpeedLimit": "1",
            "http.lowSpeedTime": "300",
        }
    )


def with_lazy_fetch(git: HostGit, repository: LocalRepository) -> HostGit:
    """Let a scratch repository fetch the objects that a partial clone lacks."""
    if not (promisor := repository.config.promisor()):
        return git
    url, variables = _remote_of(repository)
    git.run("config", f"remote.{promisor}.url", url)
    return git.using(**variables)


def upstream_tips(repository: LocalRepository | None) -> set[str]:
    """What the remote's branches and tags are at now; nothing if it cannot be asked."""
    if not repository:
        return set()
    url, variables = _remote_of(repository)
    git = HostGit(env={**variables, "GIT_ALLOW_PROTOCOL": "file:http:https"})
    listing = git.text("ls-remote", "--heads", "--tags", "--", url, check=False) if url else ""
    return set(listing.split()[::2])


def _remote_of(repository: LocalRepository) -> tuple[str, dict[str, str]]:
    if not (found := repository_of(repository)):
        return next(iter(repository.config.remotes().values()), ""), {}
    token = find_token()
    return found.git_url, access_variables(found.git_url, token) if token else {}
