import json
import re

import pytest

from flue_client.testing import Fault, Turn, call

SUPPORT = '''
from flue_client import agent, use_model, use_persistent_state, use_tool

@agent
def support(id: str, plan: int) -> str:
    use_model("anthropic/claude-haiku-5-5")
    solved, set_solved = use_persistent_state("solved", False)

    def resolve() -> str:
        """Mark the problem as solved."""
        set_solved(True)
        return "Marked."

    use_tool(resolve)
    return "Say goodbye." if solved else f"Help on plan {plan}."
'''
STREAM = {"Accept": "text/event-stream"}


@pytest.fixture(autouse=True)
def support(project):
    project.write(".flue/agents/support.py", SUPPORT)


def events(answer):
    assert answer.headers["Content-Type"].startswith("text/event-stream")
    frames = re.findall(r"event: (\w+)\ndata: (.*)\n\n", answer.text)
    return [(name, json.loads(data)) for name, data in frames]


def test_a_conversation_goes_on_in_another_checkout_and_can_be_streamed(serve, model, until):
    model.script("Hello.", call("resolve"), "Bye\n\nfor now.")
    model.script(Turn("Never.", delay=100), when="Wait")
    worker = serve()
    first = worker.post("/agents/support", {"input": "Hi", "data": {"plan": 2}}).json()
    assert first["output"] == "Hello." and "plan 2" in model.requests[0].system
    assert worker.outcome(first["run_id"])["usage"]["requests"] == 1

    # This one keeps the checkout's first path busy.
    slow = {"input": "Wait", "data": {"plan": 1}}
    with worker.post("/agents/support/other", slow, headers=STREAM, stream=True):
        until(lambda: len(model.requests) == 2)
        path = f"/agents/support/{first['id']}"
        said = events(worker.post(path, {"input": "Solved"}, headers=STREAM))

    assert [name for name, _ in said] == [
        "start",
        "tool_call",
        "tool_result",
        "text",
        "text",
        "done",
    ]
    assert said[1][1]["name"] == "resolve" and said[2][1]["content"] == "Marked."
    assert "".join(data.get("text", "") for _, data in said) == "Bye\n\nfor now."
    assert said[-1][1] == said[0][1] | {"output": "Bye\n\nfor now."}
    assert model.requests[-1].task.startswith("Hi") and model.requests[-1].turn == 2
    assert worker.stop() == 0


def test_an_id_may_hold_a_slash(serve, model):
    model.script("Hello.")
    answer = serve().post("/agents/support/acme%2Fapp%237", {"input": "Hi", "data": {"plan": 1}})
    assert (answer.status_code, answer.json().get("id")) == (200, "acme/app#7")


def test_bad_messages_and_failures_are_explained(serve, model):
    worker = serve()
    wrong = {
        "input": [{}, {"input": " "}, {"input": 7}],
        "text": [{"input": "Hi", "text": "Hi"}],
        "data.plan": [{"input": "Hi"}, {"input": "Hi", "data": {"plan": "gold"}}],
        "data.plna": [{"input": "Hi", "data": {"plna": 1}}],
    }
    for field, bodies in wrong.items():
        for answer in (worker.post("/agents/support/new", body) for body in bodies):
            assert (answer.status_code, answer.json()["field"]) == (422, field)
    assert worker.post("/agents/sales", {"input": "Hi"}).status_code == 404
    assert not model.requests

    model.otherwise = lambda _: Fault(400, "An outage")
    message = {"input": "Hi", "data": {"plan": 1}}
    answer = worker.post("/agents/support", message)
    assert answer.status_code == 500 and "An outage" in answer.json()["error"]
    name, data = events(worker.post("/agents/support", message, headers=STREAM))[-1]
    assert name == "error" and "An outage" in data["error"]
