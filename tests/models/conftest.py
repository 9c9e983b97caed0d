import os
from contextlib import ExitStack

import pytest

from flue_client import RunOptions, connect
from flue_client.testing import FakeModel
from flue_client.testing.bedrock import FakeBedrock
from flue_client.testing.ollama import FakeOllama
from flue_client.testing.openai import FakeOpenAI
from flue_client.testing.vertex import FakeVertex

SERVICES = {
    "anthropic": (FakeModel, "claude-sonnet-5-6"),
    "bedrock": (FakeBedrock, "global.anthropic.claude-sonnet-5-6"),
    "vertex": (FakeVertex, "claude-sonnet-5-6"),
    "openai": (FakeOpenAI, "gpt-5"),
    "ollama": (FakeOllama, "smol"),
}


@pytest.fixture
def serve():
    """Starts a provider's fake, and makes its model the default."""
    with ExitStack() as stack:

        def serve(provider):
            kind, model = SERVICES[provider]
            fake = stack.enter_context(kind())
            os.environ.update(fake.env, FLUE_MODEL=f"{provider}/{model}")
            fake.provider = provider
            return fake

        yield serve


@pytest.fixture(params=SERVICES)
def service(request, serve):
    fake = serve(request.param)
    yield fake
    assert not fake.refused


@pytest.fixture
def client(project):
    """Without the `model` fixture, since each test starts the provider that it is about."""

    def client(**options):
        project.events = []
        return connect(RunOptions(repo=project.root, listeners=[project.events.append], **options))

    return client


@pytest.fixture
def ask(client):
    """One prompt in a run of its own."""

    async def ask(text="Go.", *, tools=(), **options):
        async with client() as flue:
            return await flue.prompt(text, tools=tools, **options)

    return ask
