"""The end of a run, `flue apply` and `flue undo`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from flue_client import FlueError, RunOptions, ShellError, connect, events

pytestmark = pytest.mark.usefixtures("sandboxed")

LINES = "".join(f"line {number}\n" for number in range(20))
EVERY_CHANGE = (
    "echo more >> README.md; rm -r gone becomes-folder folder link; chmod +x run.sh;"
    "ln -s /a link; mkdir -p becomes-folder/é empty; echo new > becomes-folder/é/b; touch folder"
)


def run_id(project):
    return project.seen(events.RunStarted)[0].run_id


async def test_every_kind_of_change_is_applied_and_undone(project, go, state, every_sandbox):
    for name in ("gone", "run.sh", "becomes-folder", "folder/a", "link/c"):
        project.write(name, name)
    project.commit()
    plain = type(project)(shutil.copytree(project.root, project.root.with_name("plain")))
    subprocess.run(["sh", "-c", EVERY_CHANGE], cwd=plain.root, check=True)
    before = state(project)
    await go(project, EVERY_CHANGE)
    assert state(project) == state(plain)
    assert "+more" in project.seen(events.CheckoutChanged)[0].diff
    done = project.flue("undo")
    assert done.stdout.startswith("Undid: changed README.md, run.sh; added ")
    assert state(project) == before
    assert "no changes of" in project.flue("undo").stdout


@pytest.mark.parametrize("kind", ["dry", "failed", "commit"])
async def test_a_run_that_changed_nothing_is_applied_later(project, go, told, state, kind):
    before, work = state(project), "echo a >> README.md; git commit -qam Work; echo b > b"
    if kind == "failed":
        with pytest.raises(ShellError):
            await go(project, work, "false")
    else:
        await go(project, work, **{"dry_run": True} if kind == "dry" else {"workspace": kind})
    assert state(project) == before
    assert kind == "dry" or f"flue apply {run_id(project)}" in told(project)
    assert project.flue("apply").stdout.startswith("Applied: changed README.md; added b; set main")
    applied = state(project)
    assert project.git("log", "-1", "--format=%s") == "Work"
    assert "no changes that the checkout lacks" in project.flue("apply").stdout
    assert state(project) == applied
    if kind == "failed":
        assert project.flue("undo", run_id(project)).returncode == 0 and state(project) == before
        assert project.flue("apply", run_id(project)).returncode == 0
        assert state(project) | {".git/index": 0} == applied | {".git/index": 0}


async def test_a_failing_run_that_stashed_everything_changes_nothing(project, go, state):
    project.write("notes", "untracked\n")
    project.write("README.md", "staged\n")
    project.git("add", "README.md")
    before = state(project)
    with pytest.raises(ShellError):
        await go(project, "git stash -u", "false")
    assert state(project) == before and (project / ".flue/workflows/work.py").exists()


async def test_it_merges_with_the_users_edit_and_undo_keeps_that(project, go):
    project.write("f", LINES).chmod(0o600)
    await go(project, "echo last >> f", meanwhile="sed -i '1i first' f")
    assert (project / "f").read_text() == f"first\n{LINES}last\n"
    assert (project / "f").stat().st_mode & 0o777 == 0o600
    project.flue("undo")
    assert (project / "f").read_text() == f"first\n{LINES}"


@pytest.mark.parametrize(
    ("theirs", "mine", "path"),
    [
        ("echo theirs > README.md", "echo mine > README.md", "README.md"),
        ("rm README.md", "echo mine >> README.md", "README.md"),
        ("echo theirs > new", "mkdir new; echo mine > new/file", "new"),
        ("mkdir new; echo theirs > new/file", "ln -s .. new", "new"),
    ],
)
async def test_a_clash_applies_nothing(project, go, state, theirs, mine, path):
    with pytest.raises(FlueError, match=f"your changes to {path} clash"):
        await go(project, f"echo a > a; git tag t; {theirs}", meanwhile=mine)
    clashing = state(project)
    assert "a" not in clashing and project.git("tag") == ""
    if path == "README.md":
        done = project.flue("apply")
        assert (done.returncode, state(project)) == (1, clashing) and path in done.stderr
        project.git("checkout", path)
        assert project.flue("apply").returncode == 0 and (project / "a").exists()


@pytest.mark.parametrize(
    ("later", "named"),
    [
        ("echo mine >> a", "a"),
        ("git commit -q --allow-empty -m Mine", "refs/heads/fix"),
        ("git switch -qc mine", "HEAD"),
    ],
)
async def test_undo_refuses_to_overwrite_later_work(
    project, go, state, every_sandbox, later, named
):
    project.git("switch", "-qc", "fix")
    await go(project, "echo a > a; echo b > b; git add b; git commit -qm B")
    subprocess.run(["sh", "-c", later], cwd=project.root, check=True)
    before, done = state(project), project.flue("undo")
    assert (done.returncode, state(project)) == (1, before)
    assert re.search(rf"\b{named}\b", done.stderr) and done.stderr.count("\n") == 1


async def test_undo_goes_back_run_by_run_and_spares_other_work(project, go, every_sandbox):
    for word in ("one", "two"):
        await go(project, f"echo {word} >> f")
    project.write("mine", "mine")
    project.git("add", "mine")
    project.flue("undo")
    assert (project / "f").read_text() == "one\n"
    project.flue("undo")
    assert project.git("status", "--porcelain") == "A  mine\n?? .flue/"


async def test_undoing_a_run_that_was_applied_twice_is_all_or_nothing(project, go, state):
    before = state(project)
    await go(project, "echo a > a; echo a > both")
    await go(project, "echo a > a; echo a > both", "echo b > b; echo b >> both", resume=True)
    project.write("a", "mine")
    edited = state(project)
    assert project.flue("undo").returncode == 1 and state(project) == edited
    project.write("a", "a\n")
    assert project.flue("undo").returncode == 0 and state(project) == before


async def test_overwritten_ignored_and_large_files_are_kept_and_named(project, go, told, state):
    project.write(".gitignore", "*.db\n")
    project.commit()
    project.write("data.db", os.urandom(9_000_000)).chmod(0o640)
    project.write("notes", "mine\n")
    before = state(project)
    await go(project, "echo > data.db; rm notes README.md")
    folder = re.search(r"no copy of data.db, notes as they were;.* from (\S+)\.", told(project))[1]
    assert Path(folder, "notes").read_text() == "mine\n"
    project.flue("undo")
    assert state(project) == before


async def test_a_dry_run_names_the_ignored_files_that_would_be_lost(project, go, told):
    project.write(".git/info/exclude", "*.db\n")
    for name in ("a.db", "b.db"):
        project.write(name, "Mine")
    await go(project, "rm a.db; echo new | tee b.db c.db", dry_run=True)
    assert "would be overwritten or deleted: a.db, b.db." in told(project)


async def test_only_what_git_cannot_give_back_is_named(project, submodule, go, told):
    project.write(".gitattributes", "crlf eol=crlf\n")
    for path in ("crlf", "assumed", "dropped"):
        project.write(path, "committed\r\n")
    project.commit()
    project.git("update-index", "--assume-unchanged", "assumed")
    for path in ("assumed", "dropped", "staged"):
        project.write(path, "mine\n")
    project.git("add", "dropped", "staged")
    await go(project, "git checkout -q HEAD dropped; tee crlf assumed staged vendor/lib/lib.txt")
    assert "no copy of assumed, dropped as they were" in told(project)


DYING = """
import os, sys
from flue_client.cli import main

