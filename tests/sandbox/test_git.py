import asyncio
import os
import shutil

import pytest

COMMIT = "echo $RANDOM >> work.txt; git add -A; git commit -qm"


async def test_a_commit_comes_back_in_the_users_name(box, repo):
    await box.sh(f"{COMMIT} Work; git tag -a v1 -m One")
    assert repo.git("log", "-1", "--format=%s %an %ae") == (
        "Work Test Maintainer maintainer@example.com"
    )
    assert repo.git("describe") == "v1"
    assert repo.git("status", "--porcelain", "--ignored") == ""
    assert repo.git("fsck", "--strict") == ""
    assert box.seen == []


async def test_branch_merge_amend_and_repack(box, repo):
    await box.sh(
        f"git switch -qc topic; {COMMIT} Topic; git switch -q main; touch b; git add b;"
        "git commit -qm B; git merge -q --no-ff topic; git commit -q --amend -m Merged;"
        "git switch -qc next; git gc -q"
    )
    assert repo.git("branch", "--format=%(HEAD)%(refname:short)").split() == [
        "main",
        "*next",
        "topic",
    ]
    assert repo.git("log", "--format=%s", "--first-parent").split() == ["Merged", "B", "Start"]
    assert repo.git("status", "--porcelain") == ""


async def test_stashes(box, repo):
    repo.write("README.md", "earlier\n")
    repo.git("stash", "-q")
    repo.write(".flue/workflows/new.py", "")
    repo.write("README.md", "mine\n")
    await box.sh(
        "touch new; git stash -qu; git stash pop -q; git clean -qf new; git stash -qm Left"
    )
    assert (repo / ".flue/workflows/new.py").exists()
    assert len(repo.git("stash", "list").splitlines()) == 2
    repo.git("stash", "pop")
    assert (repo / "README.md").read_text() == "mine\n"


async def test_an_older_commit_with_other_workflows(box, repo):
    first = repo.git("rev-parse", "HEAD")
    repo.write(".flue/workflows/a.py", "pass\n")
    repo.write(".agents/skills/a/SKILL.md", "Do it.\n")
    repo.commit()
    await box.sh(
        "git checkout -q HEAD~; [ ! -e .flue/workflows ]; git checkout -q main; git reset --hard"
    )
    assert repo.git("status", "--porcelain") == ""
    assert box.seen == []
    await box.sh("git checkout -q HEAD~")
    assert repo.git("rev-parse", "HEAD", "--abbrev-ref", "HEAD").split() == [first, "HEAD"]


async def test_what_is_staged_stays_staged(box, repo):
    repo.write("mine", "1")
    repo.git("add", "mine")
    await box.sh("echo 2 > theirs; git add theirs; git rm -q README.md")
    assert repo.git("status", "--porcelain").splitlines() == [
        "D  README.md",
        "A  mine",
        "A  theirs",
    ]
    assert repo.git("show", ":theirs") == "2"


async def test_a_linked_worktree(box, repo, linked):
    box.root = linked.root
    await box.sh(f"{COMMIT} Side")
    assert repo.git("log", "-1", "--format=%s", "side") == "Side"
    assert repo.git("log", "-1", "--format=%s") == "Start"
    assert linked.git("status", "--porcelain") == repo.git("status", "--porcelain") == ""


async def test_a_submodule(box, repo, submodule):
    await box.sh(f"git submodule update; (cd vendor/lib; {COMMIT} Inner); git commit -qam Outer")
    assert submodule.git("log", "-1", "--format=%s") == "Inner"
    assert repo.git("rev-parse", "HEAD:vendor/lib") == submodule.git("rev-parse", "HEAD")
    assert repo.git("status", "--porcelain") == ""
    assert box.seen == []


@pytest.mark.parametrize("option", ["--depth=1", "--shared"])
async def test_clones_that_lack_objects(box, repo, tmp_path, option):
    repo.commit("Second")
    source = str(repo.root) if option == "--shared" else f"file://{repo.root}"
    repo.git("clone", "-q", option, source, str(tmp_path / "clone"))
    clone = type(repo)(tmp_path / "clone")
    box.root = clone.root
    assert await box.sh(f"{COMMIT} Third 2>&1; git log -2 --format=%s 2>&1") == "Third\nSecond"
    assert clone.git("log", "-1", "--format=%s") == "Third"


@pytest.mark.parametrize("form", ["sha1", "sha256"])
async def test_the_first_commit(box, repo, form):
    shutil.rmtree(repo / ".git")
    repo.git("init", "-q", f"--object-format={form}")
    await box.sh(f"{COMMIT} First")
    assert repo.git("ls-tree", "--name-only", "HEAD").split() == ["README.md", "work.txt"]
    assert repo.git("status", "--porcelain") == ""


async def test_commits_come_back_after_a_failure_and_after_cancellation(box, repo, until):
    with pytest.raises(ZeroDivisionError):
        async with box.open() as sandbox:
            await box.within(sandbox, f"{COMMIT} Failed")
            raise ZeroDivisionError
    running = asyncio.create_task(box.sh(f"{COMMIT} Cancelled; touch ready; sleep 60"))
    await until((repo / "ready").exists)
    while box.kind != "none" and not running.done():
        running.cancel()
        await asyncio.sleep(0.005)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert repo.git("log", "--format=%s").split() == ["Cancelled", "Failed", "Start"]
    assert not (repo / ".flue").exists()


