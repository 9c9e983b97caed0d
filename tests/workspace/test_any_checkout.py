"""Seeded checkouts, commands, concurrent edits and endings. CHECKOUT_SEEDS=0-300 draws more."""

import os
import random
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from flue_client import RunOptions, connect
from flue_client.core.errors import ApplyError
from flue_client.events import Events, Note
from flue_client.runtime.applying import apply_run, undo_run

DRAWN = os.environ.get("CHECKOUT_SEEDS")
SEEDS = range(*map(int, DRAWN.split("-"))) if DRAWN else [0, 3, 4, 5, 6, 7, 9, 14]
TRACKED = ["a", "b", "d/e", "d/f/g"]
OTHERS = ["notes", "d/notes", "local.db", "out/x", "d/cache.db"]
WRITE = "mkdir -p $(dirname {p}); echo {line} >> {p}"
USERS_WORK = [
    *[WRITE] * 4,
    f"{WRITE}; chmod 600 {{p}}",
    f"{WRITE}; git add -f {{p}}",
    f"{WRITE}; git add {{p}}; echo {{line}}-again >> {{p}}",
    f"{WRITE}; git add -N {{p}}",
    f"{WRITE}; git add {{p}}; git commit -qm {{n}}",
    f"{WRITE}; git stash -q",
    "sed -i '1i {line}' {t}",
    "git add -A",
    "git checkout -qB mine; echo {line} >> {t}; git commit -qam {n}; git checkout -q main",
    *["git checkout -qb u{n}", "git checkout -q --detach", "git tag v1", "git pack-refs --all"],
    *["rm {t}", "git rm -q {t}", "git mv {t} {t}2", "chmod +x {t}", "ln -s {line} {p}"],
]
CONFLICT = (
    "git checkout -qB theirs; echo {line}-theirs >> {t}; git commit -qm {n} {t};"
    "git checkout -qB ours HEAD~; echo {line}-ours >> {t}; git commit -qam {n};"
)
CONFLICTS = [f"{CONFLICT} git {verb} theirs" for verb in ("merge", "rebase", "cherry-pick")]
COMMANDS = [
    *["mkdir -p $(dirname {p}); echo by the run {n} >> {p}"] * 5,
    *["echo by the run {n} > {p}", "rm -rf {p}", "rm -rf d", "mv {p} {q}", "cp {p} copy"],
    *["rm {p}; mkdir -p {p}/in; touch {p}/in/side", "chmod +x {p}", "ln -sf {n} {p}"],
    *["git mv d moved", "echo > .gitignore", "git add -f {p}", "git add -A", "git reset -q"],
    *["git add -A; git commit -qm {n}", "git commit -qam {n}"] * 2,
    *["git commit -qa --amend -m {n}", "git reset -q --hard HEAD~", "git reset -q --hard"],
    *["git clean -qfdx", "git stash -qu", "git checkout -qb r{n}", "git checkout -qf mine"],
    *["git checkout -q --detach", "git branch -f mine HEAD", "git branch -D mine", "git tag -f v1"],
    *["git merge mine", "git merge --abort", "git rebase --abort", "git checkout mine -- ."],
    "git add -A; GIT_EDITOR=true git rebase --continue",
]
LIST_FILES = "find . -name .git -prune -o -name .flue -prune -o -type f -exec cksum {} + | sort"
LOOK = f"{LIST_FILES} | grep -v -e .db -e out/; git ls-files -s; git log --format=%T"
LOOK += "; git branch --show-current"
ENDINGS = [*["success"] * 3, "failure", "resume", "kill", "kill applying", "kill undoing"]
WORKFLOW = """
    import contextlib, os, subprocess
    from flue_client import GitHubError

    async def run(flue):
        for number, command in enumerate({commands!r}):
            await flue.shell(command)
            if number == {moment} and "FIRST_LOOK" not in os.environ:
                subprocess.run(["sh", "-c", {meanwhile!r}], cwd={root!r}, capture_output=True)
        with contextlib.suppress(GitHubError):
            await flue.github.push("flue/work", message="Work")
        look = (await flue.shell({look!r}, always=True)).stdout
        assert {succeeds} or look == os.environ.get("FIRST_LOOK"), look
        return (await flue.shell({listing!r})).stdout
"""
# The real command, which dies at its nth change to a file or start of a program after a mark.
DYING = """
import os, signal, sys
from flue_client.cli import main

mark, left = sys.argv.pop(1), int(sys.argv.pop(1))
EVENTS = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.link", "subprocess.Popen"}

def count(event, arguments):
    global mark, left
    if event in EVENTS and mark in str(arguments):
        mark, left = "", left - 1
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(count)
main()
"""


def draw(chance, choices, count, line="PRIVATE"):
    def fill(text):
        n, (p, q) = chance.randrange(10**9), chance.sample(TRACKED + OTHERS, 2)
        return text.format(n=n, p=p, q=q, t=chance.choice(TRACKED), line=f"{line}-work-{n}")

    return [fill(chance.choice(choices)) for _ in range(count)]


def sh(project, script):
    return subprocess.run(["sh", "-c", script], cwd=project.root, capture_output=True).stdout


def flue_dying(project, mark, count, *words):
    command = [sys.executable, "-c", DYING, mark, str(count), *words]
    done = subprocess.run(command, cwd=project.root, capture_output=True, text=True)
    assert done.returncode in (0, -signal.SIGKILL) or " clash with " in done.stderr, done.stderr


async def change(how, project, run_id):
    events, notes = Events(), []
    events.listen(lambda event: notes.append(event.text if isinstance(event, Note) else ""))
    await how(project.root, run_id, events)
    return "\n".join(notes)