mark = sys.argv.pop(1)
sys.addaudithook(lambda event, given: event == "os.rename" and mark in given[0] and os._exit(9))
main()
"""


async def test_an_edit_to_a_half_applied_checkout_loses_nothing(project, go):
    for path in "abc":
        project.write(path, "only copy\n")
    await go(project, "echo new | tee a b c", dry_run=True)
    subprocess.run([sys.executable, "-c", DYING, "applying/files/c", "apply"], cwd=project.root)
    assert (project / "b").read_text() == "new\n"
    project.write("a", "edited\n")
    folder = re.search(r"taken back but for a; .* is in (\S+)\.", project.flue("undo").stdout)[1]
    texts = [file.read_text() for file in (project / "a", project / "b", Path(folder, "a"))]
    assert texts == ["edited\n", "only copy\n", "only copy\n"]


async def test_a_death_while_undoing_leaves_the_index_unlocked(project, go, state):
    before = state(project)
    await go(project, "echo a > a; git add a")
    subprocess.run([sys.executable, "-c", DYING, "index.lock", "undo"], cwd=project.root)
    assert (project / ".git/index.lock").exists()
    assert "Undoing" in project.flue("undo").stdout and state(project) == before


async def test_changes_in_a_large_ignored_folder_come_back(project, go, state):
    project.write(".gitignore", "data/\n")
    for number in range(2100):
        project.write(f"data/{number % 3}/{number}", "old")
    before = state(project)
    await go(project, "echo new > data/0/0; rm data/0/3; mkdir data/x; echo added > data/x/y")
    after = state(project)
    assert {path for path in before | after if before.get(path) != after.get(path)} == {
        *("data/0/0", "data/0/3", "data/x", "data/x/y")
    }
    project.flue("undo")
    assert state(project) == before
    with pytest.raises(ShellError):
        await go(project, "echo new > data/0/0", "false")
    assert "data" in project.flue("apply").stdout and state(project) == before


async def test_line_endings_stay_as_the_user_has_them(project, go):
    project.git("config", "core.autocrlf", "true")
    project.write("f", LINES.replace("\n", "\r\n"))
    project.commit()
    await go(project, r"printf 'last\r\n' >> f", workspace="commit")
    assert project.flue("apply").returncode == 0
    assert (project / "f").read_bytes() == f"{LINES}last\n".replace("\n", "\r\n").encode()
    assert project.git("diff", "--numstat") == "1\t0\tf"


PROTECTED = [".flue/lib/a.py", ".github/dependabot.yml", "docs/CODEOWNERS", "AGENTS.md"]
PROTECTED += ["src/CLAUDE.md", ".vscode/tasks.json", ".claude/commands/a.md"]


@pytest.mark.parametrize(
    ("allowed", "expected"),
    [("false", []), ("true", PROTECTED), ("[.github, AGENTS.md]", PROTECTED[1:4:2])],
)
async def test_protected_paths_come_back_only_with_consent(project, go, told, allowed, expected):
    project.write(".gitignore", ".vscode/\n.claude/\n")
    project.write(".flue/config.yaml", f"allow_protected_changes: {allowed}")
    await go(project, ";".join(f"mkdir -p $(dirname {p}); echo a > {p}" for p in [*PROTECTED, "a"]))
    assert [path for path in [*PROTECTED, "a"] if (project / path).exists()] == [*expected, "a"]
    refused = " ".join(each.request for each in project.seen(events.Refused))
    assert [path for path in PROTECTED if path not in refused] == expected


@pytest.mark.parametrize("allowed", ["false", "true"])
async def test_installed_packages_stay_behind(project, go, told, state, allowed):
    project.write(".gitignore", "node_modules/\n.venv/\n")
    project.write(".flue/config.yaml", f"allow_protected_changes: {allowed}")
    project.write("node_modules/.bin/lint", "safe\n")
    project.write(".venv/pyvenv.cfg", "")
    before = state(project)
    await go(project, "echo planted | tee -a node_modules/.bin/lint .venv/a.pth")
    assert state(project) == before and ".venv, node_modules: Changes to" in told(project)


@pytest.mark.parametrize("allowed", ["false", "true"])
async def test_an_edit_to_a_hidden_env_file_is_reported(project, go, told, allowed):
    project.write(".flue/config.yaml", f"allow_protected_changes: {allowed}")
    project.write(".env.local", "KEY=made-up\n")
    await go(project, "echo DEBUG=1 >> .env.local; touch a")
    assert (project / ".env.local").read_text() == "KEY=made-up\n" and (project / "a").exists()
    assert "apply .env.local" in told(project)


async def test_a_connected_block_that_raises_changes_nothing(project, state):
    before = state(project)
    with pytest.raises(ZeroDivisionError):
        async with connect(RunOptions(repo=project.root)) as flue:
            await flue.shell("echo a > a; git add a; git commit -qm A")
            raise ZeroDivisionError
    assert state(project) == before
    assert project.flue("apply").returncode == 0 and project.git("show", "HEAD:a") == "a"


async def test_a_locked_index_applies_nothing(project, go, state):
    with pytest.raises(FlueError, match="Nothing was changed"):
        await go(project, "echo a > a; git add a", meanwhile="touch .git/index.lock")
    (project / ".git/index.lock").unlink()
    assert project.git("status", "--porcelain") == "?? .flue/"
    assert project.flue("apply").returncode == 0 and project.git("show", ":a") == "a"


def test_a_full_disk_applies_nothing(project):
    """Space is freed block by block, so that each write fails in its turn."""
    project.workflow("""
        async def run(flue):
            await flue.shell("echo a >> README.md; echo a > a; git add a")
            await flue.shell("git commit -qam Work", check=True)
    """)
    project.commit()
    project.flue("run", "work", "--dry-run", check=True)
    script = """
        cp -a . ../copy; mount -t tmpfs -o size=2m tmpfs . || exit 77
        cd "$PWD"; cp -a ../copy/. .; cat /dev/zero > .git/filler 2> /dev/null
        look() { echo $(git --no-optional-locks status -s --ignored; git log --format=%s); }
        for attempt in $(seq 15); do
            "$0" apply > /dev/null && break
            echo "$? $(look)"; truncate -s -4K .git/filler
        done
        look; git fsck
    """
    command = ["unshare", "-rm", "sh", "-c", script, Path(sys.executable).with_name("flue")]
    done = subprocess.run(command, cwd=project.root, capture_output=True, text=True)
    if done.returncode == 77 or done.stderr.startswith("unshare:"):
        pytest.skip("no tmpfs can be mounted")
    assert re.fullmatch(r"(1 Change Start\n){3,}Work Change Start\n", done.stdout)
    assert re.fullmatch(r"(Error: Nothing was changed .*\n)+", done.stderr)


@pytest.mark.parametrize("words", [["apply"], ["undo"], ["apply", "nothing"], ["undo", "../x"]])
def test_without_such_a_run_there_is_one_sentence(project, words):
    done = project.flue(*words)
    assert done.returncode == 2 and re.fullmatch(r"Error: .*\n", done.stderr)


async def test_a_run_of_another_repository_is_not_applied(project, go, tmp_path):
    await go(project, "echo a > a", dry_run=True)
    other = type(project)(tmp_path / "other")
    other.write("b", "")
    other.git("init", "-q")
    other.commit()
    assert other.flue("apply", run_id(project)).returncode == 2 and not (other / "a").exists()
