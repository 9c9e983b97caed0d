"""Which runs `--resume` finds, when one store holds those of several repositories."""

import os
from pathlib import Path

import pytest

from flue_client import ConfigError, events

ECHO = "async def run(flue): return (await flue.shell('echo $RANDOM$RANDOM')).stdout"


def records():
    return {path: path.read_bytes() for path in Path(os.environ["FLUE_HOME"]).glob("runs/*/*.*")}


@pytest.fixture
async def first(project):
    """The result of a finished run of `project`."""
    project.workflow(ECHO)
    project.commit()
    return await project.run()


@pytest.fixture
def unrelated(project, tmp_path):
    other = type(project)(tmp_path / "unrelated")
    other.workflow(ECHO)
    other.git("init", "-q")
    other.commit("Another start")
    return other


@pytest.fixture
def fork(project, first, clone):
    project.git("remote", "add", "origin", "https://github.com/acme/widgets.git")
    fork = clone(project)
    fork.git("remote", "set-url", "origin", "https://github.com/someone/widgets.git")
    return fork


@pytest.mark.parametrize("other", ["unrelated", "fork"])
def test_another_repository_finds_no_run_and_touches_nothing(project, first, other, request):
    other, before = request.getfixturevalue(other), records()
    for name in ([], [project.seen(events.RunStarted)[0].run_id]):
        done = other.flue("run", "work", "--resume", *name)
        assert done.returncode == 2
        assert done.stderr.startswith("Error: No run of work was found in this repository")
    assert records() == before and not other.git("status", "--porcelain")


async def test_a_clone_finds_its_run_behind_a_later_one_of_another(
    project, first, unrelated, clone
):
    await unrelated.run()
    fresh = clone(project, "--depth=1")
    project.root.rename(project.root.with_name("gone"))
    assert await fresh.run(resume=True) == first


async def test_an_older_run_is_not_taken_for_one_whose_commit_is_missing(project, first, clone):
    fresh = clone(project)
    unpushed = project.commit()
    await project.run()
    with pytest.raises(ConfigError, match=f"{unpushed}, which this checkout lacks"):
        await fresh.run(resume=True)
