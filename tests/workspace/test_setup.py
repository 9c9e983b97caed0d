"""When `setup` runs, what it may reach, and which of its results are kept."""

import os

import pytest

from flue_client import ShellError
from flue_client.events import StepFinished, StepStarted
from flue_client.testing import FakeGitHub, call
from flue_client.testing.http import FakeServer, Response
from flue_client.workspace import layers

STAMP = "cat /proc/sys/kernel/random/uuid"
INSTALL = {
    "run": f"mkdir -p node_modules; cp lock node_modules; {STAMP} > node_modules/stamp",
    "inputs": ["lock"],
}
SHOW = "cat node_modules/lock node_modules/stamp"
FETCH = (
    "NO_PROXY= no_proxy= python3 -c "
    "'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())'"
)


@pytest.fixture(autouse=True)
def lock_file(repo):
    repo.write("lock", "one\n")
    repo.write(".gitignore", "node_modules\n")
    repo.commit()


@pytest.fixture
def plain(box_of):
    return box_of("bubblewrap")


@pytest.fixture(params=["bubblewrap", "no-overlays", "docker"])
def layered(request, box_of, monkeypatch):
    monkeypatch.setattr(layers, "MOST_COPIED_BYTES", 10)
    return box_of(request.param)


@pytest.fixture
def github(repo):
    with FakeGitHub("acme/widgets") as hub:
        hub.seed(repo.root)
        hub.add_pull("Add a dependency", files={"lock": "two\n"}, head="adds")
        hub.add_pull("Reword", files={"README.md": "Other\n"}, head="rewords")
        repo.git("remote", "add", "origin", hub.clone_url)
        os.environ.update(hub.env)
        yield hub


def times_started(box, command):
    return sum(event.label == command for event in box.seen(StepStarted))


@pytest.mark.parametrize("kind", ["commit", "checkout"])
async def test_a_result_is_saved_while_its_inputs_are_the_same(layered, repo, kind):
    layered.workspace = kind
    first = await layered.sh(f"{SHOW}; echo spoilt > node_modules/stamp", setup=[INSTALL])
    repo.write("README.md", "Other")
    repo.commit()
    assert await layered.sh(SHOW, setup=[INSTALL]) == first
    assert any(event.replayed for event in layered.seen(StepFinished))
    repo.write("lock", "two\n")
    repo.commit()
    assert (await layered.sh(SHOW, setup=[INSTALL])).startswith("two")
    assert not (repo / "node_modules").exists()


async def test_a_result_holds_all_that_the_entry_did(layered, repo):
    repo.write("node_modules/old", "the user's own")
    repo.write("node_modules/stays", "the user's own")
    made = "made/a generated ~/.tool/a ~/.toolrc node_modules/new"
    script = f"mkdir made ~/.tool; for file in {made}; do {STAMP} > $file; done"
    script += "; rm README.md node_modules/old"
    entry, look = {"run": script, "inputs": ["lock"]}, f"cat {made}; ls . node_modules"
    first = await layered.sh(look, setup=[entry])
    assert await layered.sh(look, setup=[entry]) == first
    assert "stays" in first and "old" not in first and "README.md" not in first
    assert repo.git("status", "-s") == ""


async def test_what_else_makes_an_entry_run_again(plain, repo, tmp_path):
    settings, stamps = {"setup": [INSTALL]}, set()

    async def runs_again():
        stamp = await plain.sh(SHOW, **settings)
        is_new = stamp not in stamps
        stamps.add(stamp)
        return is_new

    tools = type(repo)(tmp_path / "tools")
    tools.write("node", "#!/bin/sh\n").chmod(0o755)
    os.environ["PATH"] = f"{tools.root}:{os.environ['PATH']}"
    assert [await runs_again(), await runs_again()] == [True, False]
    tools.write("node", "#!/bin/sh\n# newer\n")
    assert await runs_again()
    repo.write(".nvmrc", "22")
    assert await runs_again()
    settings["setup"] = [INSTALL | {"run": f"{INSTALL['run']}; true"}]
    assert await runs_again()
    settings["env"] = {"NODE_ENV": "production"}
    assert await runs_again()
    settings["include"] = [repo.write(".npmrc", "registry=a").name]
    assert await runs_again()
    repo.write(".npmrc", "registry=b")
    assert await runs_again()
    assert not await runs_again()


