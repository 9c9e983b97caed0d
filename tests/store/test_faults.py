"""Damaged files and full disks each end in one sentence."""

import errno
import os
import resource
import signal
from pathlib import Path

import pytest

WORKFLOW = """
    async def run(flue):
        flue.state["runs"] = flue.state.get("runs", 0) + 1
        return await flue.session("kept").prompt("Hello.")
"""
DAMAGE = [b"\xff\0junk\n", b'{"format":1}\n[1]\n', b"[" * 100_000 + b"\n"]


def the_error(done):
    assert done.returncode and "Traceback" not in done.stderr, done.stderr
    [error] = [line for line in done.stderr.splitlines() if line.startswith("Error: ")]
    return error


def the_log(folder):
    [log] = Path(os.environ["FLUE_HOME"], folder).glob("*/journal.jsonl")
    return log


@pytest.fixture
async def ran(project, model):
    project.workflow(WORKFLOW)
    model.script("Hi.", "Hi again.")
    await project.run()


@pytest.mark.parametrize("damage", DAMAGE, ids=["bytes", "json", "deep"])
@pytest.mark.parametrize("folder", ["state", "conversations"])
def test_damaged_state_or_conversation(project, ran, folder, damage):
    (log := the_log(folder)).write_bytes(damage)
    error = the_error(project.flue("run", "work"))
    assert f"{folder}/{log.parent.name}" in error and "damaged" in error


@pytest.mark.parametrize("damage", [b"", DAMAGE[0]], ids=["empty", "bytes"])
def test_a_damaged_record(project, ran, damage):
    (log := the_log("runs")).write_bytes(damage)
    for words in (["run", "work", "--resume"], ["replay"], ["show"]):
        assert log.parent.name in the_error(project.flue(*words, log.parent.name))
    assert log.read_bytes() == damage


@pytest.mark.parametrize("words", [["run", "work"], ["chat"], ["serve", "--local", "--port", "0"]])
def test_a_full_home(project, model, words):
    def allow_no_file_to_grow():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    project.workflow(WORKFLOW)
    done = project.flue(*words, preexec_fn=allow_no_file_to_grow, input="")
    assert "free some space or set FLUE_HOME" in the_error(done)


def test_a_disk_that_fills_anywhere_in_a_run(project):
    project.workflow(f"async def run(flue): raise OSError({errno.ENOSPC}, 'No space', '/a/file')")
    error = the_error(project.flue("run", "work"))
    assert error.startswith("Error: /a/file cannot be written (No space); free some space")


@pytest.mark.parametrize("alias", ["*big", "{*big : 1}"])
def test_a_large_yaml_value_with_many_aliases(project, alias):
    project.workflow(WORKFLOW)
    aliases = f"  - {alias}\n" * 2_000
    project.write(".flue/config.yaml", f"setup:\n  - &big {'x' * 500_000}\n{aliases}")
    error = the_error(project.flue("run", "work"))
    assert error.startswith("Error: .flue/config.yaml:2: its aliases make this file larger")
