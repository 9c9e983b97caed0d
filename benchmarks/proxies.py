"""What the proxies cost: their first request, and their memory during a large transfer.

Run it with `python benchmarks/proxies.py`. It needs Linux, bubblewrap and git.
"""

import asyncio
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from flue_client import connect

MEGABYTES = 200


async def transfer() -> None:
    from flue_client.proxies import github

    commands = {
        "first request": "git ls-remote https://github.com/acme/widgets",
        "clone": "git clone -q https://github.com/acme/widgets /tmp/copy",
        "push": f"cd /tmp/copy; head -c {MEGABYTES}M /dev/urandom > blob; "
        "git -c core.compression=0 commit -qam More; "
        "git -c core.bigFileThreshold=1m push -q origin HEAD:more",
    }
    async with connect(proxies=[github("allow-all")]) as flue:
        await flue.shell("true")
        for name, command in commands.items():
            started = time.perf_counter()
            await flue.shell(command, check=True)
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
        hub.commit("main", {"blob": os.urandom(MEGABYTES << 20)})
        # A shell in between, or the child would inherit this process's peak memory.
        print(run("sh", "-c", '"$@"; :', "sh", sys.executable, __file__, "transfer", **hub.env))


if __name__ == "__main__":
    if sys.argv[1:]:
        asyncio.run(transfer())
    else:
        main()
