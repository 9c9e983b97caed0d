"""The real `gh`, which takes the fake for an Enterprise server or for github.com."""

import contextlib
import json
import os
import shutil
import socket
import socketserver
import subprocess
import tempfile
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from flue_client.testing.github import FakeGitHub

pytestmark = pytest.mark.skipif(not shutil.which("gh"), reason="gh is not installed")


class AlsoAtDotComPaths(FakeGitHub):
    def handle(self, request):
        if not request.path.startswith("/api/"):
            prefix = "/api" if request.path == "/graphql" else "/api/v3"
            request = replace(request, path=prefix + request.path)
        return super().handle(request)


@pytest.fixture
def github():
    with AlsoAtDotComPaths() as github:
        github.add_labels("bug", "docs")
        github.add_issue("Crash on start", "It crashes.")
        yield github


def pump(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@pytest.fixture(params=["github.com", "github.example"])
def gh(request, github, repo):
    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", int(github.url.split(":")[2]))) as fake:
                threading.Thread(target=pump, args=(fake, self.request), daemon=True).start()
                pump(self.request, fake)

    def gh(*arguments, ok=True):
        done = subprocess.run(
            ["gh", *arguments], cwd=repo.root, env=env, capture_output=True, text=True
        )
        assert (done.returncode == 0) == ok, done.stderr
        return done.stdout if ok else done.stderr

    with (
        tempfile.TemporaryDirectory() as config,
        socketserver.ThreadingUnixStreamServer(f"{config}/socket", Relay) as relay,
    ):
        Path(config, "config.yml").write_text(f"version: 1\nhttp_unix_socket: {config}/socket\n")
        env = os.environ | {
            "GH_CONFIG_DIR": config,
            "GH_HOST": request.param,
            "GH_REPO": f"{request.param}/acme/widgets",
            "GH_TOKEN": github.token,
            "GH_ENTERPRISE_TOKEN": github.token,
            "GH_NO_UPDATE_NOTIFIER": "1",
            "DO_NOT_TRACK": "1",
        }
        repo.git("remote", "add", "origin", f"https://{request.param}/acme/widgets.git")
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        yield gh
        relay.shutdown()


def test_reading_issues(github, gh):
    github.add_issue("Typo", labels=["docs"], author=None)
    for number in range(105):
        github.add_comment(1, f"Comment {number}", author="helper[bot]")

    assert "It crashes." in gh("issue", "view", "1")
    assert len(json.loads(gh("issue", "view", "1", "--json", "comments"))["comments"]) == 105
    assert gh("issue", "list", "--json", "number", "-q", ".[].number").split() == ["2", "1"]
    assert "Typo" not in gh("issue", "list", "--search", "crash")
    assert "Crash" not in gh("issue", "list", "--label", "docs")
    assert "Could not resolve" in gh("issue", "view", "9", ok=False)


def test_changing_issues(github, gh):
    gh("issue", "comment", "1", "--body", "Seen")
    gh("issue", "edit", "1", "--add-label", "bug")
    gh("issue", "close", "1")
    gh("issue", "create", "--title", "Next", "--body", "More", "--label", "docs")

    assert [(it.author, it.body) for it in github.comments] == [("github-actions[bot]", "Seen")]
    assert [(it.state, it.labels) for it in github.issues.values()] == [
        ("closed", ["bug"]),
        ("open", ["docs"]),
    ]


def test_pull_requests(github, gh, repo):
    github.seed(repo.root)
    github.commit("fix", {"app.py": "fixed\n"})

    gh("pr", "create", "--head", "fix", "--title", "Fix it", "--body", "So", "--label", "bug")
    gh("pr", "comment", "2", "--body", "Ready")
    gh("pr", "review", "2", "--comment", "--body", "Fine")

    pull = github.pulls[2]
    assert (pull.head, pull.base, pull.labels) == ("fix", "main", ["bug"])
    assert [it.body for it in (*pull.comments, *pull.reviews)] == ["Ready", "Fine"]
    assert "Fix it" in gh("pr", "view", "2")
    assert "Fix it" in gh("pr", "list")
    assert "+fixed" in gh("pr", "diff", "2")
    assert gh("pr", "view", "fix", "--json", "files", "-q", ".files[].path") == "app.py\n"


def test_a_mutation_takes_the_permission_of_its_rest_equivalent(github, gh):
    github.permissions["issues"] = "read"
    assert "not accessible" in gh("issue", "comment", "1", "--body", "Seen", ok=False)
    assert github.comments == []
