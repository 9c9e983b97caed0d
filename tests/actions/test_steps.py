"""The steps around a run, for the cases that need no whole job."""

import os
import shutil
import subprocess
import sys

import pytest

from flue_client.testing import FakeGitHub


@pytest.fixture
def step(project, tmp_path):
    """A failed run in a public repository's job. Gives a function that runs a later step."""
    with FakeGitHub() as hub:
        os.environ.update(hub.events.manual().save(tmp_path / "event.json"))
    os.environ.update(FLUE_HOME=f"{tmp_path}/home", GITHUB_RUN_ID="5", OUTCOME="failure")
    project.workflow("async def run(flue): raise ValueError")
    assert project.flue("run", "work").returncode == 1

    def step(name, **env):
        command = [sys.executable, "-I", "-m", "flue_client.actions", name]
        env = {**os.environ, "GITHUB_OUTPUT": "/dev/stdout", **env}
        return subprocess.check_output(command, cwd=project.root, env=env, text=True)

    return step


def test_a_public_repository_gets_no_open_record_and_a_report_only_on_request(step):
    assert step("finish").startswith("::warning::The record is not kept")
    assert "record<<" not in step("finish")
    assert "report<<" not in step("finish", RECORD_KEY="made-up")
    assert "report<<" in step("finish", REPORT="true")


def test_a_record_opens_only_with_its_secret_and_in_its_run(step, tmp_path):
    step("finish", RECORD_KEY="made-up")
    shutil.rmtree(tmp_path / "home")
    again = {"GITHUB_RUN_ATTEMPT": "2", "RECORD_KEY": "made-up"}
    for change in ({"RECORD_KEY": "replaced"}, {"GITHUB_RUN_ID": "6"}):
        assert "starts anew" in step("prepare", **again | change)
        assert not (tmp_path / "home").exists()
    assert step("prepare", **again) == ""
    assert list(tmp_path.glob("home/runs/5-work-*"))


def test_bubblewrap_is_readied_on_githubs_own_runners_only(step, tmp_path):
    (tools := tmp_path / "bin").mkdir()
    for name in ("sudo", "apt-get"):
        (tools / name).write_text('#!/bin/sh\necho "$*"\n')
        (tools / name).chmod(0o755)
    assert step("prepare", PATH=str(tools), RUNNER_ENVIRONMENT="self-hosted") == ""
    install, allow = step(
        "prepare", PATH=str(tools), RUNNER_ENVIRONMENT="github-hosted"
    ).splitlines()
    assert install.endswith("install --yes --no-install-recommends bubblewrap")
    assert allow.endswith("kernel.apparmor_restrict_unprivileged_userns=0")
