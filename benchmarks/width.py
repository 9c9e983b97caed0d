"""Every feature of the command, at a usual size and at ten times that.

Run it with `python -m benchmarks.width [CASE...]`, where flue is installed. It needs bubblewrap,
GNU time, uv and pytest.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks.peers.server import ScriptedModel
from benchmarks.workspaces import make_repository

FLUE = str(Path(sys.executable).with_name("flue"))
CHECKOUT = Path(__file__).parents[1]
ROUNDS = 3
PROMPT = "async def run(flue): return await flue.prompt('Go.', max_turns=9999)"

Row = tuple[str, tuple[float, float]]
"""What was measured, with its seconds and its MiB."""


def measure(
    root: Path, *command: str, asks: Sequence[str] = (), rounds: int = ROUNDS
) -> tuple[float, float]:
    """The median time, and the peak memory of the largest process."""
    samples = []
    for _ in range(rounds):
        with ScriptedModel(asks) as model, tempfile.TemporaryFile() as log:
            env = os.environ | model.env | {"FLUE_HOME": str(root.parent / "home")}
            # Through GNU time, since a child of ours would start with our own peak memory.
            started = time.perf_counter()
            timed = ["/usr/bin/time", "-f", "\n%M", *command]
            done = subprocess.run(timed, cwd=root, env=env, stdout=log, stderr=subprocess.PIPE)
            seconds = time.perf_counter() - started
        if done.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{done.stderr.decode()[-2000:]}")
        samples.append((seconds, int(done.stderr.split()[-1]) / 1024))
    times, sizes = zip(*samples, strict=True)
    return statistics.median(times), max(sizes)


def run(root: Path, source: str, *flags: str, asks: Sequence[str] = ()) -> tuple[float, float]:
    write(root / ".flue/workflows/work.py", source)
    return measure(root, FLUE, "run", "work", *flags, asks=asks)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def commands(root: Path, scale: int) -> Iterator[Row]:
    for number in range(50 * scale):
        front = f"---\nname: skill-{number}\ndescription: Does a thing.\n---\n"
        write(root / f".agents/skills/skill-{number}/SKILL.md", front + "Do it.\n" * 200)
    for number in range(4 * scale):
        write(root / f".flue/workflows/flow_{number}.py", PROMPT)
    yield "--help", measure(root, FLUE, "--help")
    yield f"list, {4 * scale} workflows", measure(root, FLUE, "list")
    yield f"check, {50 * scale} skills", measure(root, FLUE, "check", "--files-only")


def shell(root: Path, scale: int) -> Iterator[Row]:
    loop = f"async def run(flue):\n for n in range({100 * scale}): await flue.shell(f'echo {{n}}')"
    yield f"{100 * scale:,} shell calls", run(root, loop)
    flood = f"seq -f 'line %g of a long build log' 9999999 | head -c {5 * scale}000000"
    yield f"{5 * scale} MB from shell()", run(root, f"async def run(f): await f.shell({flood!r})")
    yield f"{5 * scale} MB from the model's bash", run(root, PROMPT, asks=[flood])


def repository(root: Path, scale: int) -> Iterator[Row]:
    root = root.with_name("large")
    make_repository(root, files := 5000 * scale)
    yield f"git status, {files:,} files", measure(root, "git", "status")
    yield "  one prompt", run(root, PROMPT)
    yield "  10 searches", run(root, PROMPT, asks=["git grep -c 'x = 4321$'"] * 10)
    yield "  10 edits, each with a snapshot", run(root, PROMPT, asks=["echo a >> p0/d0/f0.py"] * 10)
    yield "  a dry run", run(root, PROMPT, "--dry-run")


def record(root: Path, scale: int) -> Iterator[Row]:
    turns = 200 * scale
    yield f"{turns:,} turns", run(root, PROMPT, "--max-cost", "999", asks=["seq 30"] * turns)
    yield "  resume", measure(root, FLUE, "run", "work", "--resume")
    yield "  show --html", measure(root, FLUE, "show", "--html", str(root.parent / "report.html"))


def python(root: Path, scale: int) -> Iterator[Row]:
    write(root / ".flue/workflows/work.py", PROMPT)
    calls = f"for _ in range({scale}): asyncio.run(flue_client.run_workflow('work'))"
    program = f"import asyncio, flue_client\n{calls}"
    yield f"{scale} x run_workflow()", measure(root, sys.executable, "-c", program)
    test = "(flue):\n flue.prompt('Go', returns='Done.')\n assert flue.run('work').result"
    write(root / "test_it.py", "".join(f"def test_{n}{test}\n" for n in range(5 * scale)))
    yield f"{5 * scale} plugin tests", measure(root, sys.executable, "-m", "pytest", "test_it.py")


def install(root: Path, scale: int) -> Iterator[Row]:
    if scale == 1:
        write(root / ".flue/workflows/work.py", PROMPT)
        script = (
            'uv venv -q --clear -p "$0" ../venv && uv pip install -q --no-cache -p ../venv "$1"'
            " && ../venv/bin/flue run work"
        )
        command = ("sh", "-c", script, sys.executable, str(CHECKOUT))
        yield "install with uv, and a first run", measure(root, *command)


CASES: list[Callable[[Path, int], Iterator[Row]]] = [
    commands,
    shell,
    repository,
    record,
    python,
    install,
]

if __name__ == "__main__":
    for case in CASES:
        for scale in (1, 10) if case.__name__ in (sys.argv[1:] or [case.__name__]) else ():
            with tempfile.TemporaryDirectory() as folder:
                make_repository(small := Path(folder, "repository"), 20)
                for name, (seconds, mebibytes) in case(small, scale):
                    print(f"{name:40}{seconds:7.2f} s{mebibytes:6.0f} MiB", flush=True)
