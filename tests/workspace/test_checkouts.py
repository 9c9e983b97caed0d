"""Checkouts as people really have them, and what people do in them around a run."""

import os
from pathlib import Path

import pytest

from flue_client import FlueError, events
from flue_client.testing import FakeGitHub
from flue_client.workspace import start

pytestmark = pytest.mark.usefixtures("sandboxed")


def recorded_paths(project):
    return {path for change in project.seen(events.CheckoutChanged) for path in change.versions}


@pytest.mark.parametrize("elsewhere", [False, True])
async def test_an_empty_folder_is_made_again(project, go, clone, elsewhere):
    await go(project, "mkdir -p out/deep", "echo a > out/deep/a")
    target = clone(project) if elsewhere else project
    assert await go(target, "mkdir -p out/deep", "touch out/deep/b; ls out/*", resume=True) == "b\n"


async def test_a_persons_empty_folder_stays(project, go):
    (project / "out").mkdir()
    await go(project, "echo a > out/a; mkdir made")
    assert (
        await go(project, "touch out/b; ls . out", resume=True) == ".:\nREADME.md\nout\n\nout:\nb\n"
    )


async def test_a_file_that_became_a_folder_comes_back(project, go):
    swap = "rm README.md; mkdir README.md; echo a > README.md/a"
    await go(project, swap)
    assert await go(project, swap, "cat README.md/a", resume=True) == "a\n"
    assert await go(project, "cat README.md", resume=True) == "# Widgets\n"


async def test_a_private_file_stays_private(project, go):
    project.write("notes", "mine\n").chmod(0o600)
    await go(project, "echo a >> notes")
    await project.run(resume=True)
    assert (project / "notes").stat().st_mode & 0o777 == 0o600


async def test_an_ignored_folder_that_grew_past_the_limit_resumes(project, go):
    project.write(".gitignore", "venv/\n")
    steps = "mkdir venv; echo a > venv/cfg", "mkdir venv/lib; cd venv/lib; touch $(seq 600)"
    await go(project, *steps)
    assert await go(project, *steps, "cat venv/cfg; ls venv/lib | wc -l", resume=True) == "a\n600\n"


async def test_every_install_into_a_large_ignored_folder_runs_again(project, go, clone):
    project.write(".gitignore", "venv/\n")
    project.commit()
    steps = "mkdir -p venv/lib/site; cd venv; touch $(seq 600)", "touch venv/lib/site/package"
    await go(project, *steps)
    assert await go(clone(project), *steps, "ls venv/lib/site", resume=True) == "package\n"


async def test_data_that_a_step_stopped_ignoring_is_not_deleted(project, go):
    project.write(".gitignore", "data/\n")
    for number in range(600):
        project.write(f"data/{number}", "precious")
    await go(project, "echo > .gitignore")
    assert await go(project, "ls data | wc -l", resume=True) == "600\n"


async def test_data_that_a_step_began_to_ignore_is_no_difference(project, go):
    for number in range(600):
        project.write(f"data/{number}", "precious")
    await go(project, "echo data/ > .gitignore")
    assert await go(project, "ls data | wc -l", resume=True) == "600\n"


async def test_large_and_countless_files_are_not_read(project, go, monkeypatch):
    monkeypatch.setattr(start, "MOST_START_FILES", 5)
    project.write(".gitignore", "*.o\n")
    for number in range(20):
        project.write(f"src/deep/{number}.o", "object")
        project.write(f"src/deep/{number}.txt", "text")
    project.write("notes", "mine\n")
    os.truncate(project.write("dataset", ""), 2**26)
    await go(project, "echo a >> notes")
    (found,) = project.seen(events.CheckoutFound)
    read = [path for path, version in found.files.items() if version and version[0].isdigit()]
    assert "dataset" not in read and sum(path.startswith("src/") for path in read) <= 10
    monkeypatch.undo()
    assert await go(project, "cat notes; ls src/deep | wc -l", resume=True) == "mine\n40\n"


async def test_caches_are_nobodys_work(project, go):
    await go(project, "mkdir __pycache__; touch __pycache__/a.pyc", "echo b > __pycache__/b.pyc")
    project.write(".pytest_cache/lastfailed", "{}")
    assert await project.run(resume=True) == ""
    assert (project / ".pytest_cache/lastfailed").read_text() == "{}"
    assert not (project / "__pycache__").exists()


async def test_the_global_gitignore_counts(project, go, tmp_path, every_sandbox):
    (tmp_path / "ignore").write_text(".idea/\n")
    project.git("config", "--global", "core.excludesFile", str(tmp_path / "ignore"))
    await go(project, "echo a > a")
    project.write(".idea/workspace.xml", "mine")
    await project.run(resume=True)
    await go(project, "echo a > a; echo private > .idea/token", dry_run=True)
    assert not any(".idea" in note.text for note in project.seen(events.Note))


