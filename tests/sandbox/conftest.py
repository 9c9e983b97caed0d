import asyncio
import time
from pathlib import Path

import pytest


@pytest.fixture(params=["none", "bubblewrap", "docker"])
def box(request, box_of):
    return box_of(request.param)


@pytest.fixture(params=["bubblewrap", "docker"])
def walled(request, box_of):
    return box_of(request.param)


@pytest.fixture
def bubblewrap(box_of):
    return box_of("bubblewrap")


@pytest.fixture
def until():
    async def wait(condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            await asyncio.sleep(0.02)

    return wait


@pytest.fixture
def processes():
    """The ids of the processes whose command line has a text of the test's own in it."""
    if not Path("/proc/self").exists():
        pytest.skip("there is no /proc")

    def find(text):
        found = []
        for file in Path("/proc").glob("[0-9]*/cmdline"):
            try:
                if text.encode() in file.read_bytes():
                    found.append(int(file.parent.name))
            except OSError:
                continue
        return found

    return find
