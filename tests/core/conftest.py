from contextlib import asynccontextmanager

import pytest

from flue_client import RunOptions, connect


@pytest.fixture
def client(project, model):
    """`async with client() as flue`, with the events in `project.events`."""

    @asynccontextmanager
    async def opened(**options):
        project.events = []
        chosen = RunOptions(repo=project.root, listeners=[project.events.append], **options)
        async with connect(chosen) as flue:
            yield flue

    return opened


@pytest.fixture
def ask(client):
    """One prompt, in a run of its own."""

    async def prompt(text="Do it.", **options):
        async with client() as flue:
            return await flue.prompt(text, **options)

    return prompt


@pytest.fixture
def tool(ask, model):
    """Has the model make one call, and gives the result that it is sent."""

    async def use(call, **options):
        model.script(call, "Done.")
        await ask(**options)
        (result,) = model.requests[-1].results
        return result

    return use