async def test_autocrlf_keeps_its_line_endings(project, go):
    project.git("config", "--global", "core.autocrlf", "true")
    os.utime(project.write("README.md", "# Widgets\r\n"), (1, 1))
    project.git("add", "README.md")
    await go(project, r"printf 'more\r\n' >> README.md")
    assert "-# Widgets" not in project.seen(events.CheckoutChanged)[0].diff
    assert await go(project, "cat README.md", resume=True) == "# Widgets\r\n"


async def test_a_filtered_file_never_turns_into_its_pointer(project, go):
    project.git("config", "filter.large.clean", "sed s/content/pointer/")
    project.git("config", "filter.large.smudge", "sed s/pointer/content/")
    project.write(".gitattributes", "*.bin filter=large\n")
    os.utime(project.write("model.bin", "content 1\n"), (1, 1))
    project.commit()
    await go(project, "echo content 2 > model.bin")
    assert "content" in await go(project, "cat model.bin", resume=True)


async def test_a_filtered_or_globally_ignored_file_is_not_published(project, tmp_path):
    (tmp_path / "ignore").write_text("*.local\n")
    project.git("config", "--global", "core.excludesFile", str(tmp_path / "ignore"))
    project.write(".gitattributes", "*.key filter=git-crypt\n")
    project.workflow("""
        async def run(flue):
            await flue.shell("echo plain | tee a.key a.local a.txt")
            return (await flue.github.push("flue/a", message="Add")).files
    """)
    project.commit()
    with FakeGitHub() as hub:
        os.environ.update(hub.env)
        hub.seed(project.root)
        assert await project.run() == ["a.txt"]
    assert "a.key" in project.seen(events.Refused)[0].request


async def test_a_rename_onto_a_twin_is_seen(project, go):
    for name in "ab":
        os.utime(project.write(name, name), (1, 1))
    project.commit()
    await go(project, "mv a b")
    assert await go(project, "cat a b", resume=True) == "ab"


def sha256(project):
    project.git("init", "-q", "--object-format=sha256", "../other")
    other = type(project)(project.root.with_name("other"))
    other.write("README.md", "# Widgets\n")
    other.commit()
    return other


def unborn(project):
    project.git("init", "-q", "../other")
    return type(project)(project.root.with_name("other"))


def linked(project):
    project.git("worktree", "add", "-q", "../other")
    return type(project)(project.root.with_name("other"))


def shallow(project):
    project.commit()
    project.git("clone", "-q", "--depth=1", f"file://{project.root}", "../other")
    return type(project)(project.root.with_name("other"))


def sparse(project):
    project.write("far/away", "away")
    project.commit()
    project.git("sparse-checkout", "set", "--sparse-index", "near")
    return project


def with_a_submodule(project):
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(project.root), "sub")
    project.commit()
    return project


@pytest.mark.parametrize("kind", [sha256, unborn, linked, shallow, sparse, with_a_submodule])
async def test_every_kind_of_repository_resumes(project, go, kind):
    project = kind(project)
    first = "echo a >> a; git add a; git commit -qm A"
    with pytest.raises(FlueError):
        await go(project, first, "git rev-parse HEAD; echo b >> a; git commit -qam B", "false")
    tip = project.seen(events.StepFinished)[1].result["stdout"].strip()
    looked = await go(project, first, "cat a; git rev-parse HEAD", resume=True)
    assert looked == f"a\n{tip}\n"
    assert project.git("rev-parse", "HEAD") == tip
    assert project.git("status", "--porcelain") == "?? .flue/"


async def test_a_merge_conflict_is_left_as_it_is(project, go):
    project.git("checkout", "-qb", "other")
    project.git("mv", "README.md", "theirs.md")
    project.commit()
    project.git("checkout", "-q", "main")
    project.git("mv", "README.md", "ours.md")
    project.commit()
    with pytest.raises(AssertionError):
        project.git("merge", "other")
    before = project.git("ls-files", "--unmerged")
    await go(project, "echo a >> ours.md; git tag mark")
    assert await go(project, "cat ours.md", resume=True) == "# Widgets\n"
    assert project.git("ls-files", "--unmerged") == before


async def test_odd_files_do_not_fail_a_run(project, go, every_sandbox):
    odd = "rm README.md; mkfifo README.md; git init -q nested; mkdir -p x/.GIT; touch x/.GIT/a"
    assert await go(project, odd, "echo fine") == "fine\n"


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read every file")
async def test_an_unreadable_file_does_not_fail_a_run(project, go, every_sandbox):
    project.write("locked", "").chmod(0)
    assert await go(project, "echo b >> README.md; chmod 0 README.md", "echo fine") == "fine\n"
    assert "README.md" not in recorded_paths(project)


async def test_a_new_python_step_that_writes_makes_later_steps_run(project, go):
    await go(project, "cat README.md")
    project.workflow(f"""
        import pathlib

        async def run(flue):
            await flue.step("edit", pathlib.Path({str(project / "README.md")!r}).write_text, "new")
            return (await flue.shell("cat README.md")).stdout
    """)
    assert await project.run(resume=True) == "new"


