import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from flue_client import (
    GaveUp,
    LimitError,
    ModelError,
    agent,
    events,
    use_model,
    use_persistent_state,
    use_sandbox,
    use_tool,
)
from flue_client.testing import Fault, Turn, bash, call, finish, give_up

OUTAGE = Fault(400, "Outage.")
ids = pytest.mark.parametrize("id", [None, "x"])


def lose_the_conversations():
    """As on a runner to which only the run's record has travelled."""
    shutil.rmtree(Path(os.environ["FLUE_HOME"]) / "conversations", ignore_errors=True)


@pytest.fixture
def said(said):
    return lambda *given: [text for text in said(*given) if "has been resumed" not in text]


@pytest.fixture
def attempt(client):
    """Sends messages in one attempt at the same run, and gives the history that results."""

    async def send(id, *texts, **session_options):
        async with client(run_id="run") as flue:
            session = flue.session(id, **session_options)
            for text in texts:
                await session.prompt(text, tools=None if session_options else ["bash"])
            return await session.history()

    return send


@pytest.mark.parametrize(("id", "moved"), [(None, False), ("x", False), ("x", True)])
async def test_no_turn_is_paid_twice_and_none_is_doubled(attempt, model, said, id, moved):
    model.script(finish("Yes one."), ["Looking.", bash("echo 2")], OUTAGE)
    with pytest.raises(ModelError):
        await attempt(id, "One", "Two", "Three")
    if moved:
        lose_the_conversations()
    model.script(bash("echo 3"), OUTAGE)
    with pytest.raises(ModelError):
        await attempt(id, "One", "Two", "Three")
    model.script("Yes two.", "Yes three.")
    history = await attempt(id, "One", "Two", "Three")
    assert said(history) == ["One", "Two", "Looking.", "Yes two.", "Three", "Yes three."]
    assert json.dumps(history).count("echo") == 2
    assert await attempt(id, "One", "Two", "Three") == history
    assert len(model.requests) == 7 and not model.refused


@ids
async def test_a_changed_call_replaces_itself_and_those_after_it(attempt, model, said, id):
    model.otherwise = lambda asked: f"Reply {len(model.requests)}"
    await attempt(id, "One", "Two", "Three")
    history = await attempt(id, "One", "Mended", "Three")
    assert said(history) == ["One", "Reply 1", "Mended", "Reply 4", "Three", "Reply 5"]
    assert not model.refused


@pytest.mark.parametrize(("id", "moved"), [(None, False), ("x", False), ("x", True)])
async def test_an_agents_state_is_counted_once(attempt, model, agents, id, moved):
    agents()
    model.script(call("add"), "One.", call("add"), OUTAGE)
    with pytest.raises(ModelError):
        await attempt(id, "Count", "Count", agent="counter", data={"unit": "goats"})
    if moved:
        lose_the_conversations()
    model.script(call("add"), "Three.")
    await attempt(id, "Count", "Count", agent="counter", data={"unit": "goats"})
    assert "has counted 3 goats" in model.requests[-1].last
    assert len(model.requests) == 6 and not model.refused


async def test_what_others_said_meanwhile_is_kept(attempt, client, model, said):
    model.script("Yes one.", bash("true"), OUTAGE, "Hello other.", "Yes two.")
    with pytest.raises(ModelError):
        await attempt("x", "One", "Two")
    async with client() as flue:
        await flue.session("x").prompt("Other")
    history = await attempt("x", "One", "Two")
    assert said(history) == ["One", "Yes one.", "Two", "Other", "Hello other.", "Two", "Yes two."]
    assert not model.refused


async def test_calls_are_put_back_after_a_history_that_has_moved_on(attempt, client, model, said):
    async def other(text):
        async with client() as flue:
            await flue.session("x").prompt(text, result=int)

    model.script(finish(1), "Yes one.", OUTAGE, finish(2), "Yes two.")
    await other("Old")
    with pytest.raises(ModelError):
        await attempt("x", "One", "Two")
    lose_the_conversations()
    await other("New")
    assert said(await attempt("x", "One", "Two")) == ["New", "One", "Yes one.", "Two", "Yes two."]
    assert not model.refused


