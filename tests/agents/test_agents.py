import asyncio
import json
import os
import sys
from pathlib import Path

import pytest

from flue_client import (
    ConfigError,
    MCPServer,
    agent,
    events,
    use_mcp,
    use_model,
    use_persistent_state,
    use_sandbox,
    use_skill,
    use_tool,
)
from flue_client.testing import Turn, bash, call, finish

HAIKU = "claude-haiku-5-5"
ENDINGS = ["finish", "give_up"]


def use_switch(name):
    """A hook of the user's own."""
    on, set_on = use_persistent_state(name, False)

    def flip() -> str:
        """Flip the switch."""
        set_on(not on)
        return "Flipped."

    use_tool(flip)
    return on


async def test_state_reaches_the_next_request_and_the_next_run(client, model, agents):
    agents()
    model.script([call("add"), call("add")], "Two.", call("add"), "Three.")
    async with client() as flue:
        await flue.session("17", agent="counter", data={"unit": "goats"}).prompt("Count two.")
    async with client() as flue:
        await flue.session("17", agent="counter").prompt("One more.")
    first, second, third, fourth = model.requests
    assert first.task == "Count two."
    assert first.tools == ["add", *ENDINGS]
    assert "Conversation 17 has counted 0 goats." in first.system
    assert "has counted 2 goats." in second.last
    assert third.last == "One more."
    assert "has counted 3 goats." in fourth.last


async def test_changed_instructions_keep_the_prompt_cache(client, model):
    @agent
    def moody():
        use_model(HAIKU)
        return "Be glad." if use_switch("glad") else "Be sad."

    model.script(call("flip"), "Glad.")
    async with client() as flue:
        await flue.session(agent=moody).prompt("A long story. " * 400)
    before, after = model.billed
    assert after["cache_read_input_tokens"] == before["cache_creation_input_tokens"] > 1000
    assert model.requests[1].last.endswith("Be glad.")


async def test_state_can_change_the_model_and_the_tools(client, project, model):
    project.write("AGENTS.md", "Run make.")

    @agent
    def careful():
        if trusted := use_switch("trusted"):
            use_sandbox()
        use_model("claude-opus-5-6" if trusted else HAIKU, effort="high" if trusted else None)
        return "Help."

    model.script(bash("touch early"), call("flip"), bash("touch late"), call("flip"), "Done.")
    async with client() as flue:
        await flue.session(agent=careful).prompt("Go.")
    offered = [("bash" in asked.tools, asked.body["model"]) for asked in model.requests]
    assert offered == [(False, HAIKU)] * 2 + [(True, "claude-opus-5-6")] * 2 + [(False, HAIKU)]
    assert model.requests[2].body["output_config"] == {"effort": "high"}
    assert "Run make." in model.requests[2].last and "make" not in model.requests[0].system
    assert (project / "late").exists() and not (project / "early").exists()
    assert not model.refused


async def test_an_agent_that_only_talks_needs_no_sandbox(client, model, agents):
    agents()
    model.script(call("add"), "One.")
    async with client(sandbox="docker:no-such-image") as flue:
        assert await flue.session(agent="counter").prompt("Count.") == "One."


async def test_hooks_compose_and_a_call_adds_to_them(client, project, model):
    project.skill("tone", "---\nname: tone\n---\nNever shout.")

    @agent
    def base():
        use_model(HAIKU)
        use_sandbox("read")
        use_skill("tone")
        return "Read."

    @agent
    def derived():
        use_sandbox("read", "grep")
        use_skill("tone")
        return f"{base()} Search."

    def extra():
        """One more."""

    model.script(finish(4))
    async with client() as flue:
        options = {"instructions": "Be quick.", "tools": [extra], "model": "claude-opus-5-6"}
        assert await flue.session(agent=derived).prompt("Go.", result=int, **options) == 4
    (asked,) = model.requests
    assert asked.tools == ["read", "grep", "extra", *ENDINGS]
    assert asked.system.endswith("Never shout.\n\nRead. Search.\n\nBe quick.")
    assert (asked.system.count("shout"), asked.body["model"]) == (1, "claude-opus-5-6")


async def test_state_is_a_copy_and_holds_json_only(client, model):
    seen = []

    @agent
    def keeper():
        use_model(HAIKU)
        items, set_items = use_persistent_state("items", [])
        seen.append(list(items))

        def mutate():
            items.append("lost")

        def store(kind: str):
            set_items({"set": {1}, "tuple": (1,), "nan": float("nan"), "list": ["kept"]}[kind])

        use_tool(mutate, store)
        return ""

    bad = [call("store", kind=kind) for kind in ("set", "tuple", "nan")]
    model.script([call("mutate"), *bad], call("store", kind="list"), "Done.")
    async with client() as flue:
        await flue.session(agent=keeper).prompt("Go.")
    assert model.requests[1].last.count("holds JSON values only") == 3
    assert seen[-2:] == [[], ["kept"]]


