"""One suite for every store, so that the SQL ones behave as the files do."""

import asyncio
import subprocess
import sys
import time
from contextlib import closing

import pytest

from flue_client.server.jobs import ServerJob
from flue_client.server.sql import open_store
from flue_client.store.logs import FileStore, Locked

HOLD = """
import asyncio, sys
from flue_client.server.sql import open_store

async def hold():
    async with open_store(sys.argv[1]).lock("runs/a"):
        print("held", flush=True)
        sys.stdin.read()

asyncio.run(hold())
"""


@pytest.fixture(params=["files", "sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
    return f"sqlite:///{tmp_path}/flue.sqlite" if request.param == "sqlite" else None


@pytest.fixture
async def store(url, tmp_path):
    if url:
        with closing(open_store(url)) as store:
            await store.create_tables()
            yield store
    else:
        yield FileStore(tmp_path)


def test_entries_come_back_whole_and_in_order(store):
    entries = [b"%s ? \x00\xff " + str(number).encode() for number in range(1500)]
    for entry in entries:
        store.append("runs/a", entry)
    store.append("runs/b", b"other")

    assert list(store.read("runs/a")) == entries
    assert list(store.read("runs/none")) == []


def test_a_folder_lists_its_logs_with_the_time_of_the_last_entry(store):
    for log in ("runs/a", "runs/b", "runs_old/c", "state/d"):
        store.append(log, b"first")
    time.sleep(0.05)
    store.append("runs/a", b"second")

    logs = store.logs("runs")
    assert logs.keys() == {"runs/a", "runs/b"}
    assert time.time() - 60 < logs["runs/b"] < logs["runs/a"]


def test_deleting_takes_a_logs_entries_and_blobs_and_nothing_else(store):
    for log in ("runs/a", "runs/b", "runs/b"):
        store.append(log, b"entry")
        store.put_blob(log, "name", bytes(range(256)))
    store.delete("runs/a")

    assert (list(store.read("runs/a")), store.blob("runs/a", "name")) == ([], None)
    assert store.blob("runs/b", "name") == bytes(range(256))
    store.append("runs/a", b"anew")
    assert list(store.read("runs/a")) == [b"anew"]


async def test_a_lock_excludes_its_own_process_too(store):
    async with store.lock("runs/a"), store.lock("runs/b", wait=False):
        with pytest.raises(Locked):
            async with store.lock("runs/a", wait=False):
                pass
    async with store.lock("runs/a", wait=False):
        pass


@pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)
async def test_a_lock_is_freed_when_its_holder_dies(url, store):
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", HOLD, url], stdin=pipe, stdout=pipe) as holder:
        assert holder.stdout.readline() == b"held\n"
        with pytest.raises(Locked):
            async with store.lock("runs/a", wait=False):
                pass
        holder.kill()
    async with asyncio.timeout(30), store.lock("runs/a"):
        pass


async def test_whoever_has_lost_a_lock_cannot_write(postgres, disconnect):
    store = open_store(postgres)
    await store.create_tables()
    async with store.lock("runs/a"):
        disconnect()
        for _ in range(2):
            with pytest.raises(OSError, match="connection"):
                store.append("runs/a", b"unsafe")
    assert list(store.read("runs/a")) == []
    store.close()


def test_a_job_that_an_earlier_release_queued_still_loads():
    stored = {"run_id": "a", "name": "work", "arguments": {}, "event": None, "message": None}
    assert stored.items() <= vars(ServerJob(**stored)).items()