async def test_half_of_a_gathered_command_is_not_restored_with_its_neighbour(project):
    project.workflow("""
        import asyncio, os

        async def run(flue):
            waits = "echo a >> a; until [ -e go ]; do sleep .02; done"
            slow = asyncio.ensure_future(flue.shell(waits))
            await flue.shell("until [ -e a ]; do sleep .02; done; echo b >> b")
            assert os.environ.get("MENDED")
            await flue.write("go", "")
            await slow
            return await flue.read("a") + await flue.read("b")
    """)
    with pytest.raises(AssertionError):
        await project.run()
    os.environ["MENDED"] = "yes"
    assert await project.run(resume=True) == "a\nb\n"


async def test_a_step_that_is_moved_behind_a_change_sees_it(project, go):
    await go(project, "cat README.md", "echo new > README.md")
    assert await go(project, "echo new > README.md", "cat README.md", resume=True) == "new\n"


async def test_a_map_runs_again_without_the_step_before_it(project):
    source = """
        async def run(flue):
            await flue.write("README.md", "new")
            return await flue.map(flue.read, ["README.md"])
    """
    project.workflow(source)
    assert await project.run() == ["new"]
    project.workflow(source.replace("await flue.write", "# "))
    assert await project.run(resume=True) == ["# Widgets\n"]


async def test_a_python_step_that_is_gone_spoils_one_resume_only(project, go):
    project.workflow(f"""
        import pathlib

        async def run(flue):
            await flue.step("edit", pathlib.Path({str(project / "README.md")!r}).write_text, "new")
    """)
    await project.run()
    first = await go(project, "echo $RANDOM$RANDOM", resume=True)
    assert await project.run(resume=True) == first


async def test_a_resume_starts_from_the_record_and_merges_with_the_users_later_work(project, go):
    lines = "".join(f"{number}\n" for number in range(20))
    project.write("f", lines)
    with pytest.raises(FlueError):
        await go(project, "echo last >> f", "false")
    project.write("f", f"first\n{lines}")
    project.write("README.md", "mine\n")
    project.write("new", "mine\n")
    project.git("add", "f", "new")
    project.git("commit", "-qm", "Mine")
    seen = await go(project, "echo last >> f", "head -qn1 *; git log --format=%s", resume=True)
    assert sorted(seen.splitlines()) == ["# Widgets", "0", "Start"]
    assert (project / "f").read_text() == f"first\n{lines}last\n"
    assert project.git("status", "-s").split() == ["M", "README.md", "M", "f", "??", ".flue/"]


async def test_what_a_resume_does_not_make_again_is_taken_out_and_named(project, go, told):
    await go(project, "echo perhaps mine > a")
    await project.run(resume=True)
    assert told(project) == ""
    await go(project, "true", resume=True)
    assert not (project / "a").exists() and "no copy of a as they were" in told(project)


@pytest.mark.parametrize("last", ["StepStarted", "CheckoutChanged"])
async def test_a_death_inside_a_command_or_a_restore_repeats_nothing(project, go, last):
    for resume in {False, last == "CheckoutChanged"}:
        with pytest.raises(FlueError):
            await go(project, "echo a >> a", "false", resume=resume)
    (journal,) = Path(os.environ["FLUE_HOME"]).glob("runs/*/journal.jsonl")
    text = journal.read_text()
    journal.write_text(text[: text.index("\n", text.rindex(last)) + 1])
    assert await go(project, "echo a >> a", "cat a", resume=True) == "a\n"


async def test_the_work_of_a_cancelled_command_is_undone(project, go):
    project.workflow("""
        import asyncio

        async def run(flue):
            slow = asyncio.ensure_future(flue.shell("echo half > a; sleep 600"))
            await flue.shell("until [ -e a ]; do sleep .02; done")
    """)
    await project.run()
    assert await go(project, "ls", resume=True) == "README.md\n"


async def test_a_persons_file_is_safe_after_a_resume_that_got_nowhere(project, go, every_sandbox):
    project.write(".gitignore", "report.md\n")
    await go(project, "echo found > report.md")
    project.workflow("async def run(flue): pass")
    await project.run(resume=True)
    project.write("report.md", "mine")
    with pytest.raises(FlueError, match=r"report\.md"):
        await go(project, "echo found > report.md", resume=True)
    assert (project / "report.md").read_text() == "mine"


async def test_commits_do_not_go_on_on_another_branch(project, go):
    first = "git commit -q --allow-empty -m Step"
    await go(project, first)
    project.git("checkout", "-qb", "mine")
    await go(project, first, "git commit -q --allow-empty -m Next", resume=True)
    assert project.git("branch", "--format=%(HEAD)%(subject)").split() == ["Next", "*Step"]


async def test_a_merge_that_the_user_has_begun_since_is_not_the_runs(project, go):
    project.git("switch", "-qc", "other")
    project.commit("Other")
    project.git("switch", "-q", "main")
    with pytest.raises(FlueError):
        await go(project, "false")
    project.git("merge", "--no-ff", "--no-commit", "other")
    assert await go(project, "ls .git | grep MERGE || echo none", resume=True) == "none\n"
    assert (project / ".git/MERGE_HEAD").exists()