async def test_state_of_a_cancelled_tool_is_not_saved(client, model):
    @agent
    def slow():
        use_model(HAIKU)
        done, set_done = use_persistent_state("done", False)

        async def work():
            set_done(True)
            await asyncio.sleep(600)

        use_tool(work)
        return f"Done: {done}"

    model.script(call("work"), "Hm.")
    async with client() as flue:
        session = flue.session("x", agent=slow)
        async for event in session.stream("Go."):
            if isinstance(event, events.ToolStarted):
                break
        await session.prompt("Well?")
    assert "outcome is unknown" in model.requests[-1].last
    assert "Done: True" not in json.dumps(model.requests[-1].body)


def no_model():
    return "Hi."


def two_models():
    use_model(HAIKU)
    use_model(HAIKU)
    return "Hi."


def no_return():
    use_model(HAIKU)


def shell_without_sandbox():
    use_model(HAIKU)
    use_tool("bash")
    return "Hi."


def sets_at_once():
    use_persistent_state("n", 0)[1](1)


def needs_data(count: int):
    return "Hi."


async def asynchronous():
    return "Hi."


@pytest.mark.parametrize(
    ("function", "data", "problem"),
    [
        (no_model, {}, r"no-model must call use_model\(\) exactly once, not 0"),
        (two_models, {}, "exactly once, not 2"),
        (no_return, {}, "must return its instructions as a string, not NoneType"),
        (shell_without_sandbox, {}, r"bash only from use_sandbox\(\)"),
        (sets_at_once, {}, "only by one of the agent's tools"),
        (needs_data, {}, "count: Field required"),
        (needs_data, {"count": "many"}, "count: Input should be a valid integer"),
        (needs_data, {"cuont": 1}, "did you mean 'count'"),
        (asynchronous, {}, "cannot be async"),
        ("nobody", {}, "There is no agent 'nobody'"),
    ],
)
async def test_a_mistake_is_named_before_anything_is_stored(client, model, function, data, problem):
    async with client() as flue:
        with pytest.raises(ConfigError, match=problem):
            await flue.session("x", agent=function, data=data).prompt("Hi.")
    assert not model.requests
    assert not list(Path(os.environ["FLUE_HOME"]).glob("conversations/*"))


def test_a_hook_outside_an_agent_is_an_error():
    with pytest.raises(ConfigError, match=r"use_model\(\) works only while flue runs an @agent"):
        use_model(HAIKU)


async def test_later_data_is_ignored_with_a_warning(client, project, model, agents):
    agents()
    model.otherwise = lambda asked: Turn("Yes.")
    async with client() as flue:
        await flue.session("x", agent="counter", data={"unit": "goats"}).prompt("Hi")
        await flue.session("x", agent="counter", data={"unit": "cows"}).prompt("Hi")
    assert "cows" not in json.dumps(model.requests[-1].body)
    assert [note.text for note in project.seen(events.Note) if note.warning] == [
        "It keeps the data that it began with."
    ]


async def test_only_marked_functions_are_found_and_a_broken_file_stops_no_other(
    client, model, agents
):
    agents()
    agents("from flue_client import agent\nfrom agents import counter\n" + TWO, "more")
    model.otherwise = lambda asked: "Yes."
    async with client() as flue:
        with pytest.raises(ConfigError, match="There is no agent 'helper'"):
            flue.session(agent="helper")
        flue.session(agent="first_one"), flue.session(agent="second")
    agents("def broken(:", "broken")
    agents("from flue_client import agent\n@agent\ndef second(): ...", "twin")
    async with client() as flue:
        assert await flue.session(agent="counter").prompt("Hi") == "Yes."
        with pytest.raises(ConfigError, match=r"\.flue/agents/broken\.py:1"):
            flue.session(agent="broken")
        with pytest.raises(ConfigError, match=r"more\.py:\d+ and .*twin\.py:2 are both named"):
            flue.session(agent="second")


TWO = """
def helper(): ...
@agent
def first_one(): ...
@agent
def second(): ...
"""


async def test_an_mcp_server_is_started_once_for_all_requests(client, model, tmp_path):
    pytest.importorskip("mcp")
    (script := tmp_path / "server.py").write_text(MCP_SERVER)

    @agent
    def ticker():
        use_model(HAIKU)
        use_mcp(MCPServer([sys.executable, script]))
        return "Tick."

    model.script(call("tick"), call("tick"), lambda asked: asked.last)
    async with client() as flue:
        assert await flue.session(agent=ticker).prompt("Twice.") == "Tick 2"


MCP_SERVER = """
import itertools
from mcp.server import MCPServer

server, numbers = MCPServer("ticks"), itertools.count(1)

@server.tool()
def tick() -> str:
    return f"Tick {next(numbers)}"

server.run()
"""
