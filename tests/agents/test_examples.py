"""The examples of docs/agents.md, run as they are printed."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from flue_client.testing import call, finish

DOCS = Path(__file__).parents[2] / "docs"
WORKFLOW, AGENT, PROGRAM = re.findall(
    r"```python\n(.*?)```", (DOCS / "agents.md").read_text(), re.S
)


@pytest.fixture
def example(agents):
    return lambda name: agents((DOCS / f"examples/{name}.py").read_text(), name)


def test_logger(project, model, example):
    example("logger")
    model.script(call("log", message="The disk is full.", level="error"), "Logged it.")
    done = project.flue("run", "logger", "-m", "The disk filled up.")
    assert done.stdout == "Logged it.\n"
    assert "[error] The disk is full." in done.stderr


async def test_researcher(client, model, example):
    example("researcher")
    model.script(
        call("calculate", operation="divide", a=330, b=3),
        [call("remember", fact="It is 330 m."), call("remember", fact="A third is 110 m.")],
        "110 m.",
        call("remember", fact="It is iron."),
        "Noted.",
    )
    for text in ("A third of the tower?", "It is iron."):
        async with client() as flue:
            await flue.session("tower", agent="researcher", data={"topic": "towers"}).prompt(text)
    assert model.requests[0].tools[:3] == ["web_search", "calculate", "remember"]
    assert model.requests[1].last == "110.0"
    assert model.requests[-1].last.endswith("- It is 330 m.\n- A third is 110 m.\n- It is iron.")


async def test_support(client, model, example):
    example("support")
    model.script(call("mark", is_solved=True), "Bye.", call("mark", is_solved=False), "Oh.")
    for text in ("It works.", "It broke again."):
        async with client() as flue:
            await flue.session("17", agent="support").prompt(text)
    assert "Help with ticket 17" in model.requests[0].system
    assert "Say goodbye" in model.requests[1].last
    assert "Help with ticket 17" in model.requests[3].last


async def test_workflow(project, model):
    project.workflow(WORKFLOW)
    model.script("It makes widgets.", finish(2))
    assert await project.run() == 2


async def test_agent(client, model, agents):
    agents(AGENT)
    model.script(call("read", path="README.md"), lambda asked: asked.last)
    async with client() as flue:
        assert "# Widgets" in await flue.session(agent="reviewer").prompt("What is this?")


def test_program(project, model):
    model.script("Old answers, kept warm.")
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=project.root, capture_output=True)
    assert done.stdout == b"Old answers, kept warm.", done.stderr
