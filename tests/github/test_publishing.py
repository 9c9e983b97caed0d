import asyncio
import os
import shutil

import pytest

from flue_client import GitHubError
from flue_client.events import Refused

LINES = [f"line {number}\n" for number in range(30)]


def edited(**changes):
    return "".join(changes.get(f"at{number}", line) for number, line in enumerate(LINES))


@pytest.fixture(autouse=True)
def seeded(project, hub):
    project.write("app.py", edited())
    project.write(".gitignore", "*.local\n")
    project.commit()
    hub.seed(project.root)


def changed(hub, branch):
    return sorted(file.path for file in hub.git.changes("main", branch))


def messages(hub, branch):
    return [commit.message.partition("\n")[0] for commit in hub.git.log(f"main..{branch}")]


async def fix(run, path="fix.py", text="Fixed\n", branch="fix", **options):
    async with run(**options) as flue:
        await flue.write(path, text)
        return await flue.github.open_pull(branch, f"Write {path}", text)


@pytest.mark.parametrize("sandbox", ["none", "auto"])
async def test_only_the_runs_changes_are_published(hub, run, project, sandbox):
    if sandbox == "auto" and not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    project.write("unpushed.txt", "Mine\n")
    head = project.commit()
    project.write("app.py", edited(at1="mine\n"))
    project.write("staged.txt", "Mine\n")
    project.git("add", "staged.txt")
    project.write("notes.txt", "Mine\n")
    index = project.git("ls-files", "--stage")
    hub.commit("main", {"newer.txt": "Theirs\n"})

    async with run(sandbox=sandbox) as flue:
        script = "sed -i.local 's/line 25/fixed/' app.py; rm README.md; touch 'ü x'; chmod +x ü*"
        await flue.shell(script, check=True)
        opened = await flue.github.open_pull("fix", "Fix it", "Text", draft=True)

    assert changed(hub, "fix") == ["README.md", "app.py", "ü x"]
    assert hub.read("app.py", "fix") == edited(at25="fixed\n")
    assert hub.git.run("ls-tree", "fix", "ü x").startswith("100755")
    assert hub.read("newer.txt", "fix") == "Theirs\n"
    assert (hub.pulls[opened.number].draft, hub.pulls[opened.number].base) == (True, "main")
    assert (project.git("rev-parse", "HEAD"), project.git("ls-files", "--stage")) == (head, index)
    assert project.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


PRIVATE = "".join(f"Only the user has line {number} of this.\n" for number in range(9))


def ignored(project):
    project.write(".git/info/exclude", "/docs/mine.txt\n")
    project.write("docs/mine.txt", PRIVATE)


def untracked(project):
    project.write("docs/mine.txt", PRIVATE)


def staged(project):
    untracked(project)
    project.git("add", "docs")


def unpushed(project):
    untracked(project)
    project.commit()


def in_a_large_ignored_folder(project):
    project.write(".git/info/exclude", "/docs/\n")
    for number in range(2001):
        project.write(f"docs/data/{number}", "")
    untracked(project)


def published(hub):
    return hub.git.run("log", "-p", "--all")


@pytest.mark.parametrize("state", [ignored, untracked, staged, unpushed, in_a_large_ignored_folder])
@pytest.mark.parametrize(
    "script",
    [
        "cp docs/mine.txt copy.txt",
        "cp docs/mine.txt copy.txt; echo more >> copy.txt; git add -A; git commit -qm Copy",
        "cat docs/mine.txt >> README.md",
    ],
)
async def test_the_users_own_content_is_left_out_and_named(hub, run, project, state, script):
    state(project)
    async with run() as flue:
        await flue.shell(f"{script}; echo fixed > fix.py", check=True)
        assert (await flue.github.push("fix", message="Fix")).files == ["fix.py"]
    assert "Only the user" not in published(hub)
    (refusal,) = project.seen(Refused)
    assert refusal.request in ("publish copy.txt", "publish README.md")


@pytest.mark.parametrize("state", [ignored, untracked])
@pytest.mark.parametrize("sandbox", ["none", "auto"])
async def test_a_moved_folder_is_published_without_the_users_files(
    hub, run, project, state, sandbox
):
    project.write("docs/guide.md", "A guide\n")
    project.commit()
    hub.seed(project.root)
    state(project)
    async with run(sandbox=sandbox) as flue:
        await flue.shell("git mv docs documentation", check=True)
        await flue.github.open_pull("fix", "Move", "")
    assert changed(hub, "fix") == ["documentation/guide.md"]
    assert [each.request for each in project.seen(Refused)] == ["publish documentation/mine.txt"]


