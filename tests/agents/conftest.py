import textwrap
from contextlib import asynccontextmanager

import pytest

from flue_client import RunOptions, connect

COUNTER = '''
    from flue_client import agent, use_model, use_persistent_state, use_tool


    @agent
    def counter(id: str, unit: str = "sheep") -> str:
        """Counts things."""
        use_model("claude-haiku-5-5")
        count, set_count = use_persistent_state("count", 0)

        def add() -> str:
            """Count one more."""
            set_count(lambda latest: latest + 1)
            return "Counted."

        use_tool(add)
        return f"Conversation {id} has counted {count} {unit}."
'''


@pytest.fixture
def client(project, model):
    """Opens a run as a plain Python program does. Its events are in `project.events`."""

    @asynccontextmanager
    async def open_client(**options):
        project.events = []
        given = {"repo": project.root, "listeners": [project.events.append]} | options
        async with connect(RunOptions(**given)) as flue:
            yield flue

    return open_client


@pytest.fixture
def agents(project):
    """Writes a file of agents: by default, one that counts in its state."""

    def write(source=COUNTER, name="agents"):
        return project.write(f".flue/agents/{name}.py", textwrap.dedent(source))

    return write


@pytest.fixture
def said(model):
    """The first line of each text in a request's messages: by default, of the last request."""

    def texts(messages=None):
        messages = model.requests[-1].body["messages"] if messages is None else messages
        blocks = (block for message in messages for block in message["content"])
        return [block["text"].split("\n")[0] for block in blocks if block["type"] == "text"]

    return texts