@pytest.mark.parametrize(("id", "moved"), [(None, False), ("x", False), ("x", True)])
async def test_history_and_clear_are_replayed(client, model, said, id, moved):
    async def work():
        async with client(run_id="run") as flue:
            session = flue.session(id)
            if not await session.history():
                await session.prompt("Introduction")
            await session.clear()
            await session.prompt("One")
            await session.prompt("Two")

    model.script("Hello.", "Yes one.", OUTAGE, "Yes two.")
    with pytest.raises(ModelError):
        await work()
    if moved:
        lose_the_conversations()
    await work()
    assert said() == ["One", "Yes one.", "Two"]


@ids
async def test_calls_inside_a_replayed_step_count(client, model, said, id):
    async def work():
        async with client(run_id="run") as flue:
            session = flue.session(id)

            async def brief() -> str:
                return await session.prompt("Inside", tools=[])

            await flue.step("brief", brief)
            await session.prompt("After", tools=[])
            await session.prompt("Last", tools=[])

    model.script("Yes inside.", "Yes after.", OUTAGE, "Yes last.")
    with pytest.raises(ModelError):
        await work()
    await work()
    assert said() == ["Inside", "Yes inside.", "After", "Yes after.", "Last"]


@ids
async def test_a_handled_failure_stays_in_the_history(client, model, said, id):
    async def work():
        async with client(run_id="run") as flue:
            session = flue.session(id)
            with pytest.raises(GaveUp):
                await session.prompt("Hard")
            await session.prompt("Easy")
            await session.prompt("Last")

    model.script(give_up("No."), "Yes easy.", OUTAGE, "Yes last.")
    with pytest.raises(ModelError):
        await work()
    await work()
    assert said() == ["Hard", "Easy", "Yes easy.", "Last"]


async def test_a_replayed_stream_has_only_its_end(client, model):
    model.script("Hello.")
    for _ in range(2):
        async with client(run_id="run") as flue:
            seen = [event async for event in flue.session("x").stream("Hi")]
    assert [(type(event), event.result) for event in seen] == [(events.StepFinished, "Hello.")]


async def test_an_interrupted_helper_goes_on_and_is_not_taken_for_the_first(client, model):
    async def work(**options):
        async with client(run_id="run", **options) as flue:
            return await flue.prompt("Outer", tools=["bash", "task"])

    again = call("task", prompt="Inner")
    costly = Turn(bash("echo ran"), usage={"input_tokens": 10**5})
    model.script(again, again, lambda asked: asked.last, when="Outer")
    model.script("First.", costly, "Second.", when="Inner")
    with pytest.raises(LimitError):
        await work(max_cost=0.1)
    assert (await work()).startswith("Second.")
    assert len(model.requests) == 6


def test_a_killed_agent_goes_on_and_its_tool_is_not_called_again(project, model, agents, said):
    agents("""
        import os, signal
        from flue_client import agent, use_model, use_persistent_state, use_sandbox, use_tool

        @agent
        def builder():
            use_model("claude-haiku-5-5")
            building, set_building = use_persistent_state("building", False)

            def start():
                set_building(True)

            def crash():
                set_building(False)
                os.kill(os.getpid(), signal.SIGKILL)

            use_tool(start, crash)
            if building:
                use_sandbox()
            return "Build."
    """)
    model.script(call("start"), bash("echo brick >> wall"), call("crash"), bash("cat wall"), "Up.")
    assert project.flue("run", "builder", "--id", "x", "-m", "Go").returncode == -signal.SIGKILL
    resumed = project.flue("run", "builder", "--resume")
    assert resumed.stdout == "Up.\n", resumed.stderr
    assert "outcome is unknown" in model.requests[3].last
    assert model.requests[4].last.strip() == "brick"
    assert said().count("Go") == 1


async def test_steps_after_a_sandbox_turned_on_midway_see_its_changes(client, model):
    @agent
    def builder():
        use_model("claude-haiku-5-5")
        building, set_building = use_persistent_state("building", False)

        def start():
            set_building(True)

        use_tool(start)
        if building:
            use_sandbox()
        return "Build."

    async def work(text):
        async with client(run_id="run") as flue:
            await flue.session(agent=builder).prompt(text)
            return (await flue.shell("cat wall")).stdout

    model.script("Nothing to do.", call("start"), bash("echo brick > wall"), "Up.")
    assert await work("Rest.") == ""
    assert await work("Build.") == "brick\n"
