"""What comes back of a run's commits, branches and index."""

import os
import shutil

import pytest

from flue_client import events

pytestmark = pytest.mark.usefixtures("sandboxed")

COMMIT = "echo $RANDOM >> work.txt; git add work.txt; git commit -qm"


def status(project):
    return project.git("status", "--porcelain", "--", ":!.flue/workflows")


def kept(project):
    return project.git(
        "for-each-ref", "--format=%(subject)", "refs/heads/flue-kept-*", "refs/tags/flue-kept-*"
    ).splitlines()


async def test_a_commit_comes_back_in_the_users_name(project, go, every_sandbox):
    await go(project, f"{COMMIT} Work; git tag -a v1 -m One")
    assert project.git("log", "-1", "--format=%s %an %ae") == (
        "Work Test Maintainer maintainer@example.com"
    )
    assert project.git("describe") == "v1"
    assert project.git("diff-index", "--name-only", "HEAD") == ""
    assert status(project) == project.git("fsck", "--strict") == ""
    assert not project.seen(events.Refused)


async def test_branch_merge_amend_and_repack(project, go):
    await go(
        project,
        f"git switch -qc topic; {COMMIT} Topic; git switch -q main; touch b; git add b",
        "git commit -qm B; git merge -q --no-ff topic; git commit -q --amend -m Merged",
        "git switch -qc next; git gc -q",
    )
    branches = project.git("branch", "--format=%(HEAD)%(refname:short)").split()
    assert branches == ["main", "*next", "topic"]
    assert project.git("log", "--format=%s", "--first-parent").split() == ["Merged", "B", "Start"]
    assert status(project) == ""


async def test_rewritten_history_and_a_moved_tag_get_other_names(project, go, told):
    project.commit("Unpushed")
    project.git("branch", "other")
    project.git("tag", "v1")
    before = project.git("rev-parse", "main", "other", "v1")
    await go(
        project,
        "git commit -q --amend --allow-empty -m Amended",
        "git branch -f other HEAD~; git tag -fa v1 -m Moved",
    )
    assert project.git("rev-parse", "main", "other", "v1") == before
    assert sorted(kept(project)) == ["Amended", "Moved", "Start"]
    assert all(f"{name} is kept as" in told(project) for name in ("main", "other", "v1"))


async def test_a_stash_of_the_run_is_kept_beside_the_users(project, go):
    project.write("README.md", "earlier\n")
    project.git("stash", "-q")
    project.write("README.md", "mine\n")
    assert await go(project, "git stash list; git stash -qm Left") == ""
    assert len(project.git("stash", "list").splitlines()) == 1
    project.git("stash", "apply", project.git("branch", "--list", "flue-kept-*"))
    assert (project / "README.md").read_text() == "mine\n"


async def test_an_older_commit_with_other_workflows(project, go, told):
    project.write(".agents/skills/a/SKILL.md", "Do it.\n")
    project.commit()
    there_and_back = "git checkout -q HEAD~ && [ ! -e .agents ] && git checkout -q main"
    await go(project, there_and_back)
    assert status(project) == told(project) == ""
    await go(project, "git checkout -q HEAD~")
    assert project.git("log", "--format=%s%d") == "Start (HEAD)"
    assert (project / ".agents/skills/a/SKILL.md").exists()


async def test_what_is_staged_stays_staged(project, go):
    project.write("mine", "staged")
    project.git("add", "mine")
    project.write("mine", "unstaged")
    await go(project, "echo 2 > theirs; git add theirs; git rm -q README.md")
    assert status(project).splitlines() == ["D  README.md", "AM mine", "A  theirs"]
    assert project.git("show", ":theirs", ":mine") == "2\nstaged"


async def test_a_file_that_the_user_meant_to_add_can_be_committed(project, go, state):
    project.write("work.txt", "mine\n")
    project.git("add", "--intent-to-add", "work.txt")
    before = state(project)
    await go(project, f"{COMMIT} Work")
    assert project.git("log", "-1", "--format=%s") == "Work" and status(project) == ""
    assert project.flue("undo").returncode == 0 and state(project) == before


