"""How close `flue.map` comes to the ideal time, and its memory, with the scripted model.

Run it with `python benchmarks/fanout.py [ITEMS...]`. The model is served by this process, and
each size is one `flue run`, with default settings and a skill that has a typed result.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from flue_client.testing import FakeModel, Turn, finish

LATENCY = 0.2
CONCURRENCY = 50
SKILL = "Decide whether the issue is a bug or a request, and how sure you are.\n" * 40
WORKFLOW = f"""
import resource
import time

from pydantic import BaseModel

config = {{"max_cost": 1000}}


class Verdict(BaseModel):
    kind: str
    confidence: float


async def run(flue, count: int):
    async def sort(number: int) -> Verdict:
        issue = {{"number": number, "body": "It crashes when I save. " * 40}}
        return await flue.skill("sort", args={{"issue": issue}}, result=Verdict)

    await flue.prompt("Start up.", result=Verdict)
    began, cpu = time.perf_counter(), time.process_time()
    verdicts = await flue.map(sort, range(count), concurrency={CONCURRENCY})
    assert [verdict.kind for verdict in verdicts] == ["bug"] * count
    return {{
        "seconds": time.perf_counter() - began,
        "cpu": time.process_time() - cpu,
        "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    }}
"""


def make_repository(root: Path) -> None:
    files = {".flue/workflows/sweep.py": WORKFLOW, ".agents/skills/sort/SKILL.md": SKILL}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True)
        (root / name).write_text(text)
    subprocess.run(["git", "init", "--quiet"], cwd=root, check=True)


def measure(folder: Path, count: int) -> dict[str, float]:
    with FakeModel() as model:
        model.otherwise = lambda _: Turn(finish({"kind": "bug", "confidence": 0.9}), delay=LATENCY)
        flue = Path(sys.executable).with_name("flue")
        done = subprocess.run(
            [flue, "run", "sweep", "--count", str(count)],
            cwd=folder / "repository",
            env=os.environ | model.env | {"FLUE_HOME": str(folder / "home")},
            capture_output=True,
            text=True,
        )
    if done.returncode:
        sys.exit(done.stderr)
    return dict(json.loads(done.stdout))


def main() -> None:
    print(" items  seconds  x ideal  CPU ms/item  peak MB")
    with tempfile.TemporaryDirectory() as folder:
        make_repository(Path(folder, "repository"))
        for count in map(int, sys.argv[1:] or (1000, 10_000)):
            taken = measure(Path(folder), count)
            ratio = taken["seconds"] / (count / CONCURRENCY * LATENCY)
            megabytes = taken["peak"] * (1 if sys.platform == "darwin" else 1024) / 1e6
            cpu = taken["cpu"] / count * 1000
            print(f"{count:6} {taken['seconds']:8.2f} {ratio:8.2f} {cpu:12.2f} {megabytes:8.0f}")


if __name__ == "__main__":
    main()
