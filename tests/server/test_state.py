import asyncio
from contextlib import asynccontextmanager, closing

import pytest

from flue_client import RunOptions, StateConflict, connect
from flue_client.server.sql import SQLITE, open_store


@pytest.fixture(params=["sqlite", "postgres"])
def client(request, project, tmp_path):
    """Each run has a connection of its own, as under `flue serve`."""
    on_disk = request.param == "sqlite"
    url = f"{SQLITE}{tmp_path}/flue.sqlite" if on_disk else request.getfixturevalue("postgres")

    @asynccontextmanager
    async def client():
        with closing(open_store(url)) as store:
            await store.create_tables()
            async with connect(RunOptions(repo=project.root, store=store), name="work") as flue:
                yield flue

    return client


async def test_runs_that_overlap_keep_all_their_keys_in_the_database(client, project):
    all_loaded = asyncio.Barrier(4)

    async def add(key):
        async with client() as flue:
            flue.state[key] = True
            await all_loaded.wait()

    await asyncio.gather(*map(add, "abcd"))
    async with client() as flue:
        assert flue.state == dict.fromkeys("abcd", True)
    async with connect(RunOptions(repo=project.root), name="work") as flue:
        assert flue.state == {}


async def test_the_later_of_two_changes_to_one_value_is_refused(client):
    with pytest.raises(StateConflict):
        async with client() as slow:
            slow.state["owner"] = "slow"
            async with client() as quick:
                quick.state["owner"] = "quick"
    async with client() as flue:
        assert flue.state == {"owner": "quick"}