async def next_command(project):
    async with connect(RunOptions(repo=project.root)):
        pass


def check_nothing_is_lost(project, users, told, state):
    before, after = state(users), state(project)
    kept = re.search(r"gives them back from (\S+)\.", told)
    for path, (mode, content) in ((p, s) for p, s in before.items() if not p.startswith(".git/")):
        if isinstance(content, bytes) and after.get(path, (0, 0))[1] != content:
            for line in re.findall(rb"PRIVATE-LATER\S+", content):
                assert line in os.fsencode(after[path][1]), f"The run never saw {line} in {path}."
            if content not in (
                sh(users, f"git show HEAD:{path}"),
                sh(project, f"git show :{path}"),
            ):
                assert re.search(rf"no copy of.* {path}\b", told), f"{path} is not named."
                assert Path(kept[1], path).read_bytes() == content
        if mode == "0o100600" and after.get(path, "0")[0].startswith("0o100"):
            assert after[path][0].endswith("00"), f"{path} is no longer private."
    for line in sh(users, "git show-ref --head").decode().splitlines():
        tip, name = line.split()
        if name == "HEAD":
            assert not project.git("rev-list", tip, "--not", "--all")
        elif name.startswith("refs/heads/"):
            assert not project.git("rev-list", tip, "--not", name), f"{name} went back."
        else:
            assert project.git("rev-parse", name) == tip
    assert project.git("stash", "list") == users.git("stash", "list")
    project.git("fsck", "--connectivity-only")


@pytest.mark.parametrize("seed", SEEDS)
async def test_the_users_work_is_safe(project, hub, sandboxed, state, told, seed):
    chance = random.Random(seed)
    for path in TRACKED:
        project.write(path, "".join(f"{path} has line {number}\n" for number in range(9)))
    project.write(".gitignore", "*.db\nout/\n")
    project.write(".git/info/exclude", ".flue/\n")
    project.git("update-ref", "refs/remotes/origin/main", project.commit())
    project.git("remote", "add", "origin", f"{hub.url}/{hub.full_name}.git")
    hub.seed(project.root)
    work = draw(chance, USERS_WORK, chance.randint(2, 8))
    work += draw(chance, CONFLICTS, chance.random() < 0.3) + draw(chance, [WRITE], 1)
    commands = draw(chance, COMMANDS, chance.randint(1, 6))
    commands[0] = f"echo .flue/ >> .git/info/exclude; {commands[0].replace('-qfdx', '-qfd')}"
    meanwhile = draw(chance, USERS_WORK, chance.choice([0, 0, 1, 3]), "PRIVATE-LATER")
    ending = ENDINGS[seed % len(ENDINGS)]
    print(ending, "User:", *work, "Run:", *commands, "Meanwhile:", *meanwhile, sep="\n")
    sh(project, "\n".join(work))
    users = type(project)(shutil.copytree(project.root, project / "../users", symlinks=True))
    source = WORKFLOW.format(
        commands=commands,
        moment=chance.randrange(len(commands)),
        meanwhile="\n".join([*meanwhile, "rm -rf ../users; cp -a . ../users"]),
        root=str(project.root),
        succeeds=ending not in ("failure", "resume"),
        look=LOOK,
        listing=LIST_FILES,
    )
    project.workflow(source)
    project.events = []

    if ending in ("failure", "resume"):
        with pytest.raises(AssertionError) as failure:
            await project.run()
        os.environ["FIRST_LOOK"] = str(failure.value)
        assert state(project) == state(users)
    if ending == "kill":
        flue_dying(project, "", chance.randrange(40, 300), "run", "work")
    elif ending == "kill applying":
        flue_dying(project, "draft.json", chance.randrange(14), "run", "work")
    elif ending != "failure":
        try:
            listing = await project.run(resume=ending == "resume")
            assert meanwhile or listing.encode() == sh(project, LIST_FILES)
            check_nothing_is_lost(project, users, told(project), state)
        except ApplyError as error:
            assert meanwhile and " clash with " in str(error)
            assert state(project) == state(users)
    published = hub.git.run("cat-file", "--batch-all-objects", "--batch-check").split("\n")
    blobs = "".join(f"{line.split()[0]}\n" for line in published if " blob " in line)
    assert "PRIVATE" not in hub.git.run("cat-file", "--batch", stdin=blobs.encode())

    records = list(Path(os.environ["FLUE_HOME"]).glob("runs/*/journal.jsonl"))
    if not records or "RunStarted" not in records[0].read_text():
        assert state(project) == state(users)
        return
    run_id = records[0].parent.name
    await next_command(project)
    if ending in ("failure", "kill", "kill applying"):
        # Only a kill that came after the last rename leaves anything, and then all of it.
        is_untouched = state(project) == state(users)
        left = state(project)
        try:
            notes = await change(apply_run, project, run_id)
        except ApplyError as error:
            assert meanwhile and " clash with " in str(error) and state(project) == left
        else:
            assert is_untouched or (state(project) == left and was_applied(run_id))
            if is_untouched and "Applied" in notes:
                check_nothing_is_lost(project, users, notes, state)
    if ending == "kill undoing":
        applied = state(project)
        flue_dying(project, "draft.json", chance.randrange(14), "undo", run_id)
        await next_command(project)
        assert state(project) in (applied, state(users))
    await change(undo_run, project, run_id)
    assert state(project) == state(users)


def was_applied(run_id):
    return any(Path(os.environ["FLUE_HOME"]).glob(f"applied/*/{run_id}.*/applied.json"))
