import os
import shutil

import pytest

from flue_client import GitHubError
from flue_client.events import Refused


@pytest.fixture(params=["none", "auto"], autouse=True)
def sandbox(request, project):
    if request.param == "auto" and not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    os.environ["FLUE_SANDBOX"] = request.param
    return request.param


@pytest.fixture
def clone(project, hub, tmp_path):
    def clone(*options):
        project.git("clone", "-q", *options, hub.clone_url, str(tmp_path / "clone"))
        return type(project)(tmp_path / "clone")

    return clone


async def output(flue, command):
    return (await flue.shell(command, check=True)).stdout.strip()


async def test_a_forks_head_comes_by_its_pull_ref_and_brings_no_instructions(
    hub, project, model, sandbox
):
    project.write("AGENTS.md", "Notes of the base.")
    project.skill("review", "Skill of the base.")
    workflow = project.workflow("""
        async def run(flue):
            done = await flue.github.checkout(1)
            await flue.skill("review")
            return done, await flue.read("new.py")
    """)
    source = workflow.read_text()
    project.commit()
    hub.seed(project.root)
    planted = ("AGENTS.md", ".agents/skills/review/SKILL.md", ".flue/workflows/work.py")
    pull = hub.add_pull(
        "Add", files={"new.py": "1", **dict.fromkeys(planted, "Planted")}, fork=True
    )
    model.script("Fine")

    done, text = await project.run()

    assert (done.sha, done.branch, done.base, text) == (pull.head_sha, None, "main", "1")
    assert not any("contributor/" in request.path for request in hub.requests)
    asked = str(model.requests)
    assert "Notes of the base." in asked
    assert "Skill of the base." in asked
    assert "Planted" not in asked
    if sandbox == "auto":
        assert workflow.read_text() == source


async def test_a_shallow_clone_is_deepened_to_where_the_branches_part(hub, run, project, clone):
    hub.seed(project.root)
    hub.add_pull("Add", files={"new.py": "1"})
    for number in range(60):
        hub.commit("main", {"count": str(number)})
    shallow = clone("--depth=1")
    async with run(repo=shallow.root) as flue:
        await flue.github.checkout(1)
        assert await output(flue, "git diff --name-only origin/main...HEAD") == "new.py"
        await flue.write("new.py", "2")
        await flue.github.push("patch-1", message="Mend")
    assert [it.message.split()[0] for it in hub.git.log("main..patch-1")] == ["Mend", "Add"]
    shallow.git("fsck", "--connectivity-only")
    assert (shallow / "new.py").read_text() == "2"


@pytest.mark.parametrize("options", [(), ("--depth=55",)])
async def test_history_is_never_shortened(hub, run, project, clone, options):
    hub.seed(project.root)
    for number in range(60):
        hub.commit("main", {"count": str(number)})
    local = clone(*options)
    before = int(local.git("rev-list", "--count", "main"))
    hub.add_pull("Add", files={"new.py": "1"})
    async with run(repo=local.root) as flue:
        await flue.github.checkout(1)
        assert int(await output(flue, "git rev-list --count HEAD")) > before
    assert int(local.git("rev-list", "--count", "main")) >= before
    local.git("fsck", "--connectivity-only")


async def test_a_dirty_tree_is_refused_and_a_worktree_takes_it(hub, run, project):
    hub.seed(project.root)
    hub.add_pull("Edit", files={"README.md": "Theirs\n"})
    project.write("README.md", "Mine\n")
    head = project.git("rev-parse", "HEAD")
    async with run() as flue:
        with pytest.raises(GitHubError, match=r"README\.md.*flue\.worktree\(\)"):
            await flue.github.checkout(1)
        async with flue.worktree() as copy:
            await copy.github.checkout(1)
            assert await copy.read("README.md") == "Theirs\n"
    assert ((project / "README.md").read_text(), project.git("rev-parse", "HEAD")) == (
        "Mine\n",
        head,
    )


async def test_an_untracked_or_ignored_file_is_not_overwritten(hub, run, project):
    project.write(".gitignore", "*.local\n")
    project.commit()
    hub.seed(project.root)
    async with run() as flue:
        for name in ("notes.txt", "keys.local"):
            pull = hub.add_pull("Add", files={name: "Theirs"})
            project.write(name, "Mine")
            with pytest.raises(GitHubError, match=name):
                await flue.github.checkout(pull.number)
            assert (project / name).read_text() == "Mine"


