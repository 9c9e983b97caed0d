"""`anthropic()`, between programs in the sandbox and the fake model."""

import asyncio
import json
import os
import sys

import pytest

from flue_client.models.budget import Budget
from flue_client.proxies import anthropic
from flue_client.testing import Turn

ASK = {
    "model": "claude-sonnet-5-6",
    "max_tokens": 100,
    "messages": [{"role": "user", "content": "Hello"}],
}
HEADERS = '-H "x-api-key: $ANTHROPIC_API_KEY" -H "anthropic-version: 2026-10-21"'
POST = f"{HEADERS} $ANTHROPIC_BASE_URL/v1/messages"
THIRTY_CENTS = Turn("Hi", usage={"input_tokens": 100_000, "output_tokens": 10_000})


@pytest.fixture
def model(model):
    model.otherwise = lambda asked: THIRTY_CENTS
    return model


def budget_of(run, dollars):
    run.events.listen(budget := Budget(dollars, max_tokens=10**9))
    return budget


async def ask(run, **changes):
    return await run.curl(f"{POST} -d @-", stdin=json.dumps(ASK | changes))


async def test_the_sdk_works_unchanged(model, proxied):
    program = (
        f"import anthropic; print(anthropic.Anthropic().messages.create(**{ASK}).content[-1].text)"
    )
    async with proxied(anthropic(), sandbox="none") as run:
        assert await run.ok(f"{sys.executable} -", stdin=program) == "Hi"


@pytest.mark.parametrize("stream", [False, True])
async def test_requests_count_in_the_budget(model, proxied, stream):
    async with proxied(anthropic()) as run:
        budget = budget_of(run, 0.5)
        replies = [await ask(run, stream=stream) for _ in range(3)]
        assert model.env["ANTHROPIC_API_KEY"] not in await run.ok("env")
    assert [status for status, _ in replies] == [200, 200, 403]
    assert "budget of $0.5 is spent" in json.loads(replies[2][1])["error"]["message"]
    assert (budget.usage.requests, budget.usage.cost) == (2, pytest.approx(0.6))


async def test_a_burst_overshoots_the_budget_by_at_most_four_requests(model, proxied):
    model.otherwise = lambda asked: Turn("Hi", usage=THIRTY_CENTS.usage, delay=0.1)
    async with proxied(anthropic()) as run:
        budget_of(run, 0.01)
        burst = f"curl -s --parallel --parallel-immediate {POST}'?[1-20]' -d @-"
        await run.ok(burst, stdin=json.dumps(ASK))
    assert 1 <= len(model.requests) <= 4


async def test_a_command_that_hangs_up_still_pays(model, proxied):
    model.otherwise = lambda asked: Turn("Hi " * 300_000, usage=THIRTY_CENTS.usage)
    async with proxied(anthropic()) as run:
        budget = budget_of(run, 10)
        body = json.dumps(ASK | {"stream": True})
        await run.ok(f"curl -sN {POST} -d @- | head -c 1", stdin=body)
        async with asyncio.timeout(30):
            while not budget.usage.requests:
                await asyncio.sleep(0.01)
    assert budget.usage.cost == pytest.approx(0.3)


async def test_only_messages_without_server_tools_are_served(model, proxied):
    image = {"type": "image", "source": {"type": "url", "url": "https://images.example/x.png"}}
    outside = [
        {"tools": [{"type": "web_fetch_20260318", "name": "web_fetch"}]},
        {"tools": [{"type": "code_execution_20260521", "name": "code_execution"}]},
        {"mcp_servers": [{"url": "https://mcp.example"}]},
        {"messages": [{"role": "user", "content": [image]}]},
    ]
    async with proxied(anthropic()) as run:
        for changes in outside:
            assert (await ask(run, **changes))[0] == 403
        for path in ("files", "messages/batches"):
            assert (await run.curl(f"{HEADERS} $ANTHROPIC_BASE_URL/v1/{path} -d {{}}"))[0] == 403
        assert (model.requests, model.refused, len(run.refused)) == ([], [], 6)
        own_tool = {"name": "add", "description": "Add.", "input_schema": {"type": "object"}}
        assert (await ask(run, tools=[own_tool]))[0] == 200


async def test_a_policy_can_choose_the_model(model, proxied):
    rule = {"body": {"model": "claude-haiku-5-5"}, "limit": 1}
    async with proxied(anthropic({"base": "deny-all", "allow": [rule]})) as run:
        names = ("claude-opus-5-6", "claude-haiku-5-5", "claude-haiku-5-5")
        assert [(await ask(run, model=name))[0] for name in names] == [403, 200, 403]


async def test_a_missing_key_is_named(model, proxied):
    del os.environ["ANTHROPIC_API_KEY"]
    async with proxied(anthropic()) as run:
        status, body = await ask(run)
    assert (status, "needs ANTHROPIC_API_KEY" in body) == (401, True)
