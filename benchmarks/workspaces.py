"""What a workspace costs: opening it, a snapshot, a dry run and a saved set-up.

Run it with `python -m benchmarks.workspaces [PROJECT...]`, where flue is installed. Each project is
a git checkout with its dependencies installed, and is only read. A made-up repository of 50,000
tracked and 100,000 ignored files is always measured too. It needs Linux, bubblewrap and git.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FLUE = str(Path(sys.executable).with_name("flue"))
FILES_IN_A_FOLDER = 20
ROUNDS = 7
CHANGES = {
    "nothing": "true",
    "an edit": "echo $RANDOM >> flue-benchmark/file-{}",
    "a deletion": "rm flue-benchmark/file-{}",
    "a new folder": "mkdir flue-benchmark/folder-{0} && touch flue-benchmark/folder-{0}/a",
}
WORKFLOW = f"""
import statistics, time

loaded = time.perf_counter()

async def run(flue, changes: bool = False):
    await flue.shell("true")
    seconds = {{"first command": time.perf_counter() - loaded}}
    if changes:
        await flue.shell("mkdir flue-benchmark; cd flue-benchmark; touch $(seq -f file-%g 0 20)")
        for name, command in {CHANGES!r}.items():
            times = []
            for number in range(21):
                started = time.perf_counter()
                await flue.shell(command.format(number), check=True)
                times.append(time.perf_counter() - started)
            seconds[name] = statistics.median(times)
    return seconds
"""


def make_files(folder: Path, files: int) -> None:
    for number in range(files):
        path = folder / f"p{number // 1000}/d{number // FILES_IN_A_FOLDER}/f{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"x = {number}\n" * 20)


def make_repository(root: Path, files: int, ignored: int = 0) -> None:
    """Half of the ignored files are dependencies, and half are build output."""
    make_files(root, files)
    for name in ("node_modules", "build") if ignored else ():
        make_files(root / name, ignored // 2)
        (root / name).with_name(".gitignore").write_text("node_modules/\nbuild/\n")
    time.sleep(2.1)  # Neither git nor flue trusts the times of files that are brand new.
    git = "git -c user.name=a -c user.email=a@example.com -c gc.auto=0"
    script = f"git init -q && git add -A && {git} commit -qm Start && git gc -q"
    subprocess.run(script, shell=True, cwd=root, check=True)


def run(root: Path, workflow: Path, *flags: str, **variables: str) -> dict[str, float]:
    """The workflow's own timings, and that of the whole process."""
    started = time.perf_counter()
    command = [FLUE, "run", str(workflow), *flags]
    done = subprocess.run(command, cwd=root, env=os.environ | variables, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())
    return json.loads(done.stdout) | {"whole run": time.perf_counter() - started}


def median_of(name: str, samples: list[dict[str, float]]) -> float:
    return statistics.median(sample[name] for sample in samples)


def measure(root: Path, workflow: Path) -> None:
    def show(name: str, seconds: float) -> None:
        print(f"  {name:58}{1000 * seconds:9.1f} ms", flush=True)

    no_setup = {"FLUE_SETUP": "[]"}
    for kind in ("commit", "checkout"):
        flags = ("--workspace", kind)
        first = run(root, workflow, *flags, **no_setup)
        show(f"{kind}: to the first command, the first time", first["first command"])
        real = [run(root, workflow, *flags, **no_setup) for _ in range(ROUNDS)]
        dry = [run(root, workflow, *flags, "--dry-run", **no_setup) for _ in range(ROUNDS)]
        show(f"{kind}: to the first command, later", median_of("first command", real))
        show(f"{kind}: the whole process", median_of("whole run", real))
        show(f"{kind}: the whole process, as a dry run", median_of("whole run", dry))
    timed = run(root, workflow, "--changes", "--dry-run", **no_setup)
    for name in CHANGES:
        show(f"a command and its snapshot: {name}", timed[name])
    if (root / ".flue/config.yaml").exists():
        flags = ("--workspace", "commit")
        show("with `setup`, the first time", run(root, workflow, *flags)["first command"])
        saved = [run(root, workflow, *flags) for _ in range(ROUNDS)]
        show("with `setup`, saved", median_of("first command", saved))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(FLUE_HOME=f"{folder}/state", XDG_CACHE_HOME=f"{folder}/cache")
        (workflow := Path(folder, "workflow/timed.py")).parent.mkdir()
        workflow.write_text(WORKFLOW)
        make_repository(large := Path(folder, "large"), 50_000, ignored=100_000)
        for root in (*map(Path, sys.argv[1:]), large):
            print(root.name)
            measure(root, workflow)


if __name__ == "__main__":
    main()