async def test_branches_tags_and_commits(hub, run, project):
    project.git("tag", "-a", "v1", "-m", "One")
    hub.seed(project.root)
    older = hub.commit("next", {"a": "1"})
    tip = hub.commit("next", {"a": "2"})
    async with run() as flue:
        for target, sha in {"v1": hub.branches["main"], older: older, "next": tip}.items():
            assert (await flue.github.checkout(target)).sha == sha
            assert await output(flue, "git rev-parse HEAD") == sha
        await flue.write("b", "1")
        opened = await flue.github.open_pull("fix", "Fix", "")
        with pytest.raises(GitHubError, match="no branch or tag 'nope'"):
            await flue.github.checkout("nope")
    assert hub.pulls[opened.number].base == "next"
    assert [file.path for file in hub.git.changes("next", "fix")] == ["b"]


@pytest.mark.parametrize("own", [None, "KEY=canary-of-the-user\n"])
@pytest.mark.parametrize("dry_run", [False, True])
async def test_a_pull_request_may_add_an_env_file(hub, run, project, sandbox, own, dry_run):
    if sandbox == "none":
        pytest.skip("on the host, .env is a file like any other")
    hub.seed(project.root)
    first = hub.add_pull("Add", files={".env": "A=1\n", "new.py": "1"})
    second = hub.add_pull("Add", files={".env": "A=2\n"})
    without = hub.add_pull("Add", files={"other.py": "1"})
    if own:
        project.write(".env", own)
    async with run(dry_run=dry_run) as flue:
        for pull, content in ((first, "A=1"), (second, "A=2"), (without, ""), (first, "A=1")):
            await flue.github.checkout(pull.number)
            assert await output(flue, "git rev-parse HEAD") == pull.head_sha
            assert await output(flue, "cat .env; git status --porcelain") == content
    path = project / ".env"
    assert (path.read_text() if path.exists() else None) == own
    assert project.git("ls-files", ".env") == ""


async def test_a_pull_requests_protected_changes_raise_no_alarm_in_a_worktree(hub, run, project):
    hub.seed(project.root)
    hub.add_pull("Bump", files=dict.fromkeys([".github/workflows/ci.yml", ".flue/a", ".env"], "1"))
    async with run() as flue, flue.worktree() as copy:
        await copy.github.checkout(1)
        assert await copy.read(".flue/a") == "1"
    assert project.seen(Refused) == []
    assert project.git("status", "--porcelain") == ""


async def test_a_pull_request_may_put_a_folder_at_env_and_a_file_at_agents(hub, run, project):
    hub.seed(project.root)
    hub.add_pull("Odd", files={".env/a": "1", ".agents": "2"})
    project.write(".env", "KEY=canary-of-the-user\n")
    async with run(workspace="commit") as flue:
        await flue.github.checkout(1)
        assert await output(flue, "cat .env/a .agents") == "12"


@pytest.mark.parametrize("workspace", ["commit", "checkout"])
async def test_a_sparse_blobless_clone_of_depth_1(hub, run, project, clone, workspace):
    for path in ("near/a.py", "near/b.py", "far/c.py"):
        project.write(path, f"# {path}\n" * 50)
    project.commit()
    hub.seed(project.root)
    hub.commit("main", {"near/a.py": "second\n"})
    pull = hub.add_pull("Add", files={"near/b.py": "theirs\n", "far/c.py": "# far/c.py\n" * 51})
    partial = clone("--depth=1", "--filter=blob:none", "--sparse")
    partial.git("sparse-checkout", "set", "near")
    hub.commit("main", {"far/c.py": "moved on\n"})
    async with run(repo=partial.root, workspace=workspace) as flue:
        assert await output(flue, "git status --porcelain; ls") == "README.md\nnear"
        await flue.write("near/a.py", "third\n")
        await flue.github.push("fix", message="Fix")
        await output(flue, "git checkout -q .")
        await flue.github.checkout(pull.number)
        assert await output(flue, "git status --porcelain; cat near/b.py") == "theirs"
        await flue.write("near/b.py", "mended\n")
        await flue.github.push(pull.head, message="Mend")
    assert [file.path for file in hub.git.changes("main", "fix")] == ["near/a.py"]
    assert hub.read("near/b.py", pull.head) == "mended\n"
    assert hub.read("far/c.py", pull.head) == "# far/c.py\n" * 51
    assert "far/c.py" not in partial.git("status", "--porcelain")


async def test_commands_see_the_skills_as_they_were_read(hub, run, project):
    project.skill("review", "Committed.")
    project.commit()
    hub.seed(project.root)
    hub.add_pull("Add", files={".agents/skills/review/SKILL.md": "Planted"}, fork=True)
    project.skill("review", "Being tried.")
    async with run(workspace="commit") as flue:
        await flue.github.checkout(1)
        assert await output(flue, "cat .agents/skills/review/SKILL.md") == "Being tried."