@pytest.mark.parametrize("script", ["echo more >> docs/mine.txt", "mv docs/mine.txt moved.txt"])
async def test_a_change_to_the_users_own_file_is_left_out(hub, run, project, script):
    untracked(project)
    async with run() as flue:
        await flue.shell(script, check=True)
        assert await flue.github.push("fix", message="Fix") is None
    assert list(hub.branches) == ["main"]
    assert project.seen(Refused)[0].request.startswith("publish ")


async def test_a_formatted_untracked_file_is_not_published(hub, run, project):
    project.write("notes.json", '{"customer":"acme","contract":120000}')
    async with run() as flue:
        await flue.shell("python3 -m json.tool notes.json notes.json; touch fix.py", check=True)
        assert (await flue.github.push("fix", message="Fix")).files == ["fix.py"]
    assert project.seen(Refused)[0].request == "publish notes.json"


@pytest.mark.parametrize(
    "script", ["head -20 app.py", "git diff", "sed 's/^/    # /; s/my /my, /' app.py"]
)
async def test_one_line_of_an_uncommitted_edit_is_not_published(hub, run, project, script):
    project.write("app.py", edited(at3="my unreleased line\n", at28=PRIVATE))
    async with run() as flue:
        await flue.shell(f"{script} > part.txt; touch fix.py", check=True)
        assert (await flue.github.push("fix", message="Fix")).files == ["fix.py"]
    assert project.seen(Refused)[0].request == "publish part.txt"


async def test_an_unpushed_branch_is_not_published_by_switching_to_it(hub, run, project):
    project.git("switch", "-qc", "mine")
    project.write("app.py", edited(at1="an idea that only the user has\n"))
    project.write("logo.bin", b"\0Only the user")
    project.commit()
    project.git("switch", "-q", "main")
    async with run() as flue:
        await flue.shell(
            "git switch -q mine; sed -i 's/line 25/fixed/' app.py; touch a", check=True
        )
        await flue.github.push("fix", message="Fix")
    assert changed(hub, "fix") == ["a"]
    assert project.seen(Refused)[0].request == "publish app.py, logo.bin"


async def test_a_short_private_file_is_recognised_within_another(hub, run, project):
    project.write("pin", "hunter2\n")
    async with run() as flue:
        await flue.shell("cat app.py pin > copy.py", check=True)
        assert await flue.github.push("fix", message="Fix") is None
    assert project.seen(Refused)[0].request == "publish copy.py"


async def test_an_included_file_is_not_published(hub, run, project):
    project.write(".flue/config.yaml", "include: [docs/mine.txt]")
    untracked(project)
    async with run(workspace="commit") as flue:
        await flue.shell("cp docs/mine.txt copy.txt; echo fixed > fix.py", check=True)
        assert (await flue.github.push("fix", message="Fix")).files == ["fix.py"]
    assert "Only the user" not in published(hub)


async def test_code_that_resembles_the_users_scratch_file_is_published(hub, run, project):
    project.write("scratch.py", "import sys\n" + edited() + "print(sys.argv)\n")
    project.write("README.md", "# Widgets\nimport sys\n")
    async with run() as flue:
        await flue.write("fix.py", "import sys\n" + edited())
        assert (await flue.github.push("fix", message="Fix")).files == ["fix.py"]


async def test_line_ends_are_published_as_git_stores_them(hub, run, project):
    project.git("config", "core.autocrlf", "true")
    (project / "app.py").unlink()
    project.git("checkout", "app.py")
    for workspace in ("commit", "checkout"):
        async with run(workspace=workspace) as flue:
            await flue.shell(
                "grep -q $'\\r' app.py && sed -i 's/line 25/fixed/' app.py", check=True
            )
            await flue.github.push(workspace, message="Fix")
        assert hub.read("app.py", workspace) == edited(at25="fixed\n")


