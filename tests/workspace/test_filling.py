"""What each kind of workspace starts with."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from flue_client import ConfigError
from flue_client.events import RunStarted

KINDS = ["commit", "checkout"]
FILES = "find . -name .git -prune -o ! -type d -print | sed s,^./,, | sort"


@pytest.fixture(params=KINDS)
def either(request, box_of):
    box = box_of("bubblewrap")
    box.workspace = request.param
    return box


@pytest.fixture(params=["bubblewrap", "docker"])
def everywhere(request, either, box_of):
    either.kind = box_of(request.param).kind
    return either


@pytest.fixture
def of_commit(box_of):
    box = box_of("bubblewrap")
    box.workspace = "commit"
    return box


@pytest.fixture
def clone(repo, tmp_path):
    def make(*options):
        repo.git("config", "uploadpack.allowFilter", "true")
        repo.git("clone", "-q", *options, f"file://{repo.root}", str(tmp_path / "clone"))
        return type(repo)(tmp_path / "clone")

    return make


@pytest.mark.parametrize(
    ("head", "arguments", "kind"),
    [
        ("async def run(flue):", {}, "checkout"),
        ("async def run(flue, issue_number: int):", {"issue_number": 1}, "commit"),
        ("async def run(flue, pr_number: int = 1):", {}, "commit"),
        ("triggers = [on.issue('opened')]\nasync def run(flue):", {}, "commit"),
        ("config = {'workspace': 'commit'}\nasync def run(flue):", {}, "commit"),
        ("config = {'workspace': 'checkout'}\nasync def run(flue, pr_number=1):", {}, "checkout"),
    ],
)
async def test_the_default_kind(project, head, arguments, kind):
    project.workflow(f"from flue_client import on\n{head}\n    return await flue.read('README.md')")
    project.write("README.md", "edited")
    assert await project.run(args=arguments) == ("edited" if kind == "checkout" else "# Widgets\n")
    assert project.seen(RunStarted)[0].workspace == kind


async def test_the_choice_of_commit(of_commit, repo, clone):
    async def start():
        return (await of_commit.sh("git log -1 --format=%s; git branch --show-current")).split()

    assert await start() == ["Start", "main"]
    repo.git("switch", "-qc", "topic")
    repo.commit("Pushed")
    repo.git("switch", "-q", "main")
    mine = clone()
    of_commit.root = mine.root
    mine.git("switch", "-q", "topic")
    mine.commit("Unpushed")
    assert await start() == ["Pushed", "topic"]
    mine.git("switch", "-qc", "local")
    assert await start() == ["Start", "main"]
    mine.git("switch", "-q", "--detach")
    assert await start() == ["Start", "main"]
    os.environ["GITHUB_ACTIONS"] = "true"
    assert await start() == ["Unpushed"]


async def test_a_remote_of_unknown_default_still_keeps_unpushed_work_out(of_commit, repo):
    repo.git("remote", "add", "origin", "https://example.com/a.git")
    repo.git("update-ref", "refs/remotes/origin/stable", "HEAD")
    repo.write("unpushed", "mine")
    repo.commit()
    assert await of_commit.sh("git branch --show-current; ls") == "stable\nREADME.md"


async def test_uncommitted_skills_are_no_change_to_git(of_commit, project):
    project.skill("new", "Being tried.")
    assert await of_commit.sh("git clean -fdq; git status -s; cat .agents/*/*/*") == "Being tried."


def test_the_first_line_names_the_commit(project):
    project.workflow("async def run(flue, issue_number: int): ...")
    done = project.flue("run", "work", "--issue-number", 1)
    assert project.git("rev-parse", "--short=7", "HEAD") in done.stderr.splitlines()[0]


async def test_the_files_of_each_kind(everywhere, repo):
    repo.write(".gitignore", "build/\nnode_modules/\ndata/\n")
    repo.write(".env.test", "COMMITTED=1")
    repo.write("tool", "#!/bin/sh\necho runs").chmod(0o755)
    (repo / "link").symlink_to("/no/such")
    repo.commit()
    for path in ("notes", "build/out", "node_modules/a.js", "data/a", ".env.example"):
        repo.write(path, "mine")
    for path in (".env", "build/.env.local", ".env.test", "id_rsa", ".aws/config"):
        repo.write(path, "SECRET=made-up")
    seen = await everywhere.sh(f"./tool; cat .env.test; echo; {FILES}", include=["data"])
    expected = {".env.test", ".gitignore", "README.md", "tool", "link", "node_modules/a.js"}
    expected |= {"data/a", "runs", "COMMITTED=1"}
    if everywhere.workspace == "checkout":
        expected |= {"notes", "build/out", ".env.example"}
    assert set(seen.split()) == expected
    assert (repo / ".env.test").read_text() == "SECRET=made-up"


@pytest.mark.parametrize("is_repository", [False, True])
async def test_a_folder_with_no_commit_gives_its_files(either, tmp_path, repo, is_repository):
    folder = type(repo)(tmp_path / "new")
    folder.write("notes", "mine")
    folder.write(".env.local", "SECRET=made-up")
    if is_repository:
        folder.git("init", "-q")
    either.root = folder.root
    assert await either.sh(FILES) == "notes"


async def test_include_brings_a_credential_for_that_run_alone(either, repo):
    repo.write("api/.npmrc", "made-up")
    script = "cat api/.npmrc; echo changed > api/.npmrc"
    assert await either.sh(script, include=["**/.npmrc", "absent"]) == "made-up"
    assert await either.sh(FILES) == "README.md"
    assert (repo / "api/.npmrc").read_text() == "made-up"


@pytest.mark.parametrize("path", ["/etc", "../other", "~/.npmrc", ".", ".git/config", "out"])
async def test_include_stays_within_the_checkout(of_commit, repo, tmp_path, path):
    (repo / "out").symlink_to(tmp_path)
    with pytest.raises(ConfigError, match=r"checkout|outside"):
        await of_commit.sh("true", include=[path])


async def test_skills_are_as_on_disk(everywhere, project):
    project.skill("fix", "Committed.")
    project.write(".agents/skills/fix/gone.sh", "")
    project.commit()
    project.skill("fix", "Edited.")
    project.write(".agents/skills/fix/new.sh", "echo new").chmod(0o755)
    project.write(".agents/skills/fix/.env", "SECRET=made-up")
    (project / ".agents/skills/fix/gone.sh").unlink()
    async with everywhere.open() as flue:
        await flue.read("README.md")
        subprocess.run("echo Late > .agents/skills/fix/SKILL.md", shell=True, cwd=project.root)
        seen = await everywhere.within(flue, "cd .agents/skills/fix; ls -A; ./new.sh; cat SKILL.md")
    assert sorted(seen.split()) == ["Edited.", "SKILL.md", "new", "new.sh"]


async def test_git_works_as_it_does_outside(everywhere, repo):
    repo.write("docs/a.md", "text\n")
    repo.write(".gitignore", "*.log\n")
    repo.git("tag", "-am", "One", "v1")
    repo.commit("Docs")
    repo.write("node_modules/a.js", "installed")
    repo.write(".git/info/exclude", "node_modules\n")
    script = """
        git status -s; git log --format=%s; git describe | sed s/g.*//; git fsck --no-progress
        git mv docs documentation; git status --porcelain
        git stash -q; ls -d doc*; git stash pop -q; git commit -qam Move
        touch junk; git clean -fd; git log -1 --format=%an; git gc -q; git status --porcelain
        ls node_modules
    """
    assert (await everywhere.sh(script)).splitlines() == [
        *("Docs", "Start", "v1-1-", "R  docs/a.md -> documentation/a.md", "docs"),
        *("Removing junk", "Test Maintainer", "a.js"),
    ]


async def test_an_unfinished_merge_can_be_finished(box_of, repo):
    repo.git("switch", "-qc", "side")
    repo.write("README.md", "side\n")
    repo.write("new", "")
    repo.commit()
    repo.git("switch", "-q", "main")
    repo.write("README.md", "main\n")
    repo.commit()
    subprocess.run(["git", "merge", "side"], cwd=repo.root, capture_output=True, check=False)
    repo.git("branch", "-qD", "side")
    script = "git status -s; git show :3:README.md; git commit -qam Both; git log -1 --format=%p"
    *status, theirs, parents = (await box_of("bubblewrap").sh(script, dry_run=True)).splitlines()
    assert (status, theirs, len(parents.split())) == (["UU README.md", "A  new"], "side", 2)


async def test_submodules(everywhere, repo, tmp_path):
    library = type(repo)(tmp_path / "library")
    library.write("lib.txt", "one\n")
    library.git("init", "-q")
    library.commit("Library")
    for path in ("vendor/lib", "absent"):
        repo.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), path)
    repo.commit()
    repo.git("submodule", "deinit", "absent")
    script = "git status -s; ls absent; cd vendor/lib; git status -s; cat *; git log --format=%s"
    for _ in range(2):
        assert (await everywhere.sh(script)).split() == ["one", "Library"]
    repo.write("vendor/lib/lib.txt", "two\n")
    expected = "two" if everywhere.workspace == "checkout" else "one"
    assert await everywhere.sh("cat vendor/lib/lib.txt") == expected


@pytest.mark.parametrize("is_bare", [False, True])
async def test_a_linked_worktree(either, repo, clone, is_bare):
    main = clone("--bare") if is_bare else repo
    either.root = (main.root if is_bare else repo.root.parent) / "linked"
    main.git("worktree", "add", "-q", "-b", "side", str(either.root))
    script = "git status -sb; git commit -qm Inside --allow-empty; git log --format=%s"
    assert (await either.sh(script, dry_run=True)).split() == ["##", "side", "Inside", "Start"]
    assert main.git("log", "--all", "--format=%s") == "Start"


@pytest.mark.parametrize(
    "options",
    ["--depth=1", "--sparse", "--filter=blob:none", "--depth=1 --sparse --filter=blob:none"],
)
async def test_partial_clones(everywhere, repo, clone, options):
    for text in ("old", "new"):
        repo.write("docs/a.md", text)
        repo.write("README.md", text)
        repo.commit(text)
    mine = clone(*options.split())
    everywhere.root = mine.root
    look = "git status -s; git log --format=%s; ls; git switch -qc b; git status -s"
    script = f"{look}; echo x > README.md; git commit -qam More; git status -s; git ls-files"
    inside = await everywhere.sh(script, dry_run=True)
    assert inside == subprocess.check_output(script, shell=True, cwd=mine.root, text=True).strip()


async def test_a_blobless_clone_fetches_the_files_of_its_commit(of_commit, repo, clone):
    mine = clone("--filter=blob:none")
    repo.write("README.md", "Pushed since")
    repo.commit()
    mine.git("fetch", "-q")
    of_commit.root = mine.root
    script = "git status -s; cat README.md; echo x > README.md"
    for _ in range(2):
        assert await of_commit.sh(script) == "Pushed since"


async def test_sha256(either, repo):
    shutil.rmtree(repo / ".git")
    repo.git("init", "-q", "--object-format=sha256")
    head = repo.commit()
    script = "git status -s; git rev-parse HEAD; echo x > README.md; git commit -qam More"
    assert await either.sh(script) == head


async def test_line_endings(either, repo):
    assert await either.sh("wc -c < README.md") == "10"
    repo.git("config", "--global", "core.autocrlf", "true")
    (repo / "README.md").unlink()
    repo.git("checkout", "README.md")
    assert await either.sh("touch README.md; git status -s; wc -c < README.md") == "11"


async def test_an_editable_install_imports_the_workspace(either, repo):
    repo.write("src/widgets.py", "print('committed')")
    repo.commit()
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repo / ".venv"], check=True)
    (next(repo.root.glob(".venv/lib/*/site-packages")) / "w.pth").write_text(f"{repo.root}/src")
    script = "echo 'print(\"fixed\")' > src/widgets.py; cd /; $OLDPWD/.venv/bin/python -m widgets"
    assert await either.sh(script, dry_run=True) == "fixed"


async def test_a_later_run_sees_what_the_user_has_done(either, repo):
    for path in ("a/file", "b", "c"):
        repo.write(path, "old")
    repo.commit()
    await either.sh("true")
    shutil.rmtree(repo / "a")
    repo.git("rm", "-q", "b")
    for path in ("a", "b/file", "c"):
        repo.write(path, "new")
    repo.commit()
    assert await either.sh("git status -s; cat a b/file c") == "new" * 3


async def test_a_kept_copy_is_reset_after_a_hostile_run(everywhere, repo, tmp_path):
    for name in ("src/a.py", "docs/b.md", "same", "run.sh", "locked/c", "mode/d"):
        repo.write(name, "original")
    repo.commit()
    repo.write("node_modules/a/index.js", "original")
    (outside := tmp_path / "outside").mkdir()
    (outside / "a.py").write_text("canary")
    look = f"grep -H . $({FILES}); ls -lR | sed 's/ .*//'; git log; git status -s"
    look += "; git config --local -l; ls .git/hooks; ls -d ~/.bashrc || true"
    before = await everywhere.sh(look)
    mess = f"""
        rm -r src README.md node_modules/a; ln -s {outside} src; ln -s {outside}/a.py README.md
        ln -s {outside} node_modules/a; chmod +x run.sh; mkdir -p junk/deep; mkfifo pipe
        cp -p docs/b.md /tmp/b; printf ORIGINAL > docs/b.md; touch -r /tmp/b docs/b.md
        git commit -qam Mess; git config alias.st evil; touch .git/hooks/pre-commit ~/.bashrc
        chmod 0 junk/deep locked .git ~; chmod 1700 mode node_modules; chmod 0 "$PWD"
    """
    with pytest.raises(ZeroDivisionError):
        async with everywhere.open() as flue:
            await flue.shell(mess)
            raise ZeroDivisionError
    assert await everywhere.sh(look) == before
    assert [(file.name, file.read_text()) for file in outside.iterdir()] == [("a.py", "canary")]


async def test_several_runs_at_once(everywhere, repo):
    all_open = asyncio.Barrier(3)

    async def work(name):
        async with everywhere.open() as flue:
            await flue.write(name, name)
            await all_open.wait()
            return await everywhere.within(flue, "git status -s")

    assert await asyncio.gather(*map(work, "abc")) == ["?? a", "?? b", "?? c"]
    expected = "?? a\n?? b\n?? c" if everywhere.workspace == "checkout" else ""
    assert repo.git("status", "-s") == expected


async def test_worktrees_start_from_the_workspace_and_stay_apart(everywhere, repo):
    repo.write("keys/live", "SECRET=made-up")
    (repo / ".env.local").symlink_to("keys/live")

    async def work(name):
        async with flue.worktree() as copy:
            look = f"touch {name}; git log --format=%s; git status -s; ls keys || true; pwd"
            return (await everywhere.within(copy, look)).split()

    async with everywhere.open() as flue:
        await everywhere.within(flue, "git commit -qm New --allow-empty; touch loose")
        for name, seen in zip("xy", await asyncio.gather(work("x"), work("y")), strict=True):
            assert seen == ["New", "Start", "??", "loose", "??", name, str(repo.root)]
        assert await everywhere.within(flue, "git status -s") == "?? loose"


async def test_a_planted_pointer_lends_no_other_repository_to_a_worktree(either, repo, clone):
    private = clone()
    private.commit("Private")
    async with either.open() as flue:
        await either.within(flue, f"mkdir bait; echo 'gitdir: {private.root}/.git' > bait/.git")
        async with flue.worktree() as copy:
            assert "Private" not in (await copy.shell("git -C bait log")).stdout


async def test_without_a_sandbox_a_commit_is_copied_to_another_path(box_of, repo):
    box = box_of("none")
    box.workspace = "commit"
    place = await box.sh("git status -s; git rm -q README.md; git commit -qm Gone; pwd")
    assert Path(place).is_relative_to(Path(os.environ["XDG_CACHE_HOME"]).resolve())
    assert repo.git("status", "-s") == ""
    assert repo.git("log", "--format=%s") == "Start"


async def test_the_users_git_directory_is_only_read(either, repo):
    def stamps():
        return {path: path.stat().st_mtime_ns for path in (repo / ".git").rglob("*")}

    repo.write("staged", "text")
    repo.git("add", "staged")
    repo.git("config", "pack.packSizeLimit", "1m")
    before = stamps()
    assert await either.sh("git log --format=%s") == "Start"
    assert stamps() == before


async def test_an_ignored_clone_has_its_history_and_no_more(box_of, repo):
    repo.write(".git/info/exclude", "other\n")
    repo.git("clone", "-q", ".", "other")
    other = type(repo)(repo / "other")
    other.write(".env", "SECRET=made-up")
    other.git("stash", "-qu")
    script = "cd other; git log --all --format=%s; git stash list; git status -s"
    assert await box_of("bubblewrap").sh(script) == "Start"


async def test_odd_names_and_files(either, repo):
    names = ["a b", "-rf", "line\nbreak", "é", os.fsdecode(b"\xff"), "[a]*", ":(top)a", "k[1].pem"]
    for name in names:
        repo.write(f"odd/{name}", "x")
    repo.commit()
    repo.write("odd, too/node_modules/a", "x")
    os.mkfifo(repo / "pipe")
    for _ in range(2):
        assert await either.sh("git status -suno; cat odd/*") == "x" * len(names)


async def test_staged_work_in_a_split_index_is_as_it_is_outside(box_of, repo):
    repo.write("README.md", "staged\n")
    repo.write("docs/new", "")
    repo.git("add", "-A")
    repo.git("update-index", "--split-index")
    repo.git("write-tree")
    repo.write("README.md", "edited\n")
    repo.write("planned", "")
    repo.git("add", "-N", "planned")
    script = "git status -s; git diff; git diff --cached; git commit -qm It; git fsck --no-dangling"
    inside = await box_of("bubblewrap").sh(f"{script}; git gc -q", dry_run=True)
    assert inside == subprocess.check_output(script, shell=True, cwd=repo.root, text=True).rstrip()


async def test_new_attributes_reach_the_files_of_a_kept_copy(of_commit, repo):
    assert await of_commit.sh("wc -c < README.md") == "10"
    repo.write(".gitattributes", "*.md text eol=crlf\n")
    repo.commit()
    assert await of_commit.sh("wc -c < README.md") == "11"
