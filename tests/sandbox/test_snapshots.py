"""Snapshots are what a run publishes, so they must hold nothing that commands cannot read."""

import pytest
from flue_client.workspace.snapshots import Snapshots


@pytest.fixture
def changes(tmp_path):
    async def after(box, command):
        async with box.open() as sandbox:
            snapshots = Snapshots(sandbox, tmp_path / "snapshots")
            before = await snapshots.take()
            await box.within(sandbox, command)
            now = await snapshots.take()
            return await snapshots.changed(before, now), await snapshots.diff(before, now)

    return after


async def test_every_kind_of_change_is_seen(box, repo, submodule, changes):
    for name in ("gone", "run.sh", "becomes-folder", "folder/a", "link/c"):
        repo.write(name, name)
    repo.commit()
    command = (
        "echo more >> README.md; rm -r gone becomes-folder folder link; chmod +x run.sh;"
        "ln -s /a link;"
        "mkdir -p becomes-folder/é; echo new > becomes-folder/é/b; touch folder; git init -q nested"
    )
    paths, diff = await changes(box, command)
    assert set(paths) == {
        *("README.md", "gone", "run.sh", "link", "link/c"),
        *("becomes-folder", "becomes-folder/é/b", "folder", "folder/a"),
    }
    assert "+more" in diff


@pytest.mark.parametrize("command", ["rm .gitignore", "mv api moved", "rm -r web; mv api web"])
async def test_secrets_stay_out(box, repo, changes, command):
    repo.write(".gitignore", "/.env\n/api/.env\n")
    repo.write("web/.env", "COMMITTED=1\n")
    repo.commit()
    repo.write(".env", "KEY=made-up\n")
    repo.write("api/.env", "KEY=made-up\n")
    _, diff = await changes(box, command)
    assert ("made-up" in diff) == (box.kind == "none")