@pytest.mark.parametrize(
    "path",
    [".github/dependabot.yml", "docs/CODEOWNERS", "AGENTS.md", "web/CLAUDE.md", "skills/a.md"],
)
async def test_a_protected_path_is_published_only_if_it_is_listed(hub, run, project, path):
    project.write("skills/b.md", "A skill")
    project.write(".agents/README.md", "")
    (project / ".agents/skills").symlink_to("../skills")
    project.commit()
    hub.seed(project.root)
    for allowed, expected in (("[other.md]", ["fix.py"]), (f"[{path}]", sorted([path, "fix.py"]))):
        os.environ["FLUE_ALLOW_PROTECTED_CHANGES"] = allowed
        async with run(workspace="commit") as flue:
            await flue.write(path, "Changed\n")
            await flue.write("fix.py", "Fixed\n")
            await flue.github.push("fix", message="Fix")
        assert changed(hub, "fix") == expected


async def test_nothing_to_publish_is_none(hub, run, project):
    project.write("notes.txt", "Mine\n")
    hub.commit("main", {"fix.py": "Fixed\n"})
    async with run() as flue:
        assert await flue.github.open_pull("fix", "Fix", "Text") is None
        await flue.write("build.local", "Ignored\n")
        assert await flue.github.push("fix", message="Fix") is None
        await flue.write("fix.py", "Fixed\n")
        assert await flue.github.open_pull("fix", "Already there", "Text") is None
    assert (list(hub.branches), hub.pulls) == (["main"], {})


async def test_a_later_run_replaces_its_own_attempt(hub, run, project):
    first = await fix(run, "one.py")
    tip = hub.branches["fix"]
    project.git("clean", "-fq")
    assert (await fix(run, "one.py")).created is False
    assert hub.branches["fix"] == tip
    project.git("clean", "-fq")
    assert (await fix(run, "two.py")).number == first.number
    assert (changed(hub, "fix"), messages(hub, "fix")) == (["two.py"], ["Write two.py"])
    assert [pull.title for pull in hub.pulls.values()] == ["Write two.py"]


async def test_pushes_of_one_run_add_up(hub, run):
    async with run() as flue:
        for name in ("one", "two"):
            await flue.write(f"{name}.py", name)
            pushed = await flue.github.push("fix", message=name)
        assert (pushed.files, pushed.sha) == (["two.py"], hub.branches["fix"])
        assert (await flue.github.open_pull("fix", "Both", "")).created
    assert (changed(hub, "fix"), messages(hub, "fix")) == (["one.py", "two.py"], ["two", "one"])


async def test_a_persons_commits_are_never_overwritten(hub, run):
    await fix(run, "one.py")
    hub.commit("fix", {"theirs.py": "Theirs\n"}, "By hand")
    await fix(run, "two.py")
    await fix(run, "three.py")
    assert messages(hub, "fix") == ["Write three.py", "Write two.py", "By hand", "Write one.py"]
    tip = hub.branches["fix"]
    with pytest.raises(GitHubError, match=r"theirs\.py clash with fix"):
        await fix(run, "theirs.py")
    assert hub.branches["fix"] == tip


async def test_a_branch_that_took_in_our_commit_is_still_the_persons(hub, run):
    hub.commit("release", {"theirs.py": "Theirs\n"}, "By hand")
    async with run() as flue:
        await flue.write("one.py", "1")
        await flue.github.push("fix", message="One", base="release")
    hub.git.run("update-ref", "refs/heads/release", "fix")
    async with run() as flue:
        with pytest.raises(GitHubError, match="force=True"):
            await flue.github.delete_branch("release")
        await flue.write("two.py", "2")
        await flue.github.push("release", message="Two")
    assert messages(hub, "release") == ["Two", "One", "By hand"]


async def test_a_push_in_between_wins(hub, run, project):
    await fix(run, "one.py")
    handle = hub.handle

    def push_first(request):
        if request.query.get("service") == "git-receive-pack":
            hub.handle = handle
            hub.commit("fix", {"theirs.py": "Theirs\n"}, "By hand")
        return handle(request)

    hub.handle = push_first
    with pytest.raises(GitHubError, match="Someone else has just changed fix"):
        await fix(run, "two.py")
    assert messages(hub, "fix") == ["By hand", "Write one.py"]


async def test_a_persons_pull_request_keeps_its_words(hub, run):
    pull = hub.add_pull("Theirs", "Their text", head="fix")
    assert (await fix(run)).number == pull.number
    assert (pull.title, pull.body) == ("Theirs", "Their text")


async def test_where_actions_may_not_open_pulls_it_offers_a_link(hub, project):
    hub.actions_can_create_pulls = False
    hub.add_issue("Crash")
    project.workflow("""
        async def run(flue, issue_number: int):
            await flue.write("fix.py", "Fixed")
            return await flue.github.open_pull("flue/fix", "Fix", "Text")
    """)
    opened = await project.run(args={"issue_number": 1})
    assert (opened.number, opened.url) == (None, f"{hub.html_url}/compare/main...flue/fix?expand=1")
    assert opened.url in hub.comments[0].body
    assert changed(hub, "flue/fix") == ["fix.py"]


