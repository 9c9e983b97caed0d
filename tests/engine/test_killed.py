"""A five-step triage, killed at seeded points and resumed. KILL_POINTS=100 runs them all."""

import json
import os
import random
import signal
import time
from pathlib import Path

import pytest

from flue_client import events
from flue_client.testing import FakeGitHub, bash, call, finish

# Ever closer together towards the end, where the writes are.
SAMPLE = [4, 27, 49, 66, 81, 88, 93, 97]
POINTS = range(100) if os.environ.get("KILL_POINTS") == "100" else SAMPLE
WORKFLOW = """
    config = {"workspace": "checkout"}

    async def run(flue, issue_number: int):
        issue = await flue.github.issue(issue_number)
        await flue.shell("git checkout -qb fix && echo begun >> log.txt && sleep 0.02")
        found = [
            await flue.skill(name, args=issue.title, result=str if name == "tell" else bool)
            for name in ("reproduce", "diagnose", "verify", "fix", "tell")
        ]
        await flue.shell("git add log.txt total.py && git commit -qm Fix && sleep 0.02", check=True)
        await flue.github.open_pull("flue/fix", "Fix the total", "It was off by one.")
        await flue.github.comment(issue_number, found[-1], key=None)
        return found
"""
# Like a real model, each looks before it repeats what may have happened already.
NOTE = "grep -qs {0} report.md || echo {0} >> report.md; sleep 0.02"
TURNS = {
    "reproduce": [bash("python3 -B total.py"), bash(NOTE.format("reproduced")), finish(True)],
    "diagnose": [call("read", path="total.py"), bash(NOTE.format("diagnosed")), finish(True)],
    "verify": [bash(NOTE.format("verified")), finish(True)],
    "fix": [
        call("write", path="total.py", content="print(3)\n"),
        bash("cat total.py"),
        finish(True),
    ],
    "tell": [call("read", path="report.md"), "It is fixed."],
}
LINES_IN_A_RUN = 89


def next_turn(asked):
    turns = next(turns for name, turns in TURNS.items() if f"Now {name}." in asked.task)
    results = (block for message in asked.body["messages"] for block in message["content"])
    unknown = sum("outcome is unknown" in str(block.get("content")) for block in results)
    return turns[asked.turn - unknown]


def recorded():
    files = Path(os.environ["FLUE_HOME"]).glob("runs/*/journal.jsonl")
    return [line for file in files for line in file.read_text().split("\n")[:-1]]


def turns_in(lines):
    return sum(json.loads(line).get("message", {}).get("role") == "assistant" for line in lines)


@pytest.mark.parametrize("point", POINTS)
async def test_a_killed_run_ends_like_an_uninterrupted_one(project, model, clone, sandboxed, point):
    project.workflow(WORKFLOW)
    project.write(".gitignore", "report.md\n")
    project.write("total.py", "print(2)\n")
    for name in TURNS:
        project.skill(name, f"Now {name}.")
    project.commit()
    # At the first point, the record does not yet name the commit by which a clone finds it.
    fresh = clone(project) if point and point % 3 == 0 else project
    model.otherwise = next_turn
    with FakeGitHub() as hub:
        os.environ.update(hub.env)
        hub.seed(project.root)
        hub.add_issue("The total is wrong")
        lines = 2 + point * (LINES_IN_A_RUN - 2) // 100
        kill_at(project, lines, random.Random(point).random() * 0.03)
        ended = any('"RunFinished"' in line for line in recorded())
        assert not ended or abs(len(recorded()) - LINES_IN_A_RUN) <= 2, "Mend LINES_IN_A_RUN."
        if point % 4 == 1:  # And once more, somewhere in the resume.
            kill_at(fresh, len(recorded()) + 1 + point % 23, point % 7 * 0.005, "--resume")
        finished = turns_in(recorded())

        result = await fresh.run(resume=True)

        assert result == [True, True, True, True, "It is fixed."]
        assert (fresh / "report.md").read_text() == "reproduced\ndiagnosed\nverified\n"
        assert (fresh / "log.txt").read_text() == "begun\n"
        assert fresh.git("status", "-sb") == "## fix"
        assert fresh.git("log", "--format=%s").split() == ["Fix", "Change", "Start"]
        assert len(hub.comments) == len(hub.pulls) == 1
        assert hub.read("total.py", "flue/fix") == "print(3)\n"
        assert hub.read("log.txt", "flue/fix") == "begun\n"
    assert point < 97 or finished == sum(map(len, TURNS.values())), "Mend LINES_IN_A_RUN."
    retried = sum('"ToolFinished"' in line and "is unknown" in line for line in recorded())
    asked_again = len(fresh.seen(events.ModelRequested))
    assert finished + asked_again == sum(map(len, TURNS.values())) + retried


def kill_at(project, lines, then_seconds, *flags):
    with project.start("run", "work", "--issue-number", 1, *flags) as process:
        while len(recorded()) < lines and process.poll() is None:
            time.sleep(0.001)
        time.sleep(then_seconds)
        process.send_signal(signal.SIGKILL)


@pytest.mark.parametrize("then", ["resume", "apply"])
async def test_the_users_commit_after_a_kill_is_untouched(project, sandboxed, then):
    project.workflow("""
        async def run(flue):
            await flue.shell("echo done > first")
            await flue.shell("echo digits >> second; sleep ${NAP:-0}")
    """)
    with project.start("run", "work", env=os.environ | {"FLUE_ENV": "{NAP: 600}"}) as process:
        while not any("digits" in line for line in recorded()):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert project.git("status", "--porcelain") == "?? .flue/"
    mine = project.commit("Mine")
    if then == "resume":
        await project.run(resume=True)
        assert (project / "second").read_text() == "digits\n"
    else:
        assert project.flue("apply").stdout == "Applied: added first.\n"
    assert project.git("rev-parse", "main") == mine and (project / "first").exists()
