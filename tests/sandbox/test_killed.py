import asyncio
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

from flue_client.sandbox.copies import Copies

from flue_client.events import Events
from flue_client.sandbox import mend_checkout

RUNNER = """
import asyncio, pathlib, sys
from flue_client.events import Events
from flue_client.sandbox import open_sandbox
from flue_client.project.settings import Settings

async def main():
    async with open_sandbox(pathlib.Path.cwd(), Settings(sandbox=sys.argv[1]), Events()) as sandbox:
        await sandbox.run(sys.stdin.read(), timeout=100)

asyncio.run(main())
"""
LEAVE_A_MESS = "git commit -q --allow-empty -m Unsaved; git init -q nested; touch ready; sleep 100"


async def start_runner(box, command):
    runner = await asyncio.create_subprocess_exec(
        sys.executable, "-I", "-c", RUNNER, box.kind, cwd=box.root, stdin=asyncio.subprocess.PIPE
    )
    runner.stdin.write(command.encode())
    runner.stdin.close()
    return runner


async def test_processes_end_with_a_killed_runner(box, processes, until):
    mark = uuid.uuid4().hex
    sleeper = f"python3 -c 'import time; time.sleep(100)' {mark}"
    runner = await start_runner(box, f"(setsid {sleeper} &); touch ready; exec {sleeper}")
    await until(lambda: (box.root / "ready").exists() and len(processes(mark)) >= 2)
    runner.kill()
    await runner.wait()
    await until(lambda: not processes(mark))
    await mend_checkout(box.root, box.events)


async def test_the_checkout_is_put_right_at_once(walled, repo, until):
    runner = await start_runner(walled, LEAVE_A_MESS)
    await until((repo / "ready").exists)
    runner.kill()
    await runner.wait()
    await until(lambda: repo.git("log", "-1", "--format=%s") == "Unsaved")
    assert sorted(os.listdir(repo.root)) == [".git", "README.md", "nested", "ready"]
    assert os.listdir(repo / "nested") == []
    await walled.sh("true")
    assert "nested/.git" in walled.refused


async def test_the_next_run_mends_it_if_the_mender_died_too(walled, repo, processes, until):
    runner = await start_runner(walled, LEAVE_A_MESS)
    await until((repo / "ready").exists)
    (mender,) = processes(f"main()\0{os.environ['FLUE_HOME']}/")
    os.kill(mender, signal.SIGKILL)
    runner.kill()
    await runner.wait()
    assert (repo / ".flue").exists()
    repo.write(".env", "WRITTEN_SINCE=1\n")
    await mend_checkout(repo.root, walled.events)
    assert repo.git("log", "-1", "--format=%s") == "Unsaved"
    assert sorted(os.listdir(repo.root)) == [".env", ".git", "README.md", "nested", "ready"]
    assert "was killed" in walled.notes
    assert "nested/.git" in walled.refused


COPIER = """
import asyncio, os, pathlib
from flue_client.sandbox.copies import Copies

async def main():
    async with Copies(pathlib.Path.cwd()).take() as path:
        print(path, end="", flush=True)
        os.kill(os.getpid(), 9)

asyncio.run(main())
"""


async def test_copies_of_a_killed_run_are_removed_and_those_in_use_are_not(repo):
    pool = Copies(repo.root)
    async with pool.take() as in_use:
        killed = subprocess.run([sys.executable, "-c", COPIER], cwd=repo.root, capture_output=True)
        left = Path(killed.stdout.decode())
        assert (left / "README.md").exists()
        await mend_checkout(repo.root, Events())
        assert not left.exists()
        assert (in_use / "README.md").exists()
    await pool.close()
    assert os.listdir(Path(os.environ["FLUE_HOME"], "copies")) == []