async def test_protected_and_once_ignored_files_stay_here(hub, run, project):
    project.write("keys.local", "Private\n")
    async with run() as flue:
        for path in (".github/workflows/ci.yml", ".flue/lib/x.py", ".gitignore", "fix.py"):
            await flue.write(path, "# Changed\n")
        await flue.github.push("fix", message="Fix")
    assert changed(hub, "fix") == [".gitignore", "fix.py"]
    held = ".flue/lib/x.py, .github/workflows/ci.yml"
    requests = [refused.request for refused in project.seen(Refused)]
    assert requests == [f"publish changes to {held}", f"apply {held}"]


async def test_a_secret_is_not_pushed(hub, run):
    with pytest.raises(GitHubError, match=r"fix\.py holds one of the run's secrets"):
        await fix(run, text=f"TOKEN = '{os.environ['GITHUB_TOKEN']}'\n")
    assert list(hub.branches) == ["main"]


async def test_deleting_branches(hub, run):
    await fix(run)
    hub.commit("theirs", {"a": "1"})
    async with run() as flue:
        for _ in range(2):
            await flue.github.delete_branch("fix")
        with pytest.raises(GitHubError, match="never deletes"):
            await flue.github.delete_branch("main", force=True)
        with pytest.raises(GitHubError, match="force=True"):
            await flue.github.delete_branch("theirs")
        await flue.github.delete_branch("theirs", force=True)
    assert list(hub.branches) == ["main"]


async def test_host_git_runs_nothing_that_the_checkout_configures(hub, run, project, tmp_path):
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    trap = f"touch {tmp_path}/sprung"
    async with run(sandbox="auto") as flue:
        for hook in ("pre-push", "pre-commit", "reference-transaction", "post-index-change"):
            project.write(f".git/hooks/{hook}", f"#!/bin/sh\n{trap}\n").chmod(0o755)
        settings = ("core.fsmonitor", "filter.x.clean", "merge.x.driver", "diff.x.textconv")
        for key in (*settings, "diff.external", "core.askPass", "gpg.program"):
            project.git("config", key, trap)
        project.git("config", "url.file:///nowhere.insteadOf", hub.url)
        hub.commit("main", {"app.py": edited(at1="theirs\n")})
        await flue.write(".gitattributes", "* merge=x diff=x\n*.dat filter=x\n")
        await flue.write("new.dat", "Needs the filter")
        await flue.write("app.py", edited(at25="fixed\n"))
        await flue.github.push("fix", message="Fix")
    assert hub.read("app.py", "fix") == edited(at1="theirs\n", at25="fixed\n")
    assert not (tmp_path / "sprung").exists()


async def test_worktrees_publish_side_by_side(hub, run, project):
    async def one(flue, name):
        async with flue.worktree() as copy:
            await copy.write(f"{name}.py", name)
            await copy.github.open_pull(name, name, "")

    async with run() as flue:
        await asyncio.gather(one(flue, "a"), one(flue, "b"))
    assert (changed(hub, "a"), changed(hub, "b")) == (["a.py"], ["b.py"])
    assert project.git("status", "--porcelain") == ""


async def test_a_resume_opens_the_pull_request_that_was_refused(hub, project):
    project.workflow("""
        async def run(flue):
            await flue.github.checkout(1)
            await flue.write("fix.py", "Fixed")
            await flue.github.comment(1, "Fixing", key=None)
            await flue.github.open_pull("fix", "Fix", "Text")
    """)
    project.commit()
    hub.seed(project.root)
    pull = hub.add_pull("Add")
    hub.fail("POST", "/pulls", status=422)
    with pytest.raises(GitHubError, match="422"):
        await project.run()
    tip = hub.branches["fix"]
    await project.run(resume=True)
    assert (hub.branches["fix"], hub.pulls[2].base, len(hub.comments)) == (tip, pull.head, 1)


async def test_a_new_env_file_is_not_published(hub, run, project):
    hub.seed(project.root)
    async with run() as flue:
        await flue.write(".env", "A=1")
        await flue.write("a.py", "1")
        pushed = await flue.github.push("fix", message="Fix")
    assert pushed.files == ["a.py"]
