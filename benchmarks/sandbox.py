"""What a bubblewrap sandbox and a private copy cost, beside `git status` and `cp -a`.

Run it with `python benchmarks/sandbox.py`. It needs Linux, bubblewrap and git.
"""

import asyncio
import os
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from flue_client.sandbox.copies import Copies

from flue_client.events import Events
from flue_client.project.settings import Settings
from flue_client.sandbox import open_sandbox

FILES_IN_A_FOLDER = 20


def make_repository(root: Path, files: int) -> None:
    for number in range(files):
        path = root / f"p{number // 1000}/d{number // FILES_IN_A_FOLDER}/f{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"x = {number}\n" * 20)
    time.sleep(2.1)  # Neither git nor flue trusts the times of files that are brand new.
    git = "git -c user.name=a -c user.email=a@example.com -c gc.auto=0"
    script = f"git init -q && git add -A && {git} commit -qm Start && git gc -q"
    subprocess.run(script, shell=True, cwd=root, check=True)


def clocks() -> tuple[float, float]:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return time.perf_counter(), sum(usage.ru_utime + usage.ru_stime for usage in usages)


async def measure(name: str, work: Callable[[], Awaitable[object]], rounds: int = 1) -> None:
    samples = []
    for _ in range(rounds):
        start = clocks()
        await work()
        samples.append([after - before for before, after in zip(start, clocks(), strict=True)])
    wall, cpu = (1000 * statistics.median(column) for column in zip(*samples, strict=True))
    print(f"  {name:30}{wall:8.1f} ms{cpu:8.1f} ms of CPU")


async def compare(root: Path) -> None:
    async def sandbox(commands: int = 0) -> None:
        async with open_sandbox(root, Settings(), Events()) as opened:
            for _ in range(commands):
                await opened.run("true", timeout=10)

    async def copy() -> None:
        async with copies.take():
            pass

    def on_host(*command: str) -> Callable[[], Awaitable[object]]:
        return lambda: asyncio.to_thread(subprocess.run, command, cwd=root, check=True)

    copies = Copies(root)
    await measure("open and close, first time", sandbox)
    await measure("open and close", sandbox, rounds=15)
    await measure("with 100 commands", lambda: sandbox(100), rounds=3)
    await measure("git status", on_host("git", "status", "--short"), rounds=15)
    await measure("a copy", copy)
    await measure("a used copy again", copy)
    await measure("cp -a", on_host("cp", "-a", ".", f"{root}-copy"))
    await copies.close()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(FLUE_HOME=f"{folder}/state", XDG_CACHE_HOME=f"{folder}/cache")
        for files in (20, 50_000):
            make_repository(root := Path(folder, str(files)), files)
            print(f"{files:,} files")
            asyncio.run(compare(root))


if __name__ == "__main__":
    main()
