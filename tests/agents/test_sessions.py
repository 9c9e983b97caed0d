import asyncio
import json
import os
import re
import shutil
from contextlib import aclosing
from pathlib import Path

import pytest
from pydantic import BaseModel

from flue_client import ConfigError, FlueError, GaveUp, ModelError, events
from flue_client.testing import Fault, Turn, bash, call, finish, give_up

FORMAT_1 = Path(__file__).with_name("conversation-format-1.jsonl")


class Verdict(BaseModel):
    guilty: bool


def stored():
    return sorted(Path(os.environ["FLUE_HOME"]).glob("conversations/*/journal.jsonl"))


def notes(project):
    return [note.text for note in project.seen(events.Note)]


async def test_each_call_sees_the_earlier_ones_and_has_its_own_type(client, project, model, said):
    project.skill("judge", "Weigh the evidence.")
    model.script("Noted.", finish({"guilty": True}), finish(3), "Bye.")
    async with client() as flue:
        session = flue.session()
        assert await session.prompt("The butler ran.") == "Noted."
        assert await session.skill("judge", result=Verdict) == Verdict(guilty=True)
        assert await session.prompt("Years?", result=int) == 3
        assert await session.prompt("Thanks.") == "Bye."
        history = await session.history()
    assert said()[:2] == ["The butler ran.", "Noted."]
    assert said(history)[-3:] == ["Years?", "Thanks.", "Bye."]
    assert not model.refused and not stored()


async def test_an_id_goes_on_in_a_later_run_and_says_so(client, project, model, said):
    model.script("Hello.", "Again.", "Who?")
    async with client() as flue:
        await flue.session(17).prompt("One")
    assert notes(project) == ["Beginning the conversation '17' anew."]
    async with client() as flue:
        await flue.session("17").prompt("Two")
        assert said() == ["One", "Hello.", "Two"]
        assert notes(project) == ["Continuing the conversation '17' (1 earlier message)."]
        await flue.session("18").prompt("Three")
        assert said() == ["Three"]


async def test_any_string_is_a_safe_id_of_its_own(client, model, said):
    ids = ["", ".", "../../x", "a/b", "A/b", "nul\0", "\ud800", "\ud801", "é" * 5000]
    model.otherwise = lambda asked: "Yes."
    async with client() as flue:
        for id in ids:
            await flue.session(id).prompt("Hi", tools=[])
            assert said() == ["Hi"]
    assert len(stored()) == len(ids)


async def test_an_id_belongs_to_its_repository(client, project, model, said, tmp_path):
    model.otherwise = lambda asked: "Yes."
    project.git("remote", "add", "origin", "https://github.com/acme/widgets")
    clone, other = tmp_path / "clone", tmp_path / "other"
    shutil.copytree(project.root, clone)
    shutil.copytree(project.root, other)
    project.git("-C", other, "remote", "set-url", "origin", "https://github.com/acme/gadgets")
    for root, expected in [(project.root, 1), (clone, 3), (other, 1)]:
        async with client(repo=root) as flue:
            await flue.session("7").prompt("Hi", tools=[])
        assert len(said()) == expected


async def test_clear_deletes_what_was_said(client, model, said):
    model.script("Hello.", "Who?")
    async with client() as flue:
        session = flue.session("x")
        await session.prompt("My password hint is the cat.")
        await session.clear()
        assert await session.history() == []
    assert "the cat" not in stored()[0].read_text()
    async with client() as flue:
        await flue.session("x").prompt("Two")
    assert said() == ["Two"]


async def test_a_dry_run_goes_on_from_the_store_and_leaves_it_alone(client, model, said):
    model.otherwise = lambda asked: "Yes."
    async with client() as flue:
        await flue.session("x").prompt("Real", tools=[])
    before = stored()[0].read_bytes()
    async with client(dry_run=True) as flue:
        await flue.session("x").prompt("Dry", tools=[])
        await flue.session("x").prompt("Drier", tools=[])
        assert said() == ["Real", "Yes.", "Dry", "Yes.", "Drier"]
        await flue.session("x").clear()
        await flue.session("new").prompt("Dry", tools=[])
    assert [file.read_bytes() for file in stored()] == [before]


