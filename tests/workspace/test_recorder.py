"""What a record holds of a run's changes, and what that costs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from flue_client import ShellError, events

pytestmark = pytest.mark.usefixtures("sandboxed")


def record():
    (folder,) = Path(os.environ["FLUE_HOME"]).glob("runs/*")
    return folder


async def test_many_commits_give_a_linear_record(project, go):
    count = int(os.environ.get("RECORDED_COMMITS", 25))
    commit = "head -c 50000 /dev/urandom > f{0}; git add f{0}; git commit -qm {0}"
    await go(project, *map(commit.format, range(count)))
    assert project.git("rev-list", "--count", "HEAD") == str(count + 1)
    # Once as a file and once in a pack.
    assert sum(file.stat().st_size for file in record().rglob("*")) < 2.2 * 50_000 * count


def test_a_huge_text_file_takes_little_memory(project):
    project.workflow("""
        async def run(flue):
            await flue.shell("yes 'a line of some text' | head -c 100000000 > big", check=True)
    """)
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", measure, Path(sys.executable).with_name("flue"), "run", "work"]
    kilobytes = int(subprocess.check_output(command, cwd=project.root).split()[-1])
    assert (project / "big").stat().st_size == 100_000_000
    (project / "big").unlink()
    print(kilobytes)
    assert kilobytes < 150_000


@pytest.mark.parametrize("words", [["apply"], ["run", "work", "--resume"]])
async def test_a_truncated_blob_gives_one_sentence(project, go, state, words):
    with pytest.raises(ShellError):
        await go(project, "seq 1000 > a; git add a; git commit -qm A", "false")
    for blob in record().glob("blobs/*"):
        os.truncate(blob, 10)
    before, done = state(project), project.flue(*words)
    assert re.search(r"^Error: The record's blob \w+ is damaged; .*\.$", done.stderr, re.MULTILINE)
    assert (done.returncode, state(project)) == (2, before) and "Traceback" not in done.stderr


@pytest.mark.parametrize("command", ["rm .gitignore", "mv api moved", "rm -r web; mv api web"])
async def test_credential_files_stay_out(project, go, command):
    project.write(".gitignore", "/.env\n/api/.env\n")
    project.write("web/.env", "COMMITTED=1\n")
    project.commit()
    project.write(".env", "KEY=made-up\n")
    project.write("api/.env", "KEY=made-up\n")
    await go(project, command)
    assert "made-up" not in (record() / "journal.jsonl").read_text()
    assert (project / "api/.env").read_text() == "KEY=made-up\n"


async def test_a_file_with_a_secret_comes_back_but_not_from_the_record(project, go):
    os.environ["DEPLOY_TOKEN"] = "made-up-deploy-token"
    write = "echo made-up-deploy | sed s/$/-token/ > a"
    await go(project, write, dry_run=True)
    done = project.flue("apply")
    assert done.returncode == 1 and "does not hold a," in done.stderr
    await go(project, write)
    assert (project / "a").read_text() == "made-up-deploy-token\n"
    assert "made-up-deploy-token" not in project.seen(events.CheckoutChanged)[0].diff
