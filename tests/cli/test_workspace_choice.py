"""Which workspace `flue run` gives a workflow."""

import os

import pytest

WORK = """
async def run(flue, {parameters}):
    return (await flue.shell("cat README.md; touch made")).stdout
"""


@pytest.fixture
def pushed(project, hub, sandboxed):
    """The commit on GitHub. The checkout has a later one, and an edit."""
    hub.seed(project.root)
    commit = project.git("rev-parse", "HEAD")
    project.git("update-ref", "refs/remotes/origin/main", commit)
    project.write("README.md", "Unpushed\n")
    project.commit()
    project.write("README.md", "Uncommitted\n")
    return commit


@pytest.mark.parametrize(
    ("parameters", "setting", "variable", "flag", "expected"),
    [
        ("", "", "", "", "checkout"),
        ("issue_number: int = 1", "", "", "", "commit"),
        ("issue_number: int = 1", "checkout", "", "", "checkout"),
        ("", "commit", "", "", "commit"),
        ("", "commit", "", "checkout", "checkout"),
        ("", "checkout", "checkout", "commit", "commit"),
    ],
)
def test_the_flag_beats_the_setting_and_that_the_default(
    project, pushed, parameters, setting, variable, flag, expected
):
    project.workflow(WORK.format(parameters=parameters))
    project.write(".flue/config.yaml", f"workspace: {setting}\n")
    os.environ["FLUE_WORKSPACE"] = variable

    done = project.flue("run", "work", *(["--workspace", flag] if flag else []))

    first_line = done.stderr.splitlines()[0]
    if expected == "commit":
        assert (done.stdout, (project / "made").exists()) == ("# Widgets\n", False)
        assert first_line.endswith(f", on commit {pushed[:12]}")
        assert "`flue apply " in done.stderr
    else:
        assert (done.stdout, (project / "made").exists()) == ("Uncommitted\n", True)
        assert "commit" not in first_line


def test_an_unknown_workspace_is_refused(project):
    project.workflow(WORK.format(parameters=""))
    done = project.flue("run", "work", "--workspace", "comit")
    assert done.returncode == 2
    assert "--workspace" in done.stderr and "'commit'" in done.stderr
