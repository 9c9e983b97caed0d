"""The cache folder: its size bound, and damage to it."""

import os
import tempfile
from pathlib import Path

import pytest

from flue_client import ConfigError
from flue_client.core.folders import cache_home

MB = 1 / 1024
INSTALL = {"run": "mkdir node_modules; echo installed > node_modules/a", "inputs": ["README.md"]}


def kept():
    """The names of the folders whose copies are in the cache."""
    return {path.stem for path in cache_home().glob("copies/*/files/*.big")}


@pytest.fixture
def using(box_of, tmp_path):
    """Gives a `Box` on a folder of 1 MB."""

    def make(name):
        box = box_of("bubblewrap")
        box.root = tmp_path / name
        box.root.mkdir(exist_ok=True)
        (box.root / f"{name}.big").write_bytes(bytes(1024 * 1024))
        return box

    return make


async def test_the_least_recently_used_go_first(using):
    for name in "abac":
        await using(name).sh("true", max_cache_gb=2.5 * MB)
    assert kept() == {"a", "c"}


async def test_what_is_in_use_stays_and_a_bound_of_zero_leaves_nothing(using):
    first = using("a")
    await first.sh("true", setup=[INSTALL])
    async with first.open(setup=[INSTALL], max_cache_gb=0) as flue:
        await flue.shell("true")
        await using("b").sh("true", max_cache_gb=0)
        assert kept() == {"a"}
        assert await flue.read("node_modules/a") == "installed\n"
    assert list(cache_home().glob("*/*")) == []


@pytest.mark.parametrize("place", ["node_modules", "~", "$XDG_CACHE_HOME", ".git"])
async def test_what_commands_leave_counts_or_is_removed(box_of, repo, place):
    repo.write("node_modules/a", "")
    await box_of("bubblewrap").sh(f"head -c 2000000 /dev/zero > {place}/big", max_cache_gb=MB)
    assert list(cache_home().rglob("big")) == []


@pytest.mark.parametrize("damage", ["emptied", "garbled", "removed"])
@pytest.mark.parametrize("kind", ["commit", "checkout"])
async def test_damaged_files_are_made_again(box_of, repo, kind, damage):
    box = box_of("bubblewrap")
    box.workspace = kind
    repo.write(".git/info/exclude", ".venv\nnode_modules\n")
    repo.write(".venv/pyvenv.cfg", "mine\n")
    script = "git status -s; git fsck --no-progress; cat README.md .venv/* node_modules/a"
    expected = await box.sh(script, setup=[INSTALL])
    for pattern in ("copies/*/*", "history/*/pack-*.pack", "setups/*/result/files/*/*", "**/*"):
        for file in filter(Path.is_file, list(cache_home().glob(pattern))):
            file.unlink()
            if damage != "removed":
                file.write_bytes(b"\xff[garbled" if damage == "garbled" else b"")
        assert await box.sh(script, setup=[INSTALL]) == expected, pattern


@pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="there is no second file system")
@pytest.mark.parametrize("kind", ["commit", "checkout"])
async def test_the_cache_may_be_on_another_file_system(box_of, kind):
    box = box_of("bubblewrap")
    box.workspace = kind
    with tempfile.TemporaryDirectory(dir="/dev/shm") as os.environ["XDG_CACHE_HOME"]:
        assert await box.sh("git log --format=%s", setup=[INSTALL]) == "Start"


async def test_a_cache_that_cannot_be_written_is_named(box_of, repo):
    os.environ["XDG_CACHE_HOME"] = str(repo / "README.md")
    with pytest.raises(ConfigError, match=r"The workspace cannot be made \(.*README.md"):
        await box_of("bubblewrap").sh("true")
