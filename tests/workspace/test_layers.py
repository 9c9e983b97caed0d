"""Dependency folders and large ignored ones: overlays where they work, and otherwise copies."""

import os

import pytest

from flue_client.workspace import layers, selection

IS_OVERLAY = 'grep -q " $PWD/{} .* overlay " /proc/self/mountinfo && echo overlay || echo copy'


@pytest.fixture(params=["bubblewrap", "no-overlays", "docker"])
def layered(request, box_of, repo):
    repo.write(".gitignore", "node_modules/\nbuild/\n")
    repo.commit()
    box = box_of(request.param)
    box.large_ones_are = "overlay" if request.param == "bubblewrap" else "copy"
    return box


@pytest.fixture
def enlarge(repo):
    def by_size(folder):
        with repo.write(f"{folder}/filler", "").open("wb") as file:
            file.truncate(layers.MOST_COPIED_BYTES + 1)

    return by_size


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setattr(layers, "MOST_COPIED_BYTES", 100_000)


async def test_more_than_2000_files_make_an_overlay(box_of, repo):
    box = box_of("bubblewrap")
    for number in range(2000):
        repo.write(f"node_modules/{number}", "")
    assert await box.sh(IS_OVERLAY.format("node_modules")) == "copy"
    repo.write("node_modules/last", "")
    assert await box.sh(IS_OVERLAY.format("node_modules")) == "overlay"


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("kind", ["commit", "checkout"])
async def test_writes_to_dependencies_are_thrown_away(layered, repo, enlarge, kind, is_large):
    layered.workspace = kind
    for name in ("a/index.js", "b/index.js", "a/.npmrc", "a/.git/config", "a/ca.pem"):
        repo.write(f"node_modules/{name}", "installed\n")
    if is_large:
        enlarge("node_modules")
    look = "cd node_modules; grep -rl installed | sort; cat a/index.js"
    expected = ["a/ca.pem", "a/index.js", "b/index.js", "installed"]
    async with layered.open() as flue:
        how = await layered.within(flue, IS_OVERLAY.format("node_modules"))
        assert how == (layered.large_ones_are if is_large else "copy")
        assert (await layered.within(flue, look)).split() == expected
        await layered.within(flue, "cd node_modules; echo changed > a/index.js; mv b c")
        async with flue.worktree() as copy:
            seen = await layered.within(copy, f"{look}; echo further > a/index.js")
            assert seen.split() == ["a/ca.pem", "c/index.js", "changed"]
        assert await flue.read("node_modules/a/index.js") == "changed\n"
    assert (repo / "node_modules/a/index.js").read_text() == "installed\n"
    repo.write("node_modules/a/.env", "installed\n")
    repo.write("node_modules/d.js", "installed\n")
    assert sorted((await layered.sh(look)).split()) == sorted([*expected, "d.js"])


async def test_a_large_ignored_folder(layered, repo, enlarge):
    for name in ("kept", "changed", "old/file", "deep/terraform.tfstate", "clone/.git/config"):
        repo.write(f"build/{name}", "made\n")
    for name in ("mirror.git/HEAD", "mirror.git/config"):
        repo.write(f"build/{name}", "")
    enlarge("build")
    script = (
        "cd build; grep -rl made | sort; ls mirror.git; echo new > new; cp new changed; rm -r old"
    )
    seen = await layered.sh(f"{IS_OVERLAY.format('build')}; {script}")
    assert seen.split() == [layered.large_ones_are, "changed", "kept", "old/file", "HEAD"]
    files = {name: (repo / "build" / name).read_text() for name in ("kept", "changed", "new")}
    assert files == {"kept": "made\n", "changed": "new\n", "new": "new\n"}
    assert not (repo / "build/old/file").exists()
    assert (repo / "build/deep/terraform.tfstate").exists()
    layered.workspace = "commit"
    assert await layered.sh("ls") == "README.md"


async def test_include_reaches_into_a_large_folder(layered, repo, enlarge):
    for name in ("build/test.key", "build/other.key", "build/data/a", "node_modules/.npmrc"):
        repo.write(name, "made")
    enlarge("build/objects")
    enlarge("node_modules")
    script = "grep -rl made * | sort; echo new > build/test.key; echo new > build/data/a"
    seen = await layered.sh(script, include=["build/test.key", "build/data", "*/.npmrc"])
    assert seen.split() == ["build/data/a", "build/test.key", "node_modules/.npmrc"]
    assert (repo / "build/test.key").read_text() == (repo / "build/data/a").read_text() == "made"


async def test_records_in_a_large_ignored_folder_stay_hidden(layered, repo, enlarge):
    os.environ["FLUE_HOME"] = str(repo / "build/records")
    enlarge("build")
    assert await layered.sh("ls build") == "filler"


async def test_what_is_too_large_to_copy_is_read_only(layered, repo, enlarge, monkeypatch):
    monkeypatch.setattr(selection, "MOST_COPIED_FILE_BYTES", 100_000)
    monkeypatch.setattr("flue_client.workspace.filling.MOST_COPIED_FILE_BYTES", 100_000)
    enlarge("build")
    enlarge(".")
    repo.write("build/.env.local", "SECRET=made-up")
    script = "cat build/.env.local || true; wc -c < filler; wc -c < build/filler"
    for _ in range(2):
        seen = await layered.sh(f"{script}; echo > filler || echo refused")
        assert seen.split() == ["100001", "100001", "refused"]


async def test_a_folder_that_holds_dependencies_can_be_moved(layered, repo, enlarge):
    repo.write("web/app.js", "")
    repo.commit()
    enlarge("web/node_modules")
    assert await layered.sh("git mv web site; ls site/node_modules", dry_run=True) == "filler"
    assert await layered.sh("git status -s; ls web/node_modules") == "filler"


async def test_a_link_in_place_of_a_layer_leads_nowhere(layered, repo, enlarge, tmp_path):
    repo.write("web/app.js", "")
    repo.commit()
    enlarge("web/node_modules")
    (outside := tmp_path / "outside/node_modules").mkdir(parents=True)
    (outside / "canary").touch()
    async with layered.open(dry_run=True) as flue:
        await layered.within(flue, f"mv web moved; ln -s {outside.parent} web")
        async with flue.worktree() as copy:
            assert not (await copy.shell("ls web/node_modules/canary")).ok
    assert await layered.sh("ls web/node_modules") == "filler"
    assert os.listdir(outside) == ["canary"]


@pytest.mark.parametrize("kind", ["commit", "checkout"])
async def test_include_brings_a_dependency_folder_that_is_a_link(box_of, repo, kind):
    box = box_of("bubblewrap")
    box.workspace = kind
    repo.write(".gitignore", ".venv\n.envs\n")
    repo.commit()
    repo.write(".envs/3.13/pyvenv.cfg", "installed")
    (repo / ".venv").symlink_to(".envs/3.13")
    assert await box.sh("git status -s; cat .venv/pyvenv.cfg", include=[".venv"]) == "installed"