async def test_a_linked_worktree(project, linked, go):
    await go(linked, f"{COMMIT} Side")
    assert project.git("log", "-1", "--format=%s", "side") == "Side"
    assert project.git("log", "-1", "--format=%s") == "Start"
    assert status(linked) == status(project) == ""


async def test_a_submodule_comes_back_and_is_undone(project, submodule, go, state):
    before = state(project), state(submodule)
    inner = f"git submodule update; (cd vendor/lib; {COMMIT} Inner)"
    await go(project, inner, "git commit -qam Outer")
    assert submodule.git("log", "-1", "--format=%s") == "Inner"
    assert project.git("rev-parse", "HEAD:vendor/lib") == submodule.git("rev-parse", "HEAD")
    assert status(project) == "" and not project.seen(events.Refused)
    assert project.flue("undo").returncode == 0
    assert (state(project), state(submodule)) == before


@pytest.mark.parametrize("option", ["--depth=1", "--shared", "--filter=blob:none"])
async def test_clones_that_lack_objects(project, tmp_path, go, option):
    project.write("README.md", "second\n")
    project.commit("Second")
    project.git("config", "uploadpack.allowFilter", "true")
    source = str(project.root) if option == "--shared" else f"file://{project.root}"
    project.git("clone", "-q", option, source, str(tmp_path / "clone"))
    clone = type(project)(tmp_path / "clone")
    assert await go(clone, f"{COMMIT} Third", "git log -2 --format=%s 2>&1") == "Third\nSecond\n"
    assert clone.git("log", "-1", "--format=%s") == "Third"
    assert status(clone) == clone.git("fsck", "--strict") == ""


@pytest.mark.parametrize("form", ["sha1", "sha256"])
async def test_the_first_commit(project, go, state, form):
    shutil.rmtree(project / ".git")
    project.git("init", "-q", f"--object-format={form}")
    before = state(project)
    await go(project, f"git add -A; {COMMIT} First")
    assert project.git("ls-tree", "--name-only", "HEAD").split() == ["README.md", "work.txt"]
    assert status(project) == ""
    assert project.flue("undo").returncode == 0 and state(project) == before


async def test_the_users_commit_during_the_run_is_not_overwritten(project, go, told):
    await go(project, f"{COMMIT} Theirs", meanwhile="git commit -q --allow-empty -m Mine")
    assert project.git("log", "-1", "--format=%s") == "Mine"
    assert kept(project) == ["Theirs"] and "main is kept as flue-kept-" in told(project)
    assert status(project) == "?? work.txt"


async def test_the_user_adds_a_worktree_and_stages_everything_during_a_run(project, go):
    project.write("notes", "mine\n")
    await go(project, "echo a > a", meanwhile="git add -A; git worktree add -q inner")
    assert type(project)(project / "inner").git("status", "-sb") == "## inner"
    assert status(project).splitlines() == ["A  notes", "?? a", "?? inner/"]


async def test_the_users_branches_survive(project, linked, go, told):
    project.git("branch", "precious")
    await go(project, f"git branch -D precious; {COMMIT} Work; git branch -f side")
    assert project.git("rev-parse", "precious") == linked.git("rev-parse", "HEAD")
    assert "precious was deleted in the workspace only" in told(project)
    assert "another worktree" in told(project)


@pytest.mark.parametrize(
    "wreck",
    [
        "rm -r HEAD packed-refs index objects; mkfifo HEAD packed-refs; ln -s / objects",
        f"echo junk > index; echo {'1' * 40} > refs/heads/main; chmod 0 info",
    ],
)
async def test_a_wrecked_git_directory_harms_nothing(project, go, state, wreck):
    before = state(project)
    await go(project, f"cd .git; {wreck}")
    assert state(project) == before


