import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from flue_client import ConfigError, MCPServer, agent, use_mcp, use_model
from flue_client.events import WriteFinished
from flue_client.testing import call

COMMAND = [sys.executable, str(Path(__file__).with_name("notes_server.py"))]
HEADERS = {"Authorization": "Bearer made-up-mcp-token"}
ADD = call("notes_add", text="Same.")


@pytest.fixture
def url():
    with subprocess.Popen([*COMMAND, "http"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"
        finally:
            process.kill()


@pytest.fixture(params=["stdio", "http"])
def server(request):
    if request.param == "stdio":
        return MCPServer(COMMAND)
    return MCPServer(request.getfixturevalue("url"), headers=HEADERS)


def answers(model):
    return [result["content"] for asked in model.requests for result in asked.results]


async def test_tools_work_and_the_server_lasts_for_the_run(server, model, client, project):
    model.script([ADD, ADD, call("picture"), call("refuse"), call("notes_add")], "Done.")
    model.script(call("count"), "Done.")
    async with client() as flue:
        await flue.prompt("Take notes.", tools=[server])
        await flue.prompt("Count them.", tools=["read", server])
    one, two, picture, refusal, invalid, count = answers(model)
    assert (one, two, count) == ("1 notes", "2 notes", "2")
    assert picture[0]["source"]["media_type"] == "image/png"
    assert "No such notebook." in refusal
    assert "text" in invalid
    assert [result.get("is_error") for result in model.requests[1].results][3:] == [True, True]
    assert model.requests[0].body["tools"][0]["description"] == "Keep a note."
    assert project.seen(WriteFinished)[0].action == "notes.add"


async def test_a_dry_run_calls_only_what_is_read_only(model, client, project):
    model.script([ADD, call("count")], "Done.")
    async with client(dry_run=True) as flue:
        await flue.prompt("Take notes.", tools=[MCPServer(COMMAND)])
    held_back, count = answers(model)
    assert "dry run" in held_back
    assert count == "0"
    assert project.seen(WriteFinished)[0].details["arguments"] == {"text": "Same."}


async def test_a_dead_server_is_a_tool_error(server, model, ask):
    model.script(call("die"), call("count"), "Done.")
    assert await ask(tools=[server]) == "Done."
    died, afterwards = answers(model)
    assert died.startswith("The MCP server")
    if server.url:
        assert afterwards.startswith("The MCP server 127.0.0.1 failed")
    else:
        assert died.endswith("Out of ink.")
        assert afterwards == "0"


async def test_a_slow_call_is_a_tool_error(url, model, ask):
    model.script("Started.", call("stall"), call("count"), "Done.")
    await ask(tools=[MCPServer(url, headers=HEADERS)])
    assert await ask(tools=[MCPServer(url, headers=HEADERS, timeout=2)]) == "Done."
    assert answers(model) == ["The MCP server 127.0.0.1 did not answer in 2 s.", "0"]
    with pytest.raises(ConfigError, match=r"The MCP server 127\.0\.0\.1 failed \(HTTP 401"):
        await ask(tools=[MCPServer(url)])


@pytest.mark.parametrize(
    ("server", "message"),
    [
        (MCPServer("no-such-program --flag"), "no-such-program failed .*No such file"),
        (MCPServer(["sh", "-c", "echo Set NOTES_DIR. >&2"]), "last words: Set NOTES_DIR"),
        (MCPServer(["sh", "-c", "cat > /dev/null"], timeout=0.2), "did not answer in 0.2 s"),
        (MCPServer(COMMAND, tools=["cuont"]), "has no tool 'cuont'; did you mean 'count'"),
        (7, "a name, a function or an MCPServer"),
    ],
)
async def test_a_server_that_does_not_start_stops_the_call(model, ask, server, message):
    with pytest.raises(ConfigError, match=message):
        await ask(tools=[server])
    assert not model.requests


@pytest.mark.parametrize(
    "options",
    [
        {"target": ""},
        {"target": "notes 'unclosed"},
        {"target": "notes", "headers": HEADERS},
        {"target": "notes", "env": {"TOKEN": None}},
        {"target": "notes", "tools": "count"},
        {"target": "notes", "timeout": 0},
    ],
)
def test_a_bad_declaration(options):
    with pytest.raises(ConfigError):
        MCPServer(**options)


async def test_an_agent_gets_one_process_that_sees_only_what_it_is_given(model, client, project):
    @agent
    def scribe():
        use_model("claude-sonnet-5-6")
        env = {"NOTES_TOKEN": "made-up-notes-token"}
        use_mcp(MCPServer(COMMAND, name="pad", tools=["surroundings"], env=env))
        return "Look around."

    model.script(call("pad_surroundings"), call("pad_surroundings"), "Done.")
    async with client() as flue:
        await flue.session(agent=scribe).prompt("Go.")
    assert model.requests[0].tools == ["pad_surroundings", "finish", "give_up"]
    first, second = map(json.loads, answers(model))
    assert first == second
    assert first["env"]["NOTES_TOKEN"] == "[redacted]"
    assert "ANTHROPIC_API_KEY" not in first["env"]
    assert not Path(first["cwd"]).is_relative_to(project.root)
    with pytest.raises(ProcessLookupError):
        os.kill(first["pid"], 0)


async def test_a_replay_needs_no_server(model, project, tmp_path):
    (script := tmp_path / "server.py").write_text(Path(COMMAND[1]).read_text())
    project.workflow(f"""
        from flue_client import MCPServer

        async def run(flue):
            return await flue.prompt("Go.", tools=[MCPServer({[sys.executable, str(script)]})])
    """)
    model.script(ADD, "Done.")
    await project.run(run_id="first")
    script.unlink()
    assert await project.run(replay="first") == "Done."


async def test_the_manuals_example(model, documented, url):
    os.environ.update(NOTES_URL=url, NOTES_TOKEN="made-up-mcp-token")
    model.script(call("count"), lambda asked: f"{asked.last} notes")
    assert await documented.run("lookup", args={"question": "How many?"}) == "0 notes"
