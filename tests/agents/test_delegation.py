import pytest

from flue_client import (
    ConfigError,
    LimitError,
    agent,
    events,
    use_model,
    use_sandbox,
    use_subagent,
    use_tool,
)
from flue_client.testing import Turn, bash, call, give_up


def task(prompt):
    return call("task", prompt=prompt)


async def test_a_task_has_a_fresh_context_in_the_same_sandbox_and_record(client, project, model):
    model.script(task("Make the file."), bash("cat made"), "Done.", when="Secret plan")
    model.script(bash("echo inside > made"), "Made it.", when="Make the file.")
    async with client() as flue:
        await flue.prompt("Secret plan", tools=["bash", "task"])
        assert flue.usage.requests == 5
    outer, inner, _, back, last = model.requests
    assert "Secret plan" not in str(inner.body)
    assert (inner.body["tools"], inner.system) == (outer.body["tools"], outer.system)
    assert (back.last, last.last.strip()) == ("Made it.", "inside")
    parent, child = project.seen(events.StepStarted)
    assert (child.kind, child.parent) == ("task", parent.step)


async def test_a_task_gets_no_tool_that_its_caller_lacks(client, project, model):
    model.script(task("Inner"), bash("touch made"), "No shell.", "Done.")
    async with client() as flue:
        await flue.prompt("Outer", tools=["read", "task"])
    assert "There is no tool 'bash'" in model.requests[2].last
    assert not (project / "made").exists()


async def test_depth_is_limited(client, project, model):
    model.otherwise = lambda asked: asked.last if asked.turn else task("Pass it on.")
    async with client() as flue:
        assert "Do it yourself" in await flue.prompt("Start", tools=["task"])
    assert [step.kind for step in project.seen(events.StepStarted)] == ["prompt", "task", "task"]


async def test_a_helper_that_fails_is_a_tool_error(client, model):
    model.script([task("Inner"), task(" ")], "Myself, then.", when="Outer")
    model.script(give_up("Too hard."), when="Inner")
    async with client() as flue:
        assert await flue.prompt("Outer", tools=["task"]) == "Myself, then."
    assert [result["is_error"] for result in model.requests[-1].results] == [True, True]
    assert "Too hard." in model.requests[-1].last


async def test_the_budget_is_shared(client, model):
    model.script(task("Inner"), Turn(call("read", path="README.md"), usage={"input_tokens": 10**5}))
    async with client(max_cost=0.1) as flue:
        with pytest.raises(LimitError, match="budget"):
            await flue.prompt("Outer", tools=["read", "task"])
    assert len(model.requests) == 2


@agent
def fact_checker(id: str, strictness: int) -> str:
    """Checks one claim."""
    use_model("claude-haiku-5-5")
    use_sandbox("read", "bash")

    def look_up() -> str:
        return "Found."

    use_tool(look_up)
    return f"Check for {id} at level {strictness}."


async def test_a_subagent_has_its_own_setup_within_its_callers_grant(client, project, model):
    @agent
    def editor():
        use_model("claude-sonnet-5-6")
        use_sandbox("read")
        use_subagent(fact_checker, strictness=3)
        return "Edit."

    model.script(call("fact_checker", prompt="Is it round?"), "It is.", "Printed.")
    async with client() as flue:
        stream = flue.session("7", agent=editor).stream("Go.")
        text = [event.text async for event in stream if isinstance(event, events.TextDelta)]
    assert "".join(text) == "Printed."
    outer, inner, back = model.requests
    assert "Checks one claim." in outer.body["tools"][1]["description"]
    assert inner.body["model"] == "claude-haiku-5-5"
    assert inner.system.endswith("Check for 7 at level 3.")
    assert inner.tools == ["read", "look_up", "finish", "give_up"]
    assert back.last == "It is."
    warnings = [note.text for note in project.seen(events.Note) if note.warning]
    assert warnings == ["fact-checker works without bash, as its caller does."]


async def test_a_subagents_mistake_goes_to_the_author(client, model):
    @agent
    def editor():
        use_model("claude-sonnet-5-6")
        use_subagent(fact_checker)
        return "Edit."

    async with client() as flue:
        with pytest.raises(ConfigError, match="strictness: Field required"):
            await flue.session(agent=editor).prompt("Go.")
    assert not model.requests