@pytest.mark.parametrize("path", [".agents/a.md", ".github/workflows/a.yml"])
async def test_protected_commits_need_the_opt_in(project, go, told, path):
    change = (
        f"mkdir -p {os.path.dirname(path)}; echo new > {path}; git add -A; git commit -qm Risky"
    )
    await go(project, f"git switch -qc fine; {COMMIT} Fine; git switch -q main; {change}")
    assert project.git("branch", "--format=%(subject)").split() == ["Fine", "Start"]
    assert status(project) == "" and f"change {path}" in told(project)
    project.write(".flue/config.yaml", "allow_protected_changes: true")
    assert project.flue("apply").returncode == 0
    assert project.git("show", f"HEAD:{path}") == "new" and status(project) == "?? .flue/"


async def test_a_merge_of_main_is_fine_but_no_reset_brings_back_an_old_workflow(project, go):
    project.write(".github/workflows/ci.yml", "unsafe")
    project.commit()
    project.git("branch", "topic")
    project.write(".github/workflows/ci.yml", "mended")
    mended = project.commit()
    await go(project, f"git switch -q topic; {COMMIT} Work; git merge -q main")
    assert not project.seen(events.Refused) and project.git("show", "topic:work.txt")
    await go(project, "git branch -f main main~")
    assert project.git("rev-parse", "main") == mended


async def test_the_users_new_workflows_and_secrets_stay_out_of_commits(project, go):
    project.write(".env.test", "COMMITTED=1\n")
    project.write("api/.env", "COMMITTED=2\n")
    project.commit()
    for path in (".env", ".env.local", "api/.env", ".flue/.env"):
        project.write(path, "SECRET=made-up\n")
    seen = await go(project, f"git add -A; {COMMIT} Work; cat .env* .flue/.env api/.env; true")
    assert seen.split() == ["COMMITTED=1", "COMMITTED=2"]
    assert project.git("show", "--name-only", "--format=") == "work.txt"
    assert (project / "api/.env").read_text() == "SECRET=made-up\n"
    assert not project.seen(events.Refused)


async def test_nested_repositories_stay_behind(project, go, told):
    project.git("clone", "-q", ".", "old")
    await go(project, f"git init -q new; touch new/file; cd old; {COMMIT} Nested")
    old = type(project)(project / "old")
    assert old.git("log", "--format=%s") == "Start" and status(old) == ""
    assert os.listdir(project / "new") == ["file"]
    assert all(path in told(project) for path in ("new/.git", "old/.git", "old/work.txt"))


@pytest.mark.parametrize("commit", ["git commit -qam Work", "git add -u"])
async def test_plain_text_never_passes_a_clean_filter(project, go, told, commit):
    for key, value in (("clean", "tr a-z b-za"), ("smudge", "tr b-za a-z"), ("required", "true")):
        project.git("config", f"filter.crypt.{key}", value)
    project.write(".gitattributes", "vault filter=crypt\n")
    project.write("vault", "plain\n")
    project.commit()
    await go(project, f"echo more >> vault; {commit}")
    objects = project.git("cat-file", "--batch-all-objects", "--batch-check=%(objectname) ")
    assert project.git("hash-object", "--no-filters", "vault") not in objects
    assert (project / "vault").read_text() == "plain\nmore\n" and status(project) == "M vault"
    assert "filter" in told(project)


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
async def test_a_sparse_checkout_stays_clean_when_the_run_switches_branch(
    project, go, state, index
):
    for branch in ("other", "main"):
        project.git("checkout", "-qB", branch)
        for path in ("near/a", "far/a", f"far/{branch}"):
            project.write(path, branch)
        project.commit()
    project.git("sparse-checkout", "set", index, "near")
    before = state(project)
    await go(project, "git switch -q other")
    assert project.git("branch", "--show-current") == (project / "near/a").read_text() == "other"
    assert status(project) == "" and not (project / "far").exists()
    assert project.flue("undo").returncode == 0 and state(project) == before


@pytest.fixture
def diverged(project):
    for branch in ("other", "main"):
        project.git("checkout", "-qB", branch, "main")
        project.write("README.md", f"{branch}\n")
        project.commit(branch)
    return project


