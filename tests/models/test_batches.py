import asyncio
import os
import signal
import time

import pytest

from flue_client import ConfigError, LimitError, MapError, ModelError
from flue_client.events import ModelUsed, RunFinished
from flue_client.models import batch_api, batches
from flue_client.testing import Fault, Turn, bash, call, finish, give_up

WORKFLOW = """
    async def run(flue, count: int = 5, batch: bool = True, timeout: float = 60):
        async def double(n) -> int:
            return await flue.prompt("Double it.", args={"n": n}, result=int, timeout=timeout)

        return await flue.map(double, range(count), concurrency=2, batch=batch)
"""
DOUBLED = [0, 2, 4, 6, 8]


@pytest.fixture(autouse=True)
def doubling(project, model, number_in):
    """Each item takes two turns."""
    project.workflow(WORKFLOW)
    model.otherwise = lambda asked: (
        finish(int(asked.results[0]["content"].split()[0]))
        if asked.turn
        else bash(f"echo $((2 * {number_in(asked)}))")
    )
    yield
    assert not model.refused


@pytest.fixture
def late_job(tmp_path):
    """A job that began an hour ago."""
    installed = tmp_path / "runner/flue/venv/pyvenv.cfg"
    installed.parent.mkdir(parents=True)
    installed.touch()
    os.utime(installed, (time.time() - 3600,) * 2)
    return {"GITHUB_ACTIONS": "true", "RUNNER_TEMP": str(tmp_path / "runner")}


def cost(project):
    return project.seen(RunFinished)[0].usage.cost