@pytest.mark.parametrize("pattern", ["api", "api/*.txt", "**/needs.txt", "./api/needs.txt"])
async def test_inputs_may_be_folders_and_patterns(plain, repo, pattern):
    entry, seen = INSTALL | {"inputs": [pattern]}, []
    for text in ("a", "b", "a"):
        repo.write("api/needs.txt", text)
        seen.append(await plain.sh(SHOW, setup=[entry]))
    assert seen[0] == seen[2] != seen[1]


async def test_a_result_made_from_private_files_stays_out_of_a_commit_workspace(plain, repo):
    repo.write("notes", "private")
    entry = {"run": "mkdir node_modules; cp * node_modules || true", "inputs": ["lock"]}
    assert "notes" in await plain.sh("ls node_modules", setup=[entry])
    plain.workspace = "commit"
    assert "notes" not in await plain.sh("ls node_modules", setup=[entry])


async def test_a_failure_is_not_saved(plain, repo):
    entry = INSTALL | {"run": f"{INSTALL['run']}; cat ready"}
    with pytest.raises(ShellError, match="ready"):
        await plain.sh("true", setup=[entry])
    repo.write("ready", "")
    await plain.sh("true", setup=[entry])
    assert not any(event.replayed for event in plain.seen(StepFinished))


@pytest.mark.parametrize("server_first", [False, True])
async def test_a_server_is_started_in_every_run(layered, server_first):
    daemon = "setsid -f sh -c 'trap \"\" PIPE; while :; do echo served > /tmp/door; done'"
    server = f"mkfifo /tmp/door; {daemon}"
    entries, seen = [server, INSTALL] if server_first else [INSTALL, server], []
    for _ in range(2):
        seen.append(await layered.sh(f"head -1 /tmp/door; {SHOW}", setup=entries))
        assert seen[-1].startswith("served")
    assert server_first or seen[0] == seen[1]


async def test_an_entry_that_leaves_a_process_is_not_saved(plain):
    entry = INSTALL | {"run": f"{INSTALL['run']}; sleep 100 &"}
    assert await plain.sh(SHOW, setup=[entry]) != await plain.sh(SHOW, setup=[entry])


async def test_a_run_that_needs_no_command_does_not_set_up(plain, model):
    model.script(call("read", path="README.md"), call("grep", pattern="Widgets"), "It is a widget.")
    async with plain.open(setup=["exit 4"]) as flue:
        assert await flue.prompt("What is this?") == "It is a widget."
    assert "README.md" in model.requests[-1].last
    assert times_started(plain, "exit 4") == 0


async def test_a_branch_that_adds_a_dependency_is_set_up_once_on_that_branch(plain, github):
    plain.workspace = "commit"
    async with plain.open(setup=[INSTALL]) as flue:
        await flue.github.checkout("adds")
        assert (await plain.within(flue, SHOW)).startswith("two")
        await flue.shell("true")
    assert times_started(plain, INSTALL["run"]) == 1


async def test_a_checkout_sets_up_again_if_it_changes_an_input(layered, github):
    layered.workspace = "commit"
    await layered.sh("true", setup=[INSTALL])
    async with layered.open(setup=[INSTALL]) as flue:
        first = await layered.within(flue, f"{SHOW}; touch ~/.npmrc; sleep 100 &")
        await flue.github.checkout("rewords")
        assert await layered.within(flue, SHOW) == first
        await flue.github.checkout("adds")
        left = "ls ~/.npmrc || grep -l ^sleep /proc/*/comm || true"
        assert await layered.within(flue, f"cat node_modules/lock; {left}") == "two"
        await flue.github.checkout("main")
        assert await layered.within(flue, SHOW) == first


