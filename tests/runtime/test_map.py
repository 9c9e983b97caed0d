import asyncio
import itertools
import os
import pty
import subprocess
import threading
import time

import pytest

from flue_client import ConfigError, GaveUp, LimitError, MapError
from flue_client.events import ModelRequested, Note, StepFinished
from flue_client.report import lines as display
from flue_client.testing import FakeGitHub, Fault, Turn, bash, finish, give_up

DOUBLE = """
    async def run(flue, count: int = 6):
        async def double(n) -> int:
            return await flue.prompt("Double it.", args={"n": n}, result=int, tools=[])

        return await flue.map(double, range(count), concurrency=3)
"""


async def test_keeps_order_and_bounds_concurrency(client):
    running, most = 0, 0

    async def work(n):
        nonlocal running, most
        running += 1
        most = max(most, running)
        await asyncio.sleep(0.001 * (7 - n % 7))
        running -= 1
        return -n

    async with client() as flue:
        assert await flue.map(work, iter(range(40)), concurrency=5) == [-n for n in range(40)]
        assert await flue.map(work, []) == []
    assert most == 5


async def test_takes_lambdas_plain_functions_and_values_that_are_not_json(client, model):
    model.otherwise = lambda asked: "Said."
    token = object()
    async with client() as flue:
        assert await flue.map(lambda n: flue.prompt(f"Say {n}."), [1, 2]) == ["Said."] * 2
        assert await flue.map(str.upper, ["a", "a"]) == ["A", "A"]
        assert await flue.map(lambda item: item, [token, {(1, 2): b"\xff"}]) == [
            token,
            {(1, 2): b"\xff"},
        ]
        streams = [("a", iter([1, 2])), ("b", (n for n in [3]))]
        assert await flue.map(lambda pair: sum(pair[1]), streams) == [3, 3]


async def test_a_failure_loses_no_other_result(client):
    async def invert(n):
        await asyncio.sleep(n / 1000)
        return 1 / n

    async with client() as flue:
        with pytest.raises(MapError, match="1 of 3 items failed, first 0: ZeroDivision") as caught:
            await flue.map(invert, [1, 0, 4], concurrency=1)
        returned = await flue.map(invert, [0, 2], return_exceptions=True)
    assert caught.value.results == [1, caught.value.failures[1], 0.25]
    assert caught.value.__cause__ is caught.value.failures[1]
    assert isinstance(returned[0], ZeroDivisionError)
    assert returned[1] == 0.5


async def test_an_item_that_awaits_a_cancelled_task_has_failed(client):
    async def work(_):
        (task := asyncio.create_task(asyncio.sleep(60))).cancel()
        await task

    async with client() as flue:
        with pytest.raises(MapError):
            await flue.map(work, [1])


async def test_cancelling_a_map_cancels_its_items(client):
    begun, ended = asyncio.Event(), []

    async def work(n):
        try:
            begun.set()
            await asyncio.sleep(60)
        finally:
            ended.append(n)

    async with client() as flue:
        task = asyncio.create_task(flue.map(work, range(9), concurrency=2))
        await begun.wait()
        task.cancel()
        await asyncio.wait([task])
    assert task.cancelled()
    assert sorted(ended) == [0, 1]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([1], str), {}, "function first"),
        ((str, "abc"), {}, "list of items"),
        ((str, 5), {}, "list of items"),
        ((str, [1]), {"concurrency": 0}, "concurrency"),
        ((str, [1]), {"concurrency": "8"}, "concurrency"),
    ],
)
async def test_bad_arguments(client, arguments, options, message):
    async with client() as flue:
        with pytest.raises(ConfigError, match=message):
            await flue.map(*arguments, **options)


async def test_a_resume_does_only_the_missing_items(project, model, number_in):
    project.workflow(DOUBLE)
    model.otherwise = lambda a: give_up("No.") if number_in(a) == 4 else finish(2 * number_in(a))
    with pytest.raises(MapError) as caught:
        await project.run()
    assert isinstance(caught.value.failures[4], GaveUp)

    model.requests.clear()
    model.otherwise = lambda asked: finish(8)
    assert await project.run(resume=True) == [0, 2, 4, 6, 8, 10]
    assert list(map(number_in, model.requests)) == [4]
    assert sum(end.replayed for end in project.seen(StepFinished)) == 5


async def test_a_resume_knows_items_by_value_and_follows_changed_code(project, model, number_in):
    source = """
        import os

        async def run(flue):
            async def double(n):
                flue.log(f"Doing {n}")
                return await flue.prompt("Double it.", args={"n": n}, result=int, tools=[]) + 0

            results = await flue.map(double, map(int, os.environ["NUMBERS"].split()))
            assert 3 in [result // 2 for result in results]
            return results
    """
    project.workflow(source)
    model.otherwise = lambda asked: finish(2 * number_in(asked))
    os.environ["NUMBERS"] = "1 2"
    with pytest.raises(AssertionError):
        await project.run()

    os.environ["NUMBERS"] = "3 2 1"
    assert await project.run(resume=True) == [6, 4, 2]
    assert [note.text for note in project.seen(Note) if "Doing" in note.text] == ["Doing 3"]

    project.workflow(source.replace("+ 0", "+ 1"))
    assert await project.run(resume=True) == [7, 5, 3]
    assert len(model.requests) == 3


