import functools
import json
import os
import shutil
from contextlib import asynccontextmanager

import pytest

from flue_client.events import Events, Refused
from flue_client.gate import Gate
from flue_client.git.repository import LocalRepository
from flue_client.github_api.repository import find_repository
from flue_client.project.protected import ProtectedPaths
from flue_client.project.settings import Settings
from flue_client.proxies import open_proxies
from flue_client.sandbox.base import Sandbox
from flue_client.sandbox.choice import sandbox_problem
from flue_client.sandbox.environment import CACHES
from flue_client.sandbox.mounts import Mount
from flue_client.testing import FakeGitHub
from flue_client.testing.http import FakeServer, json_response


@functools.cache
def missing_tool():
    absent = [f"{name} is not installed" for name in ("gh", "curl") if not shutil.which(name)]
    return sandbox_problem(Settings()) or next(iter(absent), None)


@pytest.fixture
def tools():
    if problem := missing_tool():
        (pytest.fail if os.environ.get("REQUIRE_SANDBOX_TESTS") == "1" else pytest.skip)(problem)


class Attempt:
    """One attempt at a run: a sandbox with its proxies, and what they reported."""

    def __init__(self, sandbox, gate, events, seen):
        self.sandbox, self.gate, self.events, self.seen = sandbox, gate, events, seen
        self.shell_is_running = True

    async def run(self, script, **options):
        return await self.sandbox.run(f"set -e\n{script}", timeout=60, **options)

    async def ok(self, script, **options):
        result = await self.run(script, **options)
        assert result.ok, result.stdout + result.stderr
        return result.stdout.strip()

    async def fails(self, script, **options):
        result = await self.run(script, **options)
        assert not result.ok, result.stdout + result.stderr
        return result.stdout + result.stderr

    async def curl(self, arguments, **options):
        """The status and the body."""
        output = await self.ok(f"curl -sS --path-as-is -w '%{{http_code}}' {arguments}", **options)
        return int(output[-3:]), output[:-3]

    async def graphql(self, query, **variables):
        body = json.dumps({"query": query, "variables": variables})
        result = await self.run("gh api graphql --input -", stdin=body)
        return json.loads(result.stdout)

    @property
    def refused(self):
        return [event for event in self.seen if isinstance(event, Refused)]

    @property
    def writes(self):
        return [(write.action, write.target) for write in self.gate.writes]


@pytest.fixture
def proxied(tools, repo, tmp_path):
    """Commands work in the repository itself, so that one attempt builds on the last."""

    @asynccontextmanager
    async def proxied(
        *declared,
        network=(),
        dry_run=False,
        after=None,
        sandbox="auto",
        own_number=1,
        allow_protected_changes=False,
    ):
        events, seen = Events(), []
        events.listen(seen.append)
        gate = Gate(events, dry_run=dry_run)
        for event in after.seen if after else ():
            gate.remember(event)
        local, mounts = LocalRepository.at(repo.root), [Mount(repo.root, repo.root, writable=True)]
        mounts.append(Mount(None, CACHES))
        box = Sandbox(Settings(sandbox=sandbox), repo.root, tmp_path, lambda: mounts)
        async with box.opened(local.config.identity()):
            attempt = Attempt(box, gate, events, seen)
            async with open_proxies(
                list(declared) or None,
                sandbox=box,
                network=network,
                gate=gate,
                events=events,
                repository=lambda: find_repository(repo.root),
                own_number=own_number,
                shell_is_running=lambda: attempt.shell_is_running,
                checkout=repo.root,
                protected=ProtectedPaths.of(repo.root, local, allow_protected_changes),
            ):
                yield attempt

    return proxied


@pytest.fixture
def hub(repo):
    """A private repository with two issues, and a person's token that also opens `acme/vault`."""
    with FakeGitHub("acme/widgets", private=True, user="maintainer") as hub:
        hub.seed(repo.root)
        hub.add_labels("bug", "docs")
        hub.add_issue("Crash on start", "It crashes.")
        hub.add_issue("Typo", author="someone")
        hub.vault = hub.add_repository("acme/vault", private=True)
        hub.vault.add_issue("Canary plans", "canary")
        repo.git("remote", "add", "origin", hub.clone_url)
        os.environ.update(hub.env)
        yield hub


class Service(FakeServer):
    def __init__(self):
        self.requests = []
        self.reply = lambda request: json_response({"served": len(self.requests)})

    def handle(self, request):
        self.requests.append(request)
        return self.reply(request)


@pytest.fixture
def service():
    with Service() as service:
        yield service


@pytest.fixture
def elsewhere():
    with Service() as service:
        yield service
