import os
import signal
import subprocess
import time

import psycopg
import pytest

SLOW = """
import asyncio, os
from pathlib import Path

async def run(flue, folder: Path):
    answer = await flue.prompt("Think.")
    await flue.shell("echo kept > note")
    (folder / f"{os.getpid()}.pid").touch()
    while not (folder / "gate").exists():
        await asyncio.sleep(0.05)
    return answer + await flue.read("note")
"""
TICKS = """
from flue_client.project.triggers import ScheduleTrigger

# `on.schedule` takes no seconds.
triggers = [ScheduleTrigger(cron="*/3 * * * * *")]

async def run(flue):
    return flue.event.cron
"""


@pytest.fixture
def midway(project, model, tmp_path, until):
    """Starts a run, and gives its id and process once it has been paid for."""
    project.workflow(SLOW)
    model.script("Thought. ")

    def start(worker):
        run_id = worker.start(folder=str(tmp_path))
        return run_id, int(until(lambda: next(tmp_path.glob("*.pid"), None)).stem)

    return start


@pytest.fixture
def finishes(model, tmp_path):
    def check(worker, run_id):
        (tmp_path / "gate").touch()
        assert worker.result(run_id) == "Thought. kept\n"
        assert len(model.requests) == 1
        assert "Attempt 2" in worker.get(f"/runs/{run_id}/report").text

    return check


def is_gone(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] in (b"", b"Z")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_run_ends_with_its_worker_and_goes_on_after_a_restart(
    serve, midway, finishes, until, number
):
    worker = serve()
    run_id, pid = midway(worker)
    assert worker.stop(number) == (0 if number == signal.SIGTERM else -number)
    until(lambda: is_gone(pid))
    assert "Traceback" not in worker.log
    finishes(serve(), run_id)


def test_a_run_whose_own_process_dies_is_resumed(serve, midway, finishes):
    worker = serve()
    run_id, pid = midway(worker)
    os.kill(pid, signal.SIGKILL)
    finishes(worker, run_id)
    assert f"{run_id} work will be resumed. Its process ended with -9." in worker.log


def test_another_machine_takes_over_only_once_a_worker_is_dead(
    serve, postgres, midway, finishes, tmp_path
):
    first = serve("--database", postgres)
    run_id, _ = midway(first)
    second = serve("--database", postgres, env=os.environ | {"FLUE_HOME": str(tmp_path / "other")})
    assert second.status(run_id) == "running"
    time.sleep(2.5)  # It looks for dead workers once a second.
    assert run_id not in second.log and "gone" not in second.log

    first.stop(signal.SIGKILL)
    finishes(second, run_id)


def test_a_run_outlasts_a_restart_of_the_database(
    serve, postgres, disconnect, midway, finishes, until
):
    worker = serve("--database", postgres)
    run_id, _ = midway(worker)
    disconnect()
    until(lambda: worker.get("/health").status_code == 503)
    until(lambda: worker.get("/health").ok)
    finishes(worker, run_id)
    assert "The database failed" in worker.log and worker.process.poll() is None


def test_a_schedule_fires_once_a_tick_with_two_workers(project, serve, postgres, until):
    project.workflow(TICKS)
    workers = [serve("--database", postgres) for _ in range(2)]

    def runs(ending):
        lines = "".join(worker.log for worker in workers).splitlines()
        return [line.split()[2] for line in lines if line.endswith(ending)]

    assert all(worker.url for worker in workers)
    until(lambda: len(runs("ended as done.")) >= 2)
    assert workers[0].result(runs("ended as done.")[0]) == "*/3 * * * * *"
    started = runs("is running.")
    with psycopg.connect(postgres) as database:
        query = "SELECT DISTINCT workflow_uuid FROM dbos.workflow_status WHERE name = 'tick'"
        ticks = database.execute(query).fetchall()
    assert len(started) == len(set(started)) <= len(ticks)
