import pytest

from flue_client import ConfigError
from flue_client.events import RunFinished
from flue_client.testing import Turn, web_fetch, web_search

FREE = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 0}


async def test_they_are_off_unless_asked_for(model, ask):
    model.script("Done.")
    await ask(tools=None)
    assert not {"web_search", "web_fetch"} & set(model.requests[0].tools)


async def test_a_paused_turn_goes_on_and_searches_are_billed(model, ask, project):
    asked, fetched = web_fetch("https://example.com/", "Version 2 is out.")
    searched = ["Searching.", *web_search("latest", "https://example.com/")]
    model.script(
        Turn([*searched, asked], "pause_turn", usage=FREE), Turn([fetched, "It is 2."], usage=FREE)
    )
    assert await ask(tools=["web_search", "web_fetch"]) == "It is 2."
    assert model.requests[1].body["messages"][-1]["content"][-1] == asked
    usage = project.seen(RunFinished)[0].usage
    assert (usage.web_searches, usage.cost) == (1, pytest.approx(0.01, abs=1e-4))


async def test_a_batch_does_not_halve_the_price_of_a_search(model, client):
    model.script(Turn([*web_search("latest"), "None."], usage=FREE))
    async with client() as flue:
        await flue.map(lambda text: flue.prompt(text, tools=["web_search"]), ["Go."], batch=True)
    assert flue.usage.cost == pytest.approx(0.01)


@pytest.mark.parametrize("tool", ["web_search", "web_fetch"])
async def test_a_provider_that_lacks_one_says_so(service, ask, tool):
    service.script("Done.")
    if service.provider == "anthropic" or (service.provider, tool) == ("vertex", "web_search"):
        assert await ask(tools=[tool]) == "Done."
    else:
        with pytest.raises(ConfigError, match=f"has no {tool}"):
            await ask(tools=[tool])


async def test_the_manuals_example(model, documented):
    model.script([*web_search("click"), *web_fetch("https://example.com/", "Faster."), "Speed."])
    assert await documented.run("news", args={"package": "click"}) == "Speed."
