import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from flue_client import ConfigError, MapError, RunOptions, StateConflict, connect
from flue_client.events import Note, StateConflicted, WriteFinished
from flue_client.testing import FakeGitHub

COUNT = """
    import os

    async def run(flue):
        flue.state["runs"] = flue.state.get("runs", 0) + 1
        assert not os.environ.get("FAIL")
        return flue.state["runs"]
"""


@pytest.fixture
def hub():
    with FakeGitHub() as hub:
        os.environ.update(hub.env, GITHUB_ACTIONS="true")
        yield hub


@pytest.fixture(params=["laptop", "actions"])
def anywhere(request):
    if request.param == "actions":
        request.getfixturevalue("hub")


@pytest.fixture
def client(project):
    def client(name="work", **options):
        return connect(RunOptions(**{"repo": project.root} | options), name=name)

    return client


@pytest.fixture
def kept(client):
    async def kept(*name, **options):
        async with client(*name, **options) as flue:
            return flue.state

    return kept


async def test_is_saved_only_by_a_real_run_that_succeeds(project, anywhere, monkeypatch):
    project.workflow(COUNT)
    assert await project.run(run_id="first") == 1
    assert await project.run(dry_run=True) == 2
    (shown,) = project.seen(WriteFinished)
    assert (shown.dry_run, shown.details["changed"]) == (True, {"runs": 2})
    with monkeypatch.context() as patch, pytest.raises(AssertionError):
        patch.setenv("FAIL", "1")
        await project.run()
    assert await project.run(replay="first") == 1
    assert await project.run(resume="first") == 1
    assert [await project.run() for _ in range(3)] == [2, 3, 4]


async def test_belongs_to_one_workflow_of_one_repository(project, client, kept, tmp_path):
    project.git("remote", "add", "origin", "https://github.com/acme/widgets")
    async with client() as flue:
        assert type(flue.state) is dict
        flue.state["seen"] = [1]
    project.git("clone", "-q", ".", clone := tmp_path / "clone")
    assert await kept("other") == await kept(repo=clone) == {}
    project.git("-C", clone, "remote", "set-url", "origin", "git@github.com:Acme/widgets.git")
    assert await kept(repo=clone) == {"seen": [1]}


async def test_in_actions_it_outlives_the_runner(client, kept, hub, tmp_path):
    async with client() as flue:
        flue.state["note"] = "naïve ✓"
    os.environ["FLUE_HOME"] = str(tmp_path / "next-runner")
    assert await kept() == {"note": "naïve ✓"}


def test_a_workflow_without_state_does_not_load_it(project):
    project.workflow("async def run(flue): pass")
    program = "import asyncio, sys, flue_client; asyncio.run(flue_client.run_workflow('work'));"
    command = [sys.executable, "-c", program + "print(*sys.modules)"]
    loaded = subprocess.check_output(command, cwd=project.root, text=True).split()
    optional = ("state", "fanout", "models.batches", "tools.mcp")
    assert "flue_client.runtime.client" in loaded
    assert not {f"flue_client.{name}" for name in optional} & set(loaded)


async def test_concurrent_runs_merge_by_key(client, kept, anywhere):
    async with client() as flue:
        flue.state.update(seen={"old": 1, "gone": 1}, flag=1, stale=True)
    async with client() as one, client() as other:
        one.state["seen"]["a"] = other.state["seen"]["b"] = 2
        one.state["version"] = other.state["version"] = "v2"
        one.state["flag"] = True
        del one.state["seen"]["gone"], other.state["stale"]
    state = await kept()
    assert state == {"seen": {"old": 1, "a": 2, "b": 2}, "flag": True, "version": "v2"}
    assert state["flag"] is True


async def test_runs_that_save_at_the_same_moment_lose_nothing(client, kept, anywhere):
    together = asyncio.Barrier(3)

    async def work(name):
        async with client() as flue:
            flue.state[name] = True
            await together.wait()

    await asyncio.gather(*map(work, "abc"))
    assert await kept() == dict.fromkeys("abc", True)


async def test_a_conflict_is_an_error_that_a_resume_settles(project, anywhere, monkeypatch):
    project.workflow(COUNT)
    with monkeypatch.context() as patch, pytest.raises(AssertionError):
        patch.setenv("FAIL", "1")
        await project.run(run_id="slow")
    assert await project.run() == 1
    with pytest.raises(StateConflict, match=r"flue.state\['runs'\]"):
        await project.run(resume="slow")
    assert project.seen(StateConflicted)[0].unsaved == {"runs": 1}
    assert await project.run(resume="slow") == 2
    assert await project.run() == 3


async def test_what_items_put_into_the_state_survives_a_resume(project, model, kept):
    project.workflow("""
        async def run(flue):
            async def work(n):
                flue.state[str(n)] = await flue.prompt(f"Say {n}.", tools=[])

            await flue.map(work, range(3))
    """)
    model.script("zero", when="Say 0")
    model.script("two", when="Say 2")
    with pytest.raises(MapError):
        await project.run()
    model.script("one")
    await project.run(resume=True)
    assert await kept() == {"0": "zero", "1": "one", "2": "two"}


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({7: "seen"}, r"flue.state\['x'\] has the key 7"),
        ([{1, 2}], r"flue.state\['x'\]\[0\] is a set"),
        (float("nan"), "is nan"),
        (json.loads("[" * 60 + "]" * 60), "nested"),
    ],
)
async def test_what_json_cannot_hold_is_refused(client, kept, value, message):
    with pytest.raises(ConfigError, match=message):
        async with client() as flue:
            flue.state["x"] = value
    assert await kept() == {}


async def test_secrets_are_not_kept(client, kept):
    os.environ["DEPLOY_TOKEN"] = "made-up-token-123456"
    async with client() as flue:
        flue.state["log"] = "used made-up-token-123456"
    assert await kept() == {"log": "used [redacted]"}


async def test_a_save_that_was_cut_short_leaves_the_earlier_state(client, kept):
    for count in range(1, 6):
        async with client() as flue:
            flue.state["count"] = count
    logs = Path(os.environ["FLUE_HOME"]).glob("state/*/journal.jsonl")
    older, newer = sorted(logs, key=Path.read_text)
    assert older.read_text().count("\n") == 1
    newer.write_text(newer.read_text()[:-3])
    assert await kept() == {"count": 4}


async def test_an_empty_state_file_is_reported(project):
    project.workflow(COUNT)
    await project.run()
    [log] = Path(os.environ["FLUE_HOME"]).glob("state/*/journal.jsonl")
    log.write_text("")
    assert await project.run() == 1
    [note] = project.seen(Note)
    assert note.warning and f"state/{log.parent.name} is empty or cut short" in note.text
