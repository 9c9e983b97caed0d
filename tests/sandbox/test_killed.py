import asyncio
import sys
import uuid

RUNNER = """
import asyncio, sys
from flue_client import RunOptions, connect

async def main():
    async with connect(RunOptions(sandbox=sys.argv[1])) as flue:
        await flue.shell(sys.stdin.read())

asyncio.run(main())
"""
MESS = "git commit -q --allow-empty -m Unsaved; git init -q nested; rm README.md; touch junk"


async def kill_after(box, script, processes, until):
    mark = uuid.uuid4().hex
    sleeper = f"python3 -c 'import time; time.sleep(100)' {mark}"
    runner = await asyncio.create_subprocess_exec(
        sys.executable, "-I", "-c", RUNNER, box.kind, cwd=box.root, stdin=asyncio.subprocess.PIPE
    )
    runner.stdin.write(f"{script}; (setsid {sleeper} &); exec {sleeper}".encode())
    runner.stdin.close()
    await until(lambda: len(processes(f"\0{mark}")) >= 2)
    runner.kill()
    await runner.wait()
    return mark


async def test_processes_end_with_a_killed_runner(box, processes, until):
    mark = await kill_after(box, "true", processes, until)
    await until(lambda: not processes(mark))


async def test_a_killed_run_leaves_nothing_in_the_checkout_or_the_next_workspace(
    walled, repo, processes, until
):
    repo.write(".git/info/exclude", "node_modules\n")
    repo.write("node_modules/a.js", "installed")
    mark = await kill_after(walled, f"{MESS}; echo x > node_modules/a.js", processes, until)
    await until(lambda: not processes(mark))
    assert repo.git("log", "--format=%s") == "Start"
    assert repo.git("status", "--porcelain") == ""
    seen = await walled.sh("git log --format=%s; git status --porcelain; cat node_modules/a.js")
    assert seen.split() == ["Start", "installed"]
