"""Debugging sessions: run once for real, then replayed, so that all get the same bytes."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.peers.contenders import once
from benchmarks.peers.projects import Project
from benchmarks.peers.scenarios import Command, Scenario, commit_all
from flue_client.core.terminal import as_displayed

_IGNORED = ".venv\nnode_modules\ntarget\nCargo.lock\n__pycache__\n.pytest_cache\n"


@dataclass(frozen=True)
class Recorded:
    command: str
    output: str
    exit_code: int


@dataclass(frozen=True)
class Session:
    project: Project
    steps: list[Recorded]

    @property
    def kilobytes(self) -> int:
        return round(sum(len(step.output.encode()) for step in self.steps) / 1000)

    def stage(self, root: Path) -> Scenario:
        """Write the scripts that replay it into the repository."""
        folder = Path("replay", self.project.name)
        (root / folder).mkdir(parents=True)
        commands = []
        for number, step in enumerate(self.steps):
            script = folder / str(number)
            (root / f"{script}.txt").write_bytes(step.output.encode())
            (root / script).write_text(f"cat {script}.txt; exit {step.exit_code}")
            commands.append(Command(f"sh {script} # {step.command}", _landmarks(step.output)))
        return Scenario(self.project.name, commands)

    def percent_complete(self, results: list[str]) -> int:
        """Of the results that a model needs something from, the share that hold it.

        From a failing run, that is the first failure's name and assertion; from a look at a file
        or a diff, every line.
        """
        verdicts = []
        for step, shown in zip(self.steps, results, strict=True):
            output = as_displayed(step.output)
            if step.exit_code:
                needed = [_first(pattern, output) for pattern in self.project.failure]
            elif step.command.startswith(("sed -n", "git show", "git diff", "grep")):
                needed = output.splitlines()
            else:
                continue
            verdicts.append(all(text.strip() in as_displayed(shown) for text in needed))
        return round(100 * sum(verdicts) / len(verdicts))


def record(project: Project, folder: Path) -> None:
    def make(target: Path) -> None:
        with tempfile.TemporaryDirectory(prefix="debug") as root:
            steps = [vars(step) for step in _debug(project, Path(root))]
        (target / "steps.json").write_text(json.dumps(steps))

    once(folder / "sessions" / project.name, make)


def load(project: Project, folder: Path) -> Session:
    steps = json.loads((folder / "sessions" / project.name / "steps.json").read_text())
    return Session(project, [Recorded(**step) for step in steps])


def _debug(project: Project, root: Path) -> list[Recorded]:
    env = {**os.environ, "PYTHON": sys.executable}
    subprocess.run(project.fetch, shell=True, cwd=root, env=env, check=True)
    (root / ".gitignore").write_text(_IGNORED)
    commit_all(root)
    line = _plant(project, root)
    commit_all(root)
    steps = [_run(command, root) for command in _commands(project, line)]
    exit_codes = [step.exit_code for step in steps if step.command == project.suite]
    if not exit_codes[0] or exit_codes[-1]:
        said = "\n".join(step.output[-1500:] for step in steps if step.command == project.suite)
        raise SystemExit(f"The tests of {project.name} must fail, then pass:\n{said}")
    return steps


def _plant(project: Project, root: Path) -> int:
    """Returns the bug's line."""
    bug = project.bug
    text = (root / bug.file).read_text()
    at = text.index(bug.right, text.index(bug.symbol))
    (root / bug.file).write_text(text[:at] + bug.wrong + text[at + len(bug.right) :])
    return text.count("\n", 0, at) + 1


def _commands(project: Project, line: int) -> list[str]:
    file, word = project.bug.file, re.split(r"\W", project.bug.symbol)[0]
    start = max(line - 100, 1)
    return [
        "git log --stat -1 && git status && ls",
        "git ls-files | head -100",
        project.suite,
        project.brief_suite,
        f"sed -n 1,200p {project.test_file}",
        f"grep -rn {shlex.quote(word)} $(git ls-files) | head -50",
        f"sed -n {start},{start + 199}p {file}",
        project.near_tests,
        f"sed -n 1,100p {file}",
        "git show -U20",
        project.suite,
        f"git checkout HEAD~ {file}",
        "git diff HEAD",
        project.near_tests,
        project.suite,
        "git status --short",
    ]


def _run(command: str, root: Path) -> Recorded:
    done = subprocess.run(
        f"exec 2>&1; {command}", shell=True, cwd=root, input=b"", capture_output=True
    )
    return Recorded(command, done.stdout.decode(errors="replace"), done.returncode)


def _landmarks(output: str) -> list[str]:
    """However a contender cuts the output, it shows its first or its last line."""
    lines = as_displayed(output).strip().splitlines() or [""]
    return [lines[0].strip()[:40], lines[-1].strip()[:40]]


def _first(pattern: str, output: str) -> str:
    if found := re.search(pattern, output, re.MULTILINE):
        return found[1]
    raise SystemExit(f"No failure of the form {pattern} is in:\n{output[-1500:]}")
