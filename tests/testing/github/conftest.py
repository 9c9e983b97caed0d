import pytest
from github import Auth, Github

from flue_client.testing.github import FakeGitHub


@pytest.fixture
def github():
    with FakeGitHub("acme/widgets") as github:
        yield github


@pytest.fixture
def connect(github):
    def connect(token=github.token):
        return Github(
            base_url=github.env["GITHUB_API_URL"],
            auth=Auth.Token(token) if token else None,
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
        )

    return connect


@pytest.fixture
def api(connect):
    return connect().get_repo("acme/widgets")
