"""What the proxies cost a run that does not use them, and their memory during a large transfer.

Run it with `python benchmarks/proxies.py`. It needs Linux, bubblewrap and git.
"""

import asyncio
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from flue_client.events import Events
from flue_client.gate import Gate
from flue_client.project.settings import Settings
from flue_client.sandbox import Sandbox, open_sandbox

MEGABYTES = 200
ROUNDS = 21


@asynccontextmanager
async def proxies(sandbox: Sandbox, declared: object = None) -> AsyncIterator[None]:
    from flue_client.github_api.repository import find_repository
    from flue_client.proxies import open_proxies

    async with open_proxies(
        declared,
        sandbox=sandbox,
        network=[],
        gate=Gate(events := Events()),
        events=events,
        repository=lambda: find_repository(sandbox.root),
        own_number=None,
        shell_is_running=lambda: True,
    ):
        yield


async def idle() -> None:
    async with open_sandbox(Path.cwd(), Settings(), Events()) as sandbox:
        await sandbox.run("true", timeout=60)
        started = time.perf_counter()
        async with proxies(sandbox):
            pass
        print((time.perf_counter() - started) * 1000)


async def transfer() -> None:
    from flue_client.proxies import github

    commands = {
        "first request": "git ls-remote https://github.com/acme/widgets",
        "clone": "git clone -q https://github.com/acme/widgets copy",
        "push": f"cd copy; head -c {MEGABYTES}M /dev/urandom > blob; "
        "git -c core.compression=0 commit -qam More; "
        "git -c core.bigFileThreshold=1m push -q origin HEAD:more",
    }
    async with (
        open_sandbox(Path.cwd(), Settings(), Events()) as sandbox,
        proxies(sandbox, [github("allow-all")]),
    ):
        for name, command in commands.items():
            started = time.perf_counter()
            result = await sandbox.run(command, timeout=600)
            assert result.ok, result.stderr
            seconds = time.perf_counter() - started
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"{name}: {seconds:.2f} s, the runner's peak memory so far {peak:.0f} MiB")


def main() -> None:
    from flue_client.testing import FakeGitHub

    def run(*command: str, **variables: str) -> str:
        env = os.environ | {"FLUE_HOME": f"{folder}/home", "XDG_CACHE_HOME": f"{folder}/cache"}
        return subprocess.check_output(command, cwd=checkout, env=env | variables, text=True)

    with tempfile.TemporaryDirectory() as folder, FakeGitHub() as hub:
        (checkout := Path(folder, "checkout")).mkdir()
        run("git", "init", "-q")
        run("git", "remote", "add", "origin", hub.clone_url)
        for source, name in (("GITHUB_REPOSITORY", hub.full_name), ("the remote", "")):
            variables = hub.env | {"GITHUB_REPOSITORY": name}
            times = [run(sys.executable, __file__, "idle", **variables) for _ in range(ROUNDS)]
            median = statistics.median(map(float, times))
            print(f"import, open and close, with the repository from {source}: {median:.1f} ms")
        hub.commit("main", {"blob": os.urandom(MEGABYTES << 20)})
        # A shell in between, or the child would inherit this process's peak memory.
        print(run("sh", "-c", '"$@"; :', "sh", sys.executable, __file__, "transfer", **hub.env))


if __name__ == "__main__":
    if sys.argv[1:]:
        asyncio.run({"idle": idle, "transfer": transfer}[sys.argv[1]]())
    else:
        main()