async def test_messages_are_taken_one_at_a_time(client, model, said):
    model.otherwise = lambda asked: Turn(f"Reply {asked.turn}", delay=0.02)
    async with client() as flue:
        calls = [flue.session("x").prompt(f"Message {n}", tools=[]) for n in range(3)]
        assert await asyncio.gather(*calls) == ["Reply 0", "Reply 1", "Reply 2"]
    assert said() == ["Message 0", "Reply 0", "Message 1", "Reply 1", "Message 2"]


def test_processes_take_turns_too(project, model, agents):
    agents()
    model.otherwise = lambda asked: Turn(f"Reply {asked.turn}", delay=0.5)
    senders = [project.start("run", "counter", "--id", "x", "-m", "Hi") for _ in range(3)]
    replies = sorted(sender.communicate(timeout=100)[0] for sender in senders)
    assert replies == ["Reply 0\n", "Reply 1\n", "Reply 2\n"]


async def test_a_crash_at_any_byte_leaves_a_conversation_that_goes_on(client, model, agents):
    agents()
    model.script([call("add"), call("add")], finish(2), call("add"), "Three.")
    async with client() as flue:
        await flue.session("x", agent="counter").prompt("Count", result=int)
        await flue.session("x", agent="counter").prompt("More")
    (file,) = stored()
    whole = file.read_bytes()
    ends = [index + 1 for index, byte in enumerate(whole) if byte == ord("\n")]
    model.otherwise = lambda asked: "Here."
    for size in [0, *ends, *(end - 9 for end in ends)]:
        file.write_bytes(whole[:size])
        async with client() as flue:
            assert await flue.session("x", agent="counter").prompt("There?") == "Here."
        request = json.dumps(model.requests[-1].body)
        # The state is exactly what the results in the history have set.
        newest = request.rpartition("has counted ")[2] if "changed" in request else "0"
        assert int(newest[0]) == request.count("Counted.")
    assert not model.refused


async def test_a_conversation_of_format_1_opens(client, model, agents, said):
    agents()
    model.script("Hi.", call("add"), "Two.")
    async with client() as flue:
        await flue.session("x", agent="counter").prompt("Make the file.")
        shutil.copy(FORMAT_1, stored()[0])
        await flue.session("x", agent="counter").prompt("Another")
    assert said()[0] == "One went by."
    assert "Another" in said() and "Taken back." not in said()
    assert "has counted 2 goats" in model.requests[-1].last
    # Another digest of the same tools would pass for a change, and drop the stored thinking.
    digests = re.findall(r'"tools":"(\w+)"', stored()[0].read_text())
    assert len(digests) > FORMAT_1.read_text().count('"tools":')
    assert len(set(digests)) == 1


async def test_a_newer_format_is_refused_and_kept(client, model):
    model.script("Hi.")
    async with client() as flue:
        await flue.session("x").prompt("Hi")
        stored()[0].write_text('{"format":2}\n')
        with pytest.raises(ConfigError, match="upgrade flue"):
            await flue.session("x").prompt("Hi")
    assert stored()[0].read_text() == '{"format":2}\n'


async def test_secrets_are_not_stored(client, model):
    os.environ["DEPLOY_TOKEN"] = "made-up-Secret-123"
    model.script("Hi.")
    async with client() as flue:
        await flue.session("x").prompt("Use made-up-Secret-123")
    assert "Use [redacted]" in stored()[0].read_text()


async def test_a_message_that_the_model_cannot_take_is_not_kept(client, model, said):
    model.script("Hi.", Fault(400, "Bad image."), give_up("No."), "Fine.")
    async with client() as flue:
        session = flue.session("x")
        await session.prompt("One")
        with pytest.raises(ModelError):
            await session.prompt("Poison")
        with pytest.raises(GaveUp):
            await session.prompt("Declined")
        await session.prompt("Two")
    assert said() == ["One", "Hi.", "Declined", "Two"]


