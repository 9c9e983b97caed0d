import asyncio
import functools
import os
import time
from pathlib import Path

import pytest

from flue_client.events import Events, Note, Refused
from flue_client.project.settings import Settings
from flue_client.sandbox import open_sandbox, sandbox_problem

IMAGE = os.environ.get("TEST_DOCKER_IMAGE")


@functools.cache
def problem_with(sandbox):
    return sandbox_problem(Settings(sandbox=sandbox))


def available(name):
    if name == "docker":
        if not IMAGE:
            pytest.skip("TEST_DOCKER_IMAGE names no image; see .ci/docker-engine")
        name = f"docker:{IMAGE}"
    if problem := problem_with(name):
        required = os.environ.get("REQUIRE_SANDBOX_TESTS") == "1"
        (pytest.fail if required else pytest.skip)(problem)
    return name


class Box:
    """Opens sandboxes of one kind on a repository, and collects what they report."""

    def __init__(self, kind, root):
        self.kind, self.root = kind, root
        self.events, self.seen = Events(), []
        self.events.listen(self.seen.append)

    def open(self, *, copy=None, **settings):
        settings = Settings(sandbox=self.kind, **settings)
        return open_sandbox(self.root, settings, self.events, copy=copy)

    async def sh(self, command, **options):
        """One run with one script, which must succeed."""
        async with self.open(**options) as sandbox:
            return await self.within(sandbox, command)

    @staticmethod
    async def within(sandbox, command):
        result = await sandbox.run(f"set -e\n{command}", timeout=60)
        assert result.ok, result.stdout + result.stderr
        return result.stdout.strip()

    @property
    def refused(self):
        return "\n".join(event.request for event in self.seen if isinstance(event, Refused))

    @property
    def notes(self):
        return "\n".join(event.text for event in self.seen if isinstance(event, Note))

    @staticmethod
    def held(pattern="*.patch"):
        return sorted(Path(os.environ["FLUE_HOME"]).glob(f"held/*/{pattern}"))


@pytest.fixture(params=["none", "auto", "docker"])
def box(request, repo):
    return Box(available(request.param), repo.root)


@pytest.fixture(params=["auto", "docker"])
def walled(request, repo):
    return Box(available(request.param), repo.root)


@pytest.fixture
def bubblewrap(repo):
    return Box(available("auto"), repo.root)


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


@pytest.fixture
def submodule(repo, tmp_path):
    library = type(repo)(tmp_path / "library")
    library.write("lib.txt", "one\n")
    library.git("init", "-q")
    library.commit("Library")
    repo.git(
        "-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "vendor/lib"
    )
    repo.commit("Add the library")
    return type(repo)(repo / "vendor/lib")


@pytest.fixture
def linked(repo, tmp_path):
    repo.git("worktree", "add", "-q", "-b", "side", str(tmp_path / "linked"))
    return type(repo)(tmp_path / "linked")