async def test_the_run_finishes_the_users_merge_and_undo_reopens_it(diverged, go, state):
    with pytest.raises(AssertionError):
        diverged.git("merge", "other")
    before = state(diverged)
    await go(diverged, "echo both > README.md; git commit -qam Merged")
    assert len(diverged.git("log", "-1", "--format=%p").split()) == 2
    assert status(diverged) == "" and not (diverged / ".git/MERGE_HEAD").exists()
    assert diverged.flue("undo").returncode == 0 and state(diverged) == before


async def test_the_user_can_continue_a_rebase_whose_conflict_the_run_resolved(diverged, go):
    with pytest.raises(AssertionError):
        diverged.git("rebase", "other")
    await go(diverged, "echo both > README.md; git add README.md")
    diverged.git("-c", "core.editor=true", "rebase", "--continue")
    assert diverged.git("log", "--format=%s", "main").split() == ["main", "other", "Start"]
    assert diverged.git("show", "main:README.md") == "both"


async def test_a_rebase_that_the_run_leaves_in_conflict_changes_nothing(diverged, go, told, state):
    before = state(diverged)
    await go(diverged, "! git rebase other")
    assert state(diverged) == before
    assert "README.md: The run ended in the middle of a rebase" in told(diverged)


async def test_files_stay_off_the_branch_that_the_user_switched_to(project, go, told):
    await go(project, f"{COMMIT} Work; touch loose", meanwhile="git switch -qc release")
    assert status(project) == "" and "whose commits are on main" in told(project)
    project.git("switch", "-q", "main")
    assert project.flue("apply").returncode == 0
    assert status(project) == "?? loose" and (project / "work.txt").exists()


async def test_undo_spares_a_branch_that_another_worktree_is_on(project, go, tmp_path):
    await go(project, f"git switch -qc topic; {COMMIT} Work; git switch -q main")
    project.git("worktree", "add", "-q", str(tmp_path / "other"), "topic")
    assert "another worktree is on topic" in project.flue("undo").stderr
    assert project.git("log", "-1", "--format=%s", "topic") == "Work"


@pytest.mark.parametrize("path", [".envrc", ".vscode/tasks.json", "node_modules/a/index.js"])
@pytest.mark.parametrize("then", ["true", "git commit -qm Planted"])
async def test_git_does_not_carry_a_file_that_stays_behind(project, go, told, state, path, then):
    project.write(".git/info/exclude", ".vscode/\n")
    before = state(project)
    await go(project, f"mkdir -p $(dirname {path}); echo 1 > {path}; git add -f {path}; {then}")
    assert state(project) == before and path.partition("/")[0] in told(project)


async def test_a_conflict_that_the_run_leaves_can_be_aborted(diverged, go):
    await go(diverged, "! git merge other")
    assert status(diverged) == "UU README.md"
    diverged.git("merge", "--abort")
    assert status(diverged) == ""


async def test_fetching_all_history_and_tags_raises_no_alarm(project, hub, go, told, tmp_path):
    project.write(".github/workflows/ci.yml", "old")
    project.commit()
    project.git("tag", "-a", "v1", "-m", "One")
    project.write(".github/workflows/ci.yml", "new")
    project.commit()
    hub.seed(project.root)
    hub.git.fetch(project.root, "refs/tags/*:refs/tags/*")
    project.git("clone", "-q", "--depth=1", f"file://{project.root}", str(tmp_path / "shallow"))
    shallow = type(project)(tmp_path / "shallow")
    shallow.git("remote", "set-url", "origin", f"{hub.url}/{hub.full_name}.git")
    shallow.workflow("""
        from flue_client.proxies import github

        proxies = [github()]

        async def run(flue):
            await flue.shell("git fetch -q --unshallow --tags", check=True)
            return (await flue.shell("git describe")).stdout
    """)
    assert (await shallow.run()).startswith("v1-1-")
    assert told(shallow) == "" and shallow.git("fsck") == ""
