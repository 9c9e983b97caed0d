"""What the model asks for, and the repository in which it is done."""

import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.peers.contenders import PROGRAMS

FILES = 2000


@dataclass(frozen=True)
class Command:
    text: str
    proofs: Sequence[str]
    """Its result holds one of these only if it really ran."""


@dataclass(frozen=True)
class Scenario:
    name: str
    commands: Sequence[Command]


def _path(number: int) -> str:
    return f"src/package_{number // 200}/part_{number // 20}/module_{number}.py"


def _serial(number: int) -> str:
    return f"serial-{number * 7919}-end"


def _look(number: int) -> Command:
    return Command(f"head -n 5 {_path(number)}", [_serial(number)])


def _change(number: int) -> Command:
    path = _path(number)
    return Command(
        f"sed -i s/serial/changed/ {path} && head -n 1 {path}", [f"changed-{number * 7919}"]
    )


def _turns(command: Callable[[int], Command], count: int) -> list[Command]:
    return [command(number * 9) for number in range(count)]


TIMED = [
    Scenario("prompt", []),
    Scenario("20-turns", _turns(_look, 20)),
    Scenario("200-turns", _turns(_look, 200)),
    Scenario("20-edits", _turns(_change, 20)),
]


def make_repository(root: Path) -> None:
    """2,000 source files of 4 KB, and the workflow."""
    for number in range(FILES):
        (path := root / _path(number)).parent.mkdir(parents=True, exist_ok=True)
        functions = (f"def step_{i}(value):\n    return value + {number}\n\n\n" for i in range(90))
        path.write_text(f'"""{_serial(number)}"""\n\n{"".join(functions)}')
    (root / ".flue/workflows").mkdir(parents=True)
    shutil.copy(PROGRAMS / "workflow.py", root / ".flue/workflows/benchmark.py")
    _settle()
    commit_all(root)


def commit_all(root: Path) -> None:
    git = "git -c user.name=Maintainer -c user.email=maintainer@example.com -c gc.auto=0"
    script = f"git init -q && git add -A && {git} commit -qm Start && git gc -q"
    subprocess.run(script, shell=True, cwd=root, check=True)


def reset(root: Path) -> None:
    """Undo what a run changed."""
    if subprocess.check_output(["git", "status", "--porcelain"], cwd=root):
        subprocess.run("git reset -q --hard && git clean -qfd", shell=True, cwd=root, check=True)
        _settle()
        subprocess.run(["git", "update-index", "-q", "--really-refresh"], cwd=root, check=True)


def _settle() -> None:
    time.sleep(2.1)  # Neither git nor flue trusts the times of files that are brand new.
