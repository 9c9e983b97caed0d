import json
import os
from pathlib import Path

import pytest

from flue_client.testing import Turn

ASKS = """
async def run(flue, fail: bool = False):
    await flue.prompt("Think.")
    assert not fail, "It broke"
"""


def listed(project, *arguments, **options):
    done = project.flue("runs", "--json", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


async def test_runs_are_listed_newest_first_with_status_and_cost(project, model):
    project.workflow(ASKS)
    model.otherwise = lambda _: Turn("Done.", usage={"output_tokens": 100_000})
    await project.run(run_id="first")
    with pytest.raises(AssertionError):
        await project.run(args={"fail": True}, run_id="second")

    second, first = listed(project)
    assert (first["run_id"], first["status"], first["error"]) == ("first", "done", None)
    assert (second["status"], second["error"]) == ("failed", "AssertionError: It broke")
    assert first["usage"]["output_tokens"] == 100_000
    head, top, bottom = project.flue("runs").stdout.splitlines()
    assert head.split() == ["RUN", "WORKFLOW", "STATUS", "STARTED", "TIME", "COST", "ARGUMENTS"]
    assert top.split()[:3] == ["second", "work", "failed"] and top.endswith("fail=True")
    assert bottom.endswith(f"${first['usage']['cost']:.2f}") and first["usage"]["cost"] > 0.1


async def test_the_list_can_be_narrowed_and_widened(project, tmp_path):
    for name in ("issue_triage", "other"):
        project.workflow("async def run(flue): pass", name)
        await project.run(name, run_id=name)

    assert [run["run_id"] for run in listed(project, "issue_triage")] == ["issue_triage"]
    assert [run["run_id"] for run in listed(project, "-n", "1")] == ["other"]
    elsewhere = project.flue("runs", cwd=tmp_path)
    assert elsewhere.stdout == "" and "--all" in elsewhere.stderr
    assert len(listed(project, "--all", cwd=tmp_path)) == 2


def test_a_run_is_running_until_it_is_killed(project):
    project.workflow("""
        import asyncio

        async def run(flue):
            flue.log("under way")
            await asyncio.sleep(100)
    """)
    with project.start("run", "work") as process:
        try:
            assert any("under way" in line for line in process.stderr)
            assert listed(project)[0]["status"] == "running"
        finally:
            process.kill()
    assert listed(project)[0]["status"] == "killed"


async def test_a_damaged_record_does_not_hide_the_others(project):
    project.workflow("async def run(flue): pass")
    await project.run(run_id="whole")
    await project.run(run_id="damaged")
    with Path(os.environ["FLUE_HOME"], "runs/damaged/journal.jsonl").open("a") as journal:
        journal.write("nonsense\n")

    done = project.flue("runs")
    assert "whole" in done.stdout and "damaged" not in done.stdout
    assert "runs/damaged" in done.stderr
