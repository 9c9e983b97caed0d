"""Records that earlier releases wrote. Never regenerate them: every later one must open them."""

import json
import os
import runpy
import subprocess
from pathlib import Path

import pytest

from flue_client import events
from flue_client.store.logs import FileStore

FINISHED, KILLED = (Path(__file__).with_name(name) for name in ("format-1", "format-1-killed"))


def install(fixture, root=None):
    """With `root`, it is as if the run had worked there."""
    store, text = FileStore(Path(os.environ["FLUE_HOME"])), (fixture / "journal.jsonl").read_text()
    for line in text.replace("/tmp/widgets", str(root or "/tmp/widgets")).splitlines():
        store.append("runs/old", line.encode())
    for blob in fixture.glob("blobs/*"):
        store.put_blob("runs/old", blob.name, blob.read_bytes())


@pytest.fixture
def fresh(project, tmp_path):
    return type(project)(tmp_path / "fresh")


@pytest.fixture
def as_found(fresh):
    fresh.workflow((KILLED / "workflow.txt").read_text())
    subprocess.run(["sh", "-e", KILLED / "checkout.sh"], cwd=fresh.root, check=True)
    return fresh


@pytest.fixture
def as_left(as_found):
    """That release worked in the checkout itself."""
    workflow = runpy.run_path(as_found / ".flue/workflows/work.py")
    script = "\n".join([*workflow["config"]["setup"], *workflow["COMMANDS"][:2]])
    subprocess.run(["sh", "-ec", script], cwd=as_found.root, check=True)
    return as_found


def test_a_finished_run_shows_replays_and_resumes(fresh, model):
    fresh.workflow((FINISHED / "workflow.txt").read_text())
    install(FINISHED)
    assert "report.md +1" in fresh.flue("show", "old").stdout
    for words in (["replay", "old"], ["run", "work", "--resume", "old"]):
        assert json.loads(fresh.flue(*words).stdout) == [{"fixed": True}, "found\n", 4]
    assert (fresh / "report.md").read_text() == "found\n" and not model.requests


def test_a_killed_run_shows_and_replays_up_to_its_end(as_found):
    install(KILLED)
    assert "README.md +1" in as_found.flue("show", "old").stdout
    assert "The record ends before shell sleep" in as_found.flue("replay", "old").stderr


@pytest.mark.parametrize("checkout", ["as_found", "as_left"])
async def test_a_killed_run_with_setup_a_commit_and_staged_changes_resumes(
    request, every_sandbox, checkout
):
    project = request.getfixturevalue(checkout)
    install(KILLED, project.root if checkout == "as_left" else None)
    assert await project.run(resume="old") == "found\ninstalled\nuntracked\n"
    assert sum(end.replayed for end in project.seen(events.StepFinished)) == 2
    assert project.git("status", "-sb") == "## fix\nAM mine\nA  theirs\n?? notes"
    assert project.git("branch", "--format=%(objectname:short)") == "fc2c321\n312f6a2"
    assert (project / "report.log").read_text() == "found\ninstalled\nuntracked\n"
    assert await project.run(replay="old") == "found\ninstalled\nuntracked\n"


def test_a_killed_run_is_undone(as_left):
    install(KILLED, as_left.root)
    assert as_left.flue("undo", "old").returncode == 0
    assert as_left.git("status", "-sb") == "## main\nAM mine\n?? notes"
