import os

import pytest

from flue_client import ConfigError, GitHubError
from flue_client.github_api.repository import find_repository


@pytest.mark.parametrize(
    ("break_it", "code", "message"),
    [
        (lambda hub: os.environ.pop("GITHUB_TOKEN"), 2, "set GITHUB_TOKEN or run gh auth login."),
        (lambda hub: os.environ.update(GITHUB_TOKEN="ghp_madeUp"), 1, "rejected the token; set"),
        (lambda hub: hub.permissions.update(issues="read"), 1, "give it `issues: write`"),
        (lambda hub: hub.threads.clear(), 1, "acme/widgets has no issue #1; check the number"),
    ],
)
def test_one_sentence_names_the_fix(hub, project, break_it, code, message):
    hub.add_issue("Crash")
    project.workflow("async def run(flue): await flue.github.comment(1, 'Hello')")
    break_it(hub)
    done = project.flue("run", "work")
    [error] = [line for line in done.stderr.splitlines() if line.startswith("Error: ")]
    assert (done.returncode, error.count(". ")) == (code, 0)
    assert message in error
    assert "Traceback" not in done.stderr


async def test_a_push_without_the_permission(hub, run, project):
    hub.seed(project.root)
    hub.permissions["contents"] = "read"
    async with run() as flue:
        await flue.write("fix.py", "1")
        with pytest.raises(GitHubError, match="give it `contents: write`"):
            await flue.github.push("fix", message="Fix")


async def test_a_checkout_without_a_remote(run):
    del os.environ["GITHUB_REPOSITORY"]
    async with run() as flue:
        with pytest.raises(ConfigError, match="no remote on GitHub"):
            await flue.github.issue(1)


@pytest.mark.parametrize(
    ("remote", "host", "api", "graphql"),
    [
        ("git@github.com:acme/a.b.git", "", "api.github.com", "api.github.com/graphql"),
        ("https://me@github.com/acme/a.b/", "", "api.github.com", "api.github.com/graphql"),
        ("ssh://git@git.test:22/acme/a.b", "git.test", "git.test/api/v3", "git.test/api/graphql"),
        ("https://x.ghe.com/acme/a.b", "x.ghe.com", "api.x.ghe.com", "api.x.ghe.com/graphql"),
    ],
)
def test_addresses_follow_the_variables(repo, remote, host, api, graphql):
    repo.git("remote", "add", "origin", remote)
    os.environ["GH_HOST"] = host
    found = find_repository(repo.root)
    assert (found.api_url, found.graphql_url) == (f"https://{api}", f"https://{graphql}")
    assert found.git_url == f"https://{host or 'github.com'}/acme/a.b.git"


def test_a_remote_does_not_decide_where_the_token_goes(repo):
    repo.git("remote", "add", "origin", "https://git.test/acme/widgets")
    assert find_repository(repo.root) is None