async def test_each_round_is_one_batch_at_half_price(project, model):
    script = model.otherwise
    counts = {"input_tokens": 1000, "output_tokens": 100}
    counts |= {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
    model.otherwise = lambda asked: Turn(script(asked), usage=counts)
    assert await project.run(args={"batch": False}) == DOUBLED
    assert (cost(project), model.batches.sizes) == (pytest.approx(0.03), [])
    assert await project.run() == DOUBLED
    assert (cost(project), model.batches.sizes) == (pytest.approx(0.015), [5, 5])
    assert len({used.step for used in project.seen(ModelUsed)}) == 5


async def test_the_shared_prefix_is_cached_for_an_hour_and_priced_so(client, model):
    model.otherwise = lambda asked: "Done."
    async with client() as flue:
        long = "Read this. " * 900
        await flue.map(lambda n: flue.prompt(long, args=n, tools=[]), range(3), batch=True)
    first, *others = model.billed
    written = first["cache_creation_input_tokens"]
    assert [each["cache_read_input_tokens"] for each in others] == [written] * 2
    rest = sum(each["input_tokens"] * 2 + each["output_tokens"] * 10 for each in model.billed)
    assert flue.usage.cost == pytest.approx((written * (4 + 2 * 0.1) + rest) / 2e6)


async def test_work_between_rounds_stays_bounded(client, model):
    running, most = 0, 0

    async def look() -> str:
        nonlocal running, most
        running += 1
        most = max(most, running)
        await asyncio.sleep(0.005)
        running -= 1
        return "Seen."

    async def work(n):
        return await flue.prompt(f"Look at {n}.", tools=[look])

    model.otherwise = lambda asked: "Done." if asked.turn else call("look")
    async with client() as flue:
        await flue.map(work, range(20), concurrency=3, batch=True)
    assert (most, model.batches.sizes) == (3, [20, 20])


async def test_gathered_calls_and_inner_maps_share_a_round(client, model):
    async def ask(text):
        return await flue.prompt(text, tools=[])

    async def work(n):
        return await asyncio.gather(ask("a"), flue.map(ask, ["b", "b", "c"], concurrency=1))

    model.otherwise = lambda asked: asked.task[0]
    async with client() as flue:
        results = await flue.map(work, range(3), concurrency=1, batch=True)
        assert await ask("d") == "d"
    assert results == [["a", ["b", "b", "c"]]] * 3
    assert model.batches.sizes == [12]


async def test_items_that_wait_for_each_other_do_not_hang(client, model, monkeypatch):
    monkeypatch.setattr(batches, "LINGER_SECONDS", 0.01)
    model.otherwise = lambda asked: "Done."
    lock = asyncio.Lock()

    async def work(n):
        async with lock:
            return await flue.prompt("Go.", tools=[])

    async with client() as flue:
        assert await flue.map(work, range(2), batch=True) == ["Done."] * 2


@pytest.mark.parametrize("turns", [["Done."], [call("task", prompt="Help."), "Helped.", "Done."]])
async def test_waiting_counts_toward_no_timeout(client, model, turns):
    *earlier, waited_for = turns[:2]
    model.script(*earlier, Turn(waited_for, delay=1.2), *turns[2:])
    async with client() as flue:
        await flue.shell("true")
        results = await flue.map(
            lambda text: flue.prompt(text, tools=["task"], timeout=1), ["Go."], batch=True
        )
    assert results == ["Done."]


async def test_failed_and_expired_entries_are_sent_again(project, model):
    model.script(Fault(529), when='"n": 1')
    model.script(Turn("Too late.", breaks="close"), when='"n": 2')
    assert await project.run() == DOUBLED
    assert model.batches.sizes == [5, 5, 2]


@pytest.mark.parametrize(("fault", "tries"), [(Fault(400, "Wrong."), 1), (Fault(500), 4)])
async def test_an_entry_that_cannot_succeed_fails_its_item_alone(project, model, fault, tries):
    model.script(*[fault] * tries, when='"n": 1')
    with pytest.raises(MapError, match=fault.message) as caught:
        await project.run(args={"count": 3})
    assert caught.value.results[::2] == [0, 4]
    assert isinstance(caught.value.failures[1], ModelError)
    assert len(model.requests) == 4 + tries


async def test_batches_are_sized_to_the_budget(client, model):
    model.otherwise = lambda asked: Turn("Done.", usage={"output_tokens": 3000})
    with pytest.raises(LimitError, match="budget"):
        async with client(max_cost=0.5) as flue:
            await flue.map(lambda n: flue.prompt(f"Do {n}.", tools=[]), range(200), batch=True)
    assert model.batches.sizes[0] > 15
    assert 0.5 <= flue.usage.cost < 0.52


async def test_a_round_that_is_too_large_is_split(project, model, monkeypatch):
    monkeypatch.setattr(batch_api, "MOST_ENTRIES", 3)
    assert await project.run() == DOUBLED
    assert max(model.batches.sizes) == 3
    assert sum(model.batches.sizes) == 10


async def test_a_batch_whose_id_was_lost_is_not_paid_twice(project, model):
    model.batches.answers_to_lose = 2
    assert await project.run() == DOUBLED
    assert model.batches.sizes == [5, 5]


async def test_the_run_stops_before_the_deadline_and_a_resume_picks_up(project, model, late_job):
    os.environ.update(late_job)
    # Each attempt polls a new batch once, and finds it ended in the next.
    with pytest.raises(LimitError, match="out of time, and msgbatch_"):
        await project.run()
    with pytest.raises(LimitError, match="out of time"):
        await project.run(resume=True)
    assert await project.run(resume=True) == DOUBLED
    assert model.batches.sizes == [5, 5]
    assert project.seen(RunFinished)[0].usage.requests == 10


def test_the_command_exits_3_at_the_deadline(project, late_job):
    done = project.flue("run", "work", env=os.environ | late_job)
    assert done.returncode == 3, done.stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
async def test_a_stopped_run_picks_its_batch_up(project, model, ending):
    model.batches.held = True
    with project.start("run", "work") as process:
        assert any("Waiting for msgbatch_" in line for line in process.stderr)
        process.send_signal(ending)
    model.batches.held = False
    assert await project.run(resume=True) == DOUBLED
    assert model.batches.sizes == [5, 5]


async def test_a_batch_that_is_gone_is_sent_again(project, model, late_job, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(LimitError):
        for name, value in late_job.items():
            patch.setenv(name, value)
        await project.run()
    model.batches.submitted.clear()
    assert await project.run(resume=True) == DOUBLED


async def test_a_resume_does_not_take_the_reply_that_failed_the_item(project, model):
    model.script(give_up("Not today."), when='"n": 1')
    with pytest.raises(MapError, match="Not today"):
        await project.run()
    assert await project.run(resume=True) == DOUBLED
    assert model.batches.sizes == [5, 4, 1, 1]


async def test_worktrees_and_other_providers_are_errors(client):
    async def copying(_):
        async with flue.worktree():
            pass

    async with client() as flue:
        with pytest.raises(MapError, match=r"worktree\(\) cannot be used with batch=True") as error:
            await flue.map(copying, [1], batch=True)
        with pytest.raises(MapError, match="needs an anthropic/ model"):
            await flue.map(lambda text: flue.prompt(text, model="ollama/x"), ["Go."], batch=True)
    assert error.value.exit_code == ConfigError.exit_code