async def test_exporting_commits(box, repo, tmp_path):
    repo.git("clone", "-q", ".", str(tmp_path / "clone"))
    bundle = tmp_path / "new.bundle"
    async with box.open() as sandbox:
        assert await sandbox.export_commits(bundle) == {}
        assert not bundle.exists()
        tip = await box.within(sandbox, f"git switch -qc fix; {COMMIT} Fix; git rev-parse HEAD")
        assert (sandbox.git_dir / "HEAD").read_text() == "ref: refs/heads/fix\n"
        assert await sandbox.export_commits(bundle) == {"HEAD": tip, "refs/heads/fix": tip}
    clone = type(repo)(tmp_path / "clone")
    clone.git("fetch", "-q", str(bundle), "fix")
    assert clone.git("rev-parse", "FETCH_HEAD") == tip


async def test_the_users_commit_during_the_run_is_not_overwritten(walled, repo):
    async with walled.open() as sandbox:
        tip = await walled.within(sandbox, f"{COMMIT} Theirs; git rev-parse HEAD")
        repo.git("commit", "-q", "--allow-empty", "-m", "Mine")
    assert repo.git("log", "-1", "--format=%s") == "Mine"
    assert repo.git("rev-parse", f"flue-kept-{tip[:12]}") == tip
    assert f"flue-kept-{tip[:12]}" in walled.notes


async def test_the_users_branches_survive(walled, repo, linked):
    repo.git("branch", "precious")
    await walled.sh(f"git branch -D precious; {COMMIT} Work; git branch -f side")
    assert repo.git("rev-parse", "precious") == linked.git("rev-parse", "HEAD")
    assert "precious was deleted in the sandbox only" in walled.notes
    assert "another worktree" in walled.notes


async def test_a_wrecked_git_directory_harms_nothing(walled, repo):
    before = repo.git("show-ref", "--head")
    await walled.sh(
        "cd .git; rm -r HEAD packed-refs index objects; mkfifo HEAD packed-refs; ln -s / objects;"
        f"echo junk > index; echo {'1' * 40} > refs/heads/main; chmod 0 info"
    )
    assert repo.git("show-ref", "--head") == before
    assert repo.git("status", "--porcelain") == ""
    assert "Not all commits could be brought back" in walled.notes


@pytest.mark.parametrize("path", [".flue/a.py", ".agents/a.md", ".github/workflows/a.yml"])
async def test_protected_commits_need_the_opt_in(walled, repo, path):
    change = (
        f"mkdir -p {os.path.dirname(path)}; echo new > {path}; git add -A; git commit -qm Risky"
    )
    await walled.sh(f"git switch -qc fine; {COMMIT} Fine; git switch -q main; {change}")
    assert repo.git("branch", "--format=%(subject)").split() == ["Fine", "Start"]
    assert repo.git("diff", "--cached") == ""
    assert f"change {path}" in walled.refused
    shutil.rmtree(repo / ".github", ignore_errors=True)
    repo.git("am", str(walled.held()[0]))
    assert (repo / path).read_text() == "new\n"
    await walled.sh(change.replace("new", "newer"), allow_protected_changes=True)
    assert repo.git("show", f"HEAD:{path}") == "newer"


async def test_a_reset_cannot_bring_back_an_old_workflow_but_a_merge_of_main_is_fine(walled, repo):
    repo.write(".github/workflows/ci.yml", "unsafe")
    repo.commit()
    repo.git("branch", "topic")
    repo.write(".github/workflows/ci.yml", "mended")
    mended = repo.commit()
    await walled.sh(f"git switch -q topic; {COMMIT} Work; git merge -q main")
    assert walled.refused == ""
    await walled.sh("git branch -f main main~")
    assert repo.git("rev-parse", "main") == mended


async def test_uncommitted_changes_to_trusted_folders_become_a_patch(walled, repo):
    repo.write(".flue/a.py", "old\n")
    repo.write(".flue/b.py", "gone\n")
    repo.commit()
    await walled.sh("echo new > .flue/a.py; rm .flue/b.py; echo added > .flue/c.py; mkfifo .flue/d")
    assert repo.git("status", "--porcelain") == ""
    repo.git("apply", *map(str, walled.held()))
    assert repo.git("status", "--porcelain").split()[::2] == ["M", "D", "??"]


async def test_the_users_new_workflows_and_secrets_stay_out_of_commits(walled, repo):
    repo.write(".env.test", "COMMITTED=1\n")
    repo.write("api/.env", "COMMITTED=2\n")
    repo.commit()
    for path in (".env", ".env.local", "api/.env", ".flue/.env", ".flue/workflows/new.py"):
        repo.write(path, "SECRET=made-up\n")
    seen = await walled.sh(f"{COMMIT} Work; cat .env .env.local .flue/.env .env.test api/.env")
    assert seen.split() == ["COMMITTED=1", "COMMITTED=2"]
    assert repo.git("show", "--name-only", "--format=") == "work.txt"
    assert (repo / "api/.env").read_text() == "SECRET=made-up\n"
    assert walled.seen == []


async def test_a_clone_that_was_there_works_and_a_new_one_is_put_aside(walled, repo):
    repo.git("clone", "-q", ".", "old")
    await walled.sh(f"git init -q new; touch new/file; cd old; {COMMIT} Nested")
    assert type(repo)(repo / "old").git("log", "-1", "--format=%s") == "Nested"
    assert os.listdir(repo / "new") == ["file"]
    assert "new/.git" in walled.refused
    assert (walled.held("*-git")[0] / "HEAD").exists()


async def test_large_files_added_in_the_sandbox_are_kept(walled):
    await walled.sh("mkdir -p .git/lfs/objects/ab; echo large > .git/lfs/objects/ab/cd")
    assert [file.read_text() for file in walled.held("*/ab/cd")] == ["large\n"]
    assert "Git LFS files" in walled.notes
