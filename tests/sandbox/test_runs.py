"""The sandbox as a workflow and the `flue` command meet it."""

import os
import sys

import pytest

from flue_client.core.errors import FlueError

SHELL = """
async def run(flue, command: str):
    return (await flue.shell(command, check=True)).stdout
"""


@pytest.fixture
def shell(project):
    project.workflow(SHELL)
    project.commit()

    async def run(command, **options):
        return await project.run(args={"command": command}, **options)

    return run


async def test_setup_comes_first_and_its_failure_is_named(box, project, shell):
    project.write(".flue/config.yaml", "setup: [echo one > made, echo two >> made]")
    assert await shell("cat made", sandbox=box.kind) == "one\ntwo\n"
    project.write(".flue/config.yaml", "setup: echo broken >&2; exit 4")
    with pytest.raises(FlueError, match="broken"):
        await shell("touch reached", sandbox=box.kind)
    assert not (project / "reached").exists()


async def test_a_dry_run_sees_ignored_files_and_changes_nothing(box, project, shell):
    project.write(".git/info/exclude", "build\n")
    project.write("build/a", "built")
    head = project.git("rev-parse", "HEAD")
    command = "cat build/a; rm -r build README.md; git commit -qam Gone"
    assert await shell(command, sandbox=box.kind, dry_run=True) == "built"
    assert project.git("rev-parse", "HEAD") == head
    assert project.git("status", "--porcelain", "--ignored") == "!! build/"


def test_what_is_held_back_is_reported(bubblewrap, project, shell):
    command = "echo new > .flue/a.py; git add -A; git commit -qm Risky"
    done = project.flue("run", "work", "--sandbox", "auto", "--command", command)
    assert done.returncode == 0
    assert "allow_protected_changes" in done.stderr
    assert ".flue/a.py" in done.stderr
    assert not (project / ".flue/a.py").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap needs Linux")
def test_with_no_sandbox_and_no_terminal_nothing_runs(project, shell, tmp_path):
    os.environ.pop("FLUE_SANDBOX", None)
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    os.environ["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    done = project.flue("run", "work", "--command", "touch reached", input="y\n")
    assert done.returncode == 2
    assert "bubblewrap cannot start (bwrap: No permissions)" in done.stderr
    assert not (project / "reached").exists()
