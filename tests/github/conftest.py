import os
from contextlib import asynccontextmanager
from itertools import islice, repeat

import pytest

from flue_client import RunOptions, connect
from flue_client.core.backoff import Backoff
from flue_client.testing import FakeGitHub


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(Backoff, "pauses", lambda self: islice(repeat(0.01), self.retries))


@pytest.fixture
def hub():
    with FakeGitHub() as hub:
        os.environ.update(hub.env)
        yield hub


@pytest.fixture
def run(project, hub):
    """`async with run() as flue` is one run of the workflow `work`."""

    @asynccontextmanager
    async def run(name="work", repo=project.root, **options):
        project.events = []
        chosen = RunOptions(repo=repo, listeners=[project.events.append], **options)
        async with connect(chosen, name=name) as flue:
            yield flue

    return run