@pytest.mark.parametrize(
    ("first", "is_kept"),
    [
        ("main", True),
        ("rewords", False),
        ("rewords main", False),
        ("a command", False),
        ("a pull request's job", False),
    ],
)
async def test_who_may_write_to_the_store_and_the_package_caches(
    plain, github, repo, first, is_kept
):
    plain.workspace = "commit"
    entry = INSTALL | {"run": f"{INSTALL['run']}; cat node_modules/stamp >> $XDG_CACHE_HOME/log"}
    if first == "a pull request's job":
        repo.git("switch", "-q", "--detach")
        os.environ["GITHUB_ACTIONS"] = "true"
    if first == "a command":
        github.commit("main", {"lock": "newer\n"})
    async with plain.open(setup=[entry]) as flue:
        if first == "a command":
            await flue.shell("true")
            await flue.github.checkout("main")
            repo.git("pull", "-q", "origin", "main")
        for branch in () if first.startswith("a ") else first.split():
            await flue.github.checkout(branch)
        stamp = await plain.within(flue, "cat node_modules/stamp")
    later = await plain.sh("cat node_modules/stamp $XDG_CACHE_HOME/log", setup=[entry])
    assert later.split().count(stamp) == (2 if is_kept else 0)


async def test_package_caches_keep_what_setup_downloads_for_that_checkout(layered, tmp_path):
    for name in ("one", "two"):
        download = f"mkdir -p $XDG_CACHE_HOME/pip; echo downloaded > $XDG_CACHE_HOME/pip/{name}"
        await layered.sh("cd $XDG_CACHE_HOME; echo x > pip/one; touch planted", setup=[download])
    assert await layered.sh("cd $XDG_CACHE_HOME; ls; cat pip/*") == "pip\ndownloaded\ndownloaded"
    layered.root = tmp_path / "other"
    layered.root.mkdir()
    assert await layered.sh("ls $XDG_CACHE_HOME") == ""


class Index(FakeServer):
    def handle(self, request):
        return Response(200, b"package")


async def test_setup_network_is_open_during_setup_alone(layered):
    with Index() as index:
        fetch, address = f"{FETCH} {index.url}", index.url.removeprefix("http://")
        entries = [f"{fetch} > /tmp/got && echo $http_proxy > /tmp/proxy"]
        script = f"cat /tmp/got; {fetch} || http_proxy=$(cat /tmp/proxy) {fetch} || echo closed"
        assert await layered.sh(script, setup=entries, setup_network=[address]) == "package\nclosed"
        with pytest.raises(ShellError, match="setup_network"):
            await layered.sh("true", setup=entries)


async def test_a_worktree_of_a_workspace_that_is_set_up(layered):
    for _ in range(2):
        async with layered.open(setup=[INSTALL]) as flue:
            first = await layered.within(flue, SHOW)
            async with flue.worktree() as copy:
                assert await layered.within(copy, SHOW) == first


async def test_a_resumed_run_is_set_up_on_the_branch_that_it_checked_out(plain, github, project):
    project.workflow(f"""
        import os

        config = {{"workspace": "commit", "setup": [{INSTALL!r}]}}

        async def run(flue):
            await flue.github.checkout("adds")
            await flue.shell("touch made")
            assert "MENDED" in os.environ
            return (await flue.shell("cat node_modules/lock; ls made")).stdout
    """)
    with pytest.raises(AssertionError):
        await project.run()
    os.environ["MENDED"] = "1"
    assert await project.run(resume=True) == "two\nmade\n"


async def test_a_file_that_setup_changes_stays_out_of_the_checkout(plain, repo):
    await plain.sh("echo mine > work", setup=["echo newer > lock; touch generated"])
    assert repo.git("status", "-s") == "?? work"


async def test_a_large_environment_of_the_users_can_be_made_anew(layered, repo):
    repo.write(".venv/pyvenv.cfg", "the user's own")
    entry = {"run": "python3 -m venv --clear --without-pip .venv", "inputs": ["lock"]}
    for _ in range(2):
        prefix = await layered.sh(
            ".venv/bin/python -c 'import sys; print(sys.prefix)'", setup=[entry]
        )
        assert prefix == str(repo / ".venv")
    assert os.listdir(repo / ".venv") == ["pyvenv.cfg"]


async def test_a_result_in_a_home_that_holds_the_checkout_and_a_toolchain(layered, repo, tmp_path):
    repo.write("../.local/bin/tool", "#!/bin/sh\necho tool").chmod(0o755)
    os.environ |= {"HOME": str(tmp_path), "PATH": f"{tmp_path}/.local/bin:{os.environ['PATH']}"}
    entry = {"run": f"mkdir -p ~/.local/share; {STAMP} > ~/.local/share/a", "inputs": ["lock"]}
    script = "cat ~/.local/share/a README.md; tool || true"
    assert await layered.sh(script, setup=[entry]) == await layered.sh(script, setup=[entry])
