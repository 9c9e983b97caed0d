"""Seeded workflows that are stopped, mended and resumed end as if they had run in one go."""

import os
import random
import shutil

import pytest

from flue_client import events
from flue_client.testing import bash

SEEDS = range(int(os.environ.get("RESUME_SEEDS", 6)))
PATHS = ["a", "b", "README.md", "d", "d/e", "d/f/g", "out/x", "report.md", "mine"]
COMMANDS = [
    *["mkdir -p $(dirname {p}); echo {n} >> {p}"] * 4,
    *["rm -rf {p}", "mkdir -p {p}", "mv {p} {q}", "chmod +x {p}", "ln -s {n} {p}", "git add {p}"],
    *["git add -A . ':!.flue'; git commit -qm {n}", "git commit -qm {n}", "git checkout -qb b{n}"],
    *["git tag t{n}", "echo {p} >> .gitignore", "echo > .gitignore", "git checkout -q -- {p}"],
]
STEPS = [
    *["seen.append((await flue.shell({command!r})).stdout)"] * 3,
    "seen.append(await flue.prompt({command!r}))",
    "seen.append(await flue.map(lambda i: flue.prompt(f'echo {n} >> m{{i}}'), range(2)))",
    "await asyncio.gather(flue.prompt('echo {n} >> g'), flue.shell('echo {n} >> h'))",
]
LOOK = "; ls -A . d out 2>&1 | grep -v -e flue -e agents -e '^.git' | cksum; git status -sb"


def any_step(chance):
    n, (p, q) = chance.randrange(10**6), chance.sample(PATHS, 2)
    command = chance.choice(COMMANDS).format(n=n, p=p, q=q)
    return chance.choice(STEPS).format(n=n, command=f"({command}) > /dev/null 2>&1{LOOK}")


def source(steps, ending="return seen"):
    body = "".join(f"    {line}\n" for line in ["seen = []", *steps, ending])
    return f"import asyncio\n\nasync def run(flue):\n{body}"


def state(project):
    found = {}
    for path in project.root.rglob("*"):
        if (name := path.relative_to(project.root)).parts[0] in (".git", ".flue"):
            continue
        if path.is_symlink():
            found[name] = path.readlink()
        else:
            found[name] = path.is_dir() or (path.read_text(), os.access(path, os.X_OK))
    asked = ["log", "--format=%s %T"], ["status", "-sb"], ["diff", "--cached"]
    return found, [sorted(project.git(*words).splitlines()) for words in asked]


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_resumed_run_ends_like_an_uninterrupted_one(project, model, sandboxed, seed):
    chance = random.Random(seed)
    model.otherwise = lambda asked: asked.last if asked.turn else bash(asked.task.split("\n")[0])
    project.write(".gitignore", "report.md\nout/\n")
    project.commit()
    project.write("mine", "untracked\n")
    project.write("README.md", "edited\n")
    first, plain, fresh = (
        type(project)(shutil.copytree(project.root, project.root.with_name(name)))
        for name in ("first", "plain", "fresh")
    )
    steps, where = [any_step(chance) for _ in range(7)], first
    for attempt in range(3):
        where.workflow(source(steps[: chance.randint(2, 7)], "raise RuntimeError"))
        with pytest.raises(RuntimeError):
            await where.run(resume=attempt > 0)
        if chance.random() < 0.5:
            at = chance.randrange(len(steps))
            steps[at : at + chance.randrange(2)] = [any_step(chance)] * chance.randrange(2)
        elif "(flue.prompt" not in steps[2] and "map" not in steps[2]:
            steps.insert(chance.randrange(3), steps.pop(2))
        where = fresh if chance.random() < 0.2 else where
    for each in (where, plain):
        each.workflow(source(steps))
    resumed = await where.run(resume=True)
    assert await where.run(resume=True) == resumed and not where.seen(events.ModelRequested)
    assert (resumed, state(where)) == (await plain.run(), state(plain)), source(steps)
