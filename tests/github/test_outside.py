"""Against what others wrote, so that a belief shared by the client and our fake shows up."""

import json
import os
import socket
import subprocess
import time
from base64 import b64encode
from pathlib import Path

import pytest
import requests

from flue_client.github.event import load_event, parse_event

PAYLOADS = {
    *("issues", "issue_comment", "pull_request", "pull_request_review"),
    *("pull_request_review_comment", "pull_request_review_thread"),
    *("check_run", "check_suite", "workflow_run"),
}


def installed(variable):
    if not (path := os.environ.get(variable)):
        stop = pytest.fail if os.environ.get("REQUIRE_CI_TOOLS") == "1" else pytest.skip
        stop(f"{variable} is not set; see .ci/github-fixtures")
    return Path(path)


def test_every_example_payload_parses(tmp_path):
    seen = set()
    for index in installed("TEST_WEBHOOK_EXAMPLES").glob("*/index.json"):
        for webhook in json.loads(index.read_bytes()):
            name = webhook["name"]
            for payload in webhook["examples"]:
                event = parse_event(name, payload)
                if name not in PAYLOADS:
                    continue
                seen.add(name)
                if name in ("check_run", "check_suite", "workflow_run"):
                    assert event.check.sha == payload[name]["head_sha"]
                else:
                    thread = payload.get("issue") or payload["pull_request"]
                    assert (event.issue_number, event.title) == (thread["number"], thread["title"])
                (tmp_path / "event.json").write_text(json.dumps(payload))
                assert load_event(tmp_path / "event.json") == event
    assert seen == PAYLOADS


@pytest.fixture
def emulator(tmp_path):
    """Gives a function that makes a request below the repository."""
    program = installed("TEST_GITHUB_EMULATOR")
    seed = {
        "tokens": {"made-up-token": {"login": "acme", "scopes": ["repo", "user"]}},
        "github": {
            "users": [{"login": "acme"}],
            "repos": [{"owner": "acme", "name": "widgets", "auto_init": True}],
        },
    }
    (tmp_path / "seed.json").write_text(json.dumps(seed))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    url = f"http://127.0.0.1:{port}"
    os.environ.update(
        GITHUB_API_URL=url,
        GITHUB_SERVER_URL=url,
        GITHUB_REPOSITORY="acme/widgets",
        GITHUB_TOKEN="made-up-token",
    )

    def request(method, path, **body):
        headers = {"Authorization": "Bearer made-up-token"}
        address = f"{url}/repos/acme/widgets/{path}"
        response = requests.request(method, address, json=body or None, headers=headers, timeout=30)
        response.raise_for_status()
        return response.json()

    command = [
        program,
        "start",
        "-s",
        "github",
        "-p",
        port,
        "--base-url",
        url,
        "--seed",
        "seed.json",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if process.poll() is not None or not probe.connect_ex(("127.0.0.1", int(port))):
                        break
                time.sleep(0.05)
            yield request
        finally:
            process.kill()


async def test_the_rest_calls_against_the_emulator(project, emulator):
    emulator("POST", "labels", name="needs info", color="ffffff")
    emulator("POST", "issues", title="Crash on save")
    for number in range(105):
        emulator("POST", "issues/1/comments", body=f"Me too {number}")
    main = emulator("GET", "branches/main")["commit"]["sha"]
    emulator("POST", "git/refs", ref="refs/heads/fix", sha=main)
    content = b64encode(b"print(1)\n").decode()
    emulator("PUT", "contents/a.py", branch="fix", message="Add a", content=content)
    emulator("POST", "pulls", title="Add a", head="fix", base="main")
    project.workflow("""
        async def run(flue, text: str):
            github = flue.github
            await github.comment(1, text)
            await github.add_labels(1, "Needs Info")
            report = await github.create_issue("Report", text, key="k", labels="needs info")
            await github.remove_label(report.number, "needs info")
            await github.close(report.number)
            # Unlike GitHub, the emulator lets nobody edit a submitted review.
            await github.review(2, "Fine", [{"path": "a.py", "line": 1, "body": "Why?"}])
            return {
                "issue": await github.issue(1),
                "pull": await github.pull(2),
                "closed": await github.issues(state="closed"),
                "found": await github.issues(search="crash"),
                "pulls": await github.pulls(head="fix"),
                "labels": await github.labels(),
                "failed": await github.failed_logs(pr=2),
                "raw": github.repo.get_issue(1).title,
            }
    """)

    await project.run(args={"text": "One"})
    seen = await project.run(args={"text": "Two"})

    issue, pull = seen["issue"], seen["pull"]
    assert (len(issue.comments), issue.labels) == (106, ["needs info"])
    assert [comment.body for comment in issue.comments if comment.mine] == ["Two"]
    assert [(it.body, it.labels, it.key) for it in seen["closed"]] == [("Two", [], "k")]
    assert [(it.body.split()[0], it.mine) for it in pull.reviews] == [("Fine", True)]
    assert (pull.head, pull.from_fork, seen["failed"]) == ("fix", False, [])
    assert [it.number for it in (*seen["found"], *seen["pulls"])] == [1, 2]
    assert "needs info" in [label.name for label in seen["labels"]]
    assert seen["raw"] == "Crash on save"