async def test_a_resume_rebuilds_results_that_the_record_cannot_hold(project, model):
    project.workflow("""
        class Box:
            def __init__(self, value):
                self.value = value

        async def run(flue):
            async def work(box):
                return Box(await flue.prompt(f"Say {box.value}.", tools=[]))

            async def pair(n):
                return (n, {n})

            boxes = await flue.map(work, [Box(1), Box(2)])
            return [box.value for box in boxes], await flue.map(pair, [1]) == [(1, {1})]
    """)
    model.otherwise = lambda asked: asked.task[4]
    assert await project.run() == await project.run(resume=True) == (["1", "2"], True)
    assert len(model.requests) == 2


async def test_a_replay_runs_a_map_without_the_model(project, model, number_in):
    project.workflow(DOUBLE)
    model.otherwise = lambda asked: finish(2 * number_in(asked))
    first = await project.run(run_id="first")
    assert await project.run(replay="first") == first
    assert len(model.requests) == 6


async def test_the_first_request_fills_the_cache_for_the_rest(client, model, project):
    project.skill("sort", "Sort the issue into a kind. " * 300)
    model.otherwise = lambda asked: Turn("bug", delay=0.05)
    async with client() as flue:
        await flue.prompt("Something else first.", args={"n": 0}, tools=[])
        await flue.map(lambda n: flue.skill("sort", args={"n": n}, tools=[]), range(8))
    _, leader, *rest = model.billed
    assert leader["cache_creation_input_tokens"] > 2000
    assert {each["cache_read_input_tokens"] for each in rest} == {
        leader["cache_creation_input_tokens"]
    }


async def test_a_rate_limit_pauses_every_item(client, model):
    model.script("Done.", Fault(429, headers={"retry-after": "0.3"}))
    model.otherwise = lambda asked: "Done."
    times = {Note: [], ModelRequested: []}

    def note_time(event):
        times.get(type(event), []).append(time.monotonic())

    async with client(listeners=[note_time]) as flue:
        await flue.map(lambda n: flue.prompt(f"Say {n}.", tools=[]), range(30), concurrency=3)
    (limited,) = times[Note]
    later = [at for at in times[ModelRequested] if at > limited]
    assert len(later) > 1
    assert min(later) - limited > 0.29


async def test_an_item_outlasts_rate_limits_while_others_get_through(client, model):
    limited, turns = itertools.count(1), threading.Semaphore(0)
    done = asyncio.Event()

    def answer(asked):
        if "unlucky" not in asked.task:
            turns.release()
        elif next(limited) <= 12:
            while turns.acquire(blocking=False):
                pass
            assert turns.acquire(timeout=20) and turns.acquire(timeout=20)
            return Fault(429)
        return "Done."

    async def work(name):
        while name == "lucky" and not done.is_set():
            await flue.prompt(name, tools=[])
        result = await flue.prompt(name, tools=[])
        done.set()
        return result

    model.otherwise = answer
    async with client() as flue, asyncio.timeout(30):
        await flue.prompt("Go first.", tools=[])
        assert await flue.map(work, ["lucky", "unlucky"]) == ["Done."] * 2


async def test_the_budget_ends_the_map_even_when_exceptions_are_returned(client, model):
    model.otherwise = lambda asked: Turn("Done.", usage={"output_tokens": 10_000})
    with pytest.raises(LimitError, match="budget"):
        async with client(max_cost=1) as flue:
            await flue.map(flue.prompt, ["Go."] * 500, concurrency=4, return_exceptions=True)
    assert 10 <= len(model.requests) < 10 + 4


async def test_items_edit_their_own_copies(project, model, number_in):
    project.workflow("""
        async def run(flue):
            async def fix(n):
                async with flue.worktree() as copy:
                    await copy.prompt("Fix it.", args={"n": n})
                    return (await copy.shell("git status --short")).stdout.strip()

            return await flue.map(fix, range(4), concurrency=2)
    """)
    project.commit()
    model.otherwise = lambda a: "Done." if a.turn else bash(f"touch fix-{number_in(a)}")
    assert await project.run() == [f"?? fix-{n}" for n in range(4)]
    assert project.git("status", "--short") == ""


async def test_items_open_their_own_pull_requests(project, client):
    async def fix(name):
        async with flue.worktree() as copy:
            await copy.write(name, "Fixed\n")
            await copy.github.open_pull(f"fix-{name}", f"Fix {name}", "")

    with FakeGitHub() as hub:
        os.environ.update(hub.env)
        hub.seed(project.root)
        async with client() as flue:
            await flue.map(fix, ["a", "b", "c"], concurrency=2)
        assert len(hub.pulls) == 3
        for name in "abc":
            assert [file.path for file in hub.git.changes("main", f"fix-{name}")] == [name]


async def test_plain_output_has_progress_and_only_the_first_failures(client, monkeypatch):
    monkeypatch.setattr(display, "PROGRESS_SECONDS", 0)
    lines = []
    async with client(listeners=[display.LineDisplay(lambda line, _: lines.append(line))]) as flue:
        await flue.map(lambda n: 1 / (n % 2), range(40), return_exceptions=True)
    assert "    40 of 40, 20 failed, $0.00" in lines
    assert sum("division by zero" in line for line in lines) == display.FAILURES_SHOWN


def test_a_terminal_shows_a_bar(project):
    project.workflow("""
        import asyncio, os

        async def run(flue):
            async def work(n):
                while n and not os.path.exists("seen"):
                    await asyncio.sleep(0.02)

            await flue.map(work, range(2))
    """)
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm"}
    with project.start("run", "work", stderr=theirs, stdin=subprocess.DEVNULL, env=env) as process:
        os.close(theirs)
        screen = b""
        try:
            while b"1 of 2" not in screen:
                screen += os.read(ours, 4096)
        finally:
            project.write("seen", "")
    os.close(ours)
    assert "█" * 15 in screen.decode(errors="replace")
    assert process.returncode == 0
