import asyncio
import os

import pytest
from flue_client.sandbox.copies import Copies


@pytest.fixture
async def pool(repo):
    pool = Copies(repo.root)
    yield pool
    await pool.close()


def contents(folder):
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else (path.is_file() and path.read_bytes(), path.stat().st_mode)
        for path in folder.rglob("*")
        if ".git" not in path.relative_to(folder).parts
    }


async def test_a_copy_has_everything_but_secrets(repo, pool):
    repo.write(".gitignore", "build/\n")
    repo.write(".env.test", "COMMITTED=1")
    repo.commit()
    repo.write("build/tool", "#!/bin/sh").chmod(0o755)
    repo.write("README.md", "changed")
    (repo / "link").symlink_to("/no/such")
    expected, status = contents(repo.root), repo.git("status", "--porcelain")
    for path in (".env", "build/.env.local", ".env.test"):
        repo.write(path, "SECRET=made-up")
    repo.git("remote", "add", "origin", "https://me:made-up@example.com/a.git")
    async with pool.take() as path:
        assert contents(path) == expected
        assert type(repo)(path).git("status", "--porcelain") == status
        assert type(repo)(path).git("remote", "get-url", "origin") == "https://example.com/a.git"
    await pool.close()
    assert not path.exists()


async def test_a_used_copy_is_reset_without_following_its_symlinks(repo, pool, tmp_path):
    for name in ("src/a.py", "docs/b.md", "same", "run.sh"):
        repo.write(name, "original")
    start = repo.commit()
    (outside := tmp_path / "outside").mkdir()
    (outside / "a.py").write_text("canary")
    async with pool.take() as first:
        untouched = (first / "same").stat().st_ctime_ns
        copy = type(repo)(first)
        copy.git("rm", "-rq", "src", "README.md")
        (first / "src").symlink_to(outside)
        (first / "README.md").symlink_to(outside / "a.py")
        (first / "run.sh").chmod(0o755)
        copy.write("docs/b.md", "ORIGINAL")
        copy.write("junk/deep/file", "")
        copy.commit()
        (first / "junk/deep").chmod(0)
    repo.write("later", "added since")
    async with pool.take() as second:
        assert second == first
        assert contents(second) == contents(repo.root)
        assert (second / "same").stat().st_ctime_ns == untouched
        assert copy.git("rev-parse", "HEAD") == start
    assert os.listdir(outside) == ["a.py"]
    assert (outside / "a.py").read_text() == "canary"


async def test_nothing_done_in_a_copy_reaches_the_checkout(box, repo, submodule, pool):
    before = contents(repo.root), contents(repo / ".git")
    async with pool.take() as path, box.open(copy=path) as sandbox:
        command = "(cd vendor/lib; git rm -q lib.txt; git commit -qm In); git commit -qam Out; pwd"
        assert await box.within(sandbox, command) == str(path if box.kind == "none" else repo.root)
        assert sandbox.files == path
    assert (contents(repo.root), contents(repo / ".git")) == before
    assert type(repo)(path).git("log", "-1", "--format=%s") == "Out"
    assert ("private copy is at" in box.notes) == (box.kind == "none")


async def test_a_copy_of_a_linked_worktree_stands_alone(repo, linked):
    pool = Copies(linked.root)
    async with pool.take() as path:
        assert type(repo)(path).git("branch", "--show-current") == "side"
        type(repo)(path).commit("In the copy")
    assert repo.git("log", "--all", "--format=%s") == "Start"


async def test_copies_start_from_what_an_open_sandbox_sees(box, repo):
    async def work(name):
        async with pool.take() as path, box.open(copy=path) as sandbox:
            look = f"touch {name}; git log --format=%s; git status --porcelain; cat .flue/a"
            return (await box.within(sandbox, look)).split()

    async with box.open() as main:
        pool = Copies(main)
        commit = "mkdir -p .flue; echo inner > .flue/a; git add -A; git commit -qm New; touch loose"
        await box.within(main, commit)
        for name, seen in zip("xy", await asyncio.gather(work("x"), work("y")), strict=True):
            assert seen == ["New", "Start", "??", "loose", "??", name, "inner"]
        await pool.close()


async def test_a_planted_pointer_lends_no_other_repository_to_a_copy(walled, repo, tmp_path):
    repo.git("clone", "-q", ".", str(tmp_path / "private"))
    async with walled.open() as main:
        await walled.within(main, f"mkdir bait; echo 'gitdir: {tmp_path}/private/.git' > bait/.git")
        async with Copies(main).take() as path:
            assert os.listdir(path / "bait") == []


async def test_a_copy_lacks_the_secrets_that_its_sandbox_lacks(walled, repo):
    repo.write("keys/live", "SECRET=made-up")
    (repo / ".env.local").symlink_to("keys/live")
    async with walled.open() as main:
        await walled.within(main, "rm .env.local")
        async with Copies(main).take() as path:
            assert os.listdir(path / "keys") == []


async def test_a_worktree_inside_its_bare_repository(repo, tmp_path):
    repo.git("clone", "-q", "--bare", ".", str(tmp_path / "bare"))
    repo.git("-C", str(tmp_path / "bare"), "worktree", "add", "-q", "main")
    async with Copies(tmp_path / "bare/main").take() as path:
        assert type(repo)(path).git("status", "--porcelain", "--branch") == "## main"