async def test_a_long_conversation_is_summarised_in_a_later_run(client, model, said):
    model.script(Turn("Hi.", usage={"input_tokens": 900_000}), "They said one.", "Fine.", "Yes.")
    for text in ("One", "Two", "Three"):
        async with client() as flue:
            await flue.session("x").prompt(text, tools=[])
    assert said() == ["Two", "Your summary of the conversation so far:", "Fine.", "Three"]


async def test_mistakes_get_a_sentence(client, model):
    model.script(call("again"), "Done.")
    async with client() as flue:
        with pytest.raises(ConfigError, match="id is text"):
            flue.session(print)
        with pytest.raises(ConfigError, match="data is a dict of arguments"):
            flue.session(data={"a": 1})
        session = flue.session()

        async def again():
            return await session.prompt("Inside")

        await session.prompt("Outside", tools=[again])
    assert "cannot use the session that is waiting" in model.requests[-1].last
    with pytest.raises(FlueError, match=r"clear\(\) was never awaited"):
        async with client() as flue:
            flue.session().clear()


async def test_a_stream_yields_the_events_of_its_own_call(client, model):
    model.script(finish(1), ["Looking.", bash("echo hi")], "It says hi.", when="Mine")
    model.script(Turn("Other text."), when="Other")
    async with client() as flue:
        session = flue.session()
        await session.prompt("Mine", result=int)
        other = asyncio.create_task(flue.prompt("Other"))
        seen = [event async for event in session.stream("Run it.")]
        await other
    kinds = " ".join(type(event).__name__ for event in seen).replace("TextDelta " * 2, "Text ")
    assert kinds == "Text ModelUsed ToolStarted ToolFinished Text ModelUsed StepFinished"
    assert "".join(getattr(event, "text", "") for event in seen) == "Looking.It says hi."
    assert seen[-1].result == "It says hi."


@pytest.mark.parametrize("reply", ["KEY", "It is KEY, I think.", "KEY, not made-up", "made-up-s"])
async def test_a_secret_that_is_streamed_in_pieces_is_redacted(client, model, monkeypatch, reply):
    monkeypatch.setenv("DEPLOY_KEY", secret := "made-up-secret-value-123")
    model.script(reply.replace("KEY", secret))
    async with client() as flue:
        seen = [event async for event in flue.session().stream("Tell me.")]
    said = "".join(event.text for event in seen if isinstance(event, events.TextDelta))
    assert said == reply.replace("KEY", "[redacted]")


async def test_a_stream_raises_its_failure(client, model):
    model.script(give_up("Too hard."))
    async with client() as flue:
        with pytest.raises(GaveUp):
            async for _ in flue.session().stream("Try."):
                pass


@pytest.mark.parametrize(
    ("turn", "leave_at"),
    [
        (Turn("Endless", breaks="silence"), events.TextDelta),
        (bash("sleep 600"), events.ToolStarted),
    ],
)
async def test_leaving_a_stream_cancels_the_work(client, model, said, turn, leave_at):
    model.script(turn, "Still here.")
    async with client() as flue:
        session = flue.session("x")
        async for event in session.stream("One"):
            if isinstance(event, leave_at):
                break
        assert await session.prompt("Two") == "Still here."
    assert said() == ["One", "Two"]


async def test_a_paused_reply_that_is_left_does_not_block_the_next(client, model):
    search = {"type": "server_tool_use", "name": "web_search", "input": {"query": "x"}}
    model.script(Turn([search], "pause_turn"), Turn("More", breaks="silence"), "Still here.")
    async with client() as flue:
        session = flue.session()
        async with aclosing(session.stream("One")) as stream:
            async for event in stream:
                if isinstance(event, events.TextDelta):
                    break
        await session.prompt("Two")
    assert "server_tool_use" not in json.dumps(model.requests[-1].body["messages"])


async def test_a_stream_that_is_still_held_ends_with_the_run(client, project, model):
    model.script(Turn("Endless", breaks="silence"))
    async with client() as flue:
        stream = flue.session("x").stream("One")
        await anext(stream)
    assert project.seen(events.StepFinished)[0].error_type == "CancelledError"
    await stream.aclose()
