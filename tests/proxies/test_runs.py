"""Whole runs, with default settings."""

import json
import os

import pytest

from flue_client import ConfigError
from flue_client.events import Refused
from flue_client.testing import Turn, bash

TRIAGE = """
    async def run(flue, issue_number: int):
        issue = await flue.shell(f"gh issue view {issue_number} --json title,body", check=True)
        comment = await flue.prompt("Answer the reporter.", args={"issue": issue.stdout})
        await flue.shell(
            f"gh issue comment {issue_number} --body-file -", stdin=comment, check=True
        )
"""


@pytest.fixture
def project(tools, project):
    os.environ.pop("FLUE_SANDBOX", None)
    return project


async def test_the_workflow_comments_with_gh_and_the_model_cannot(hub, model, project):
    model.script(bash("gh issue comment 1 --body 'By the model'"), "Thanks, we see it too.")
    project.workflow(TRIAGE)
    await project.run(args={"issue_number": 1})
    assert "It crashes." in model.requests[0].task
    assert "no rule allows it" in model.requests[1].last
    assert [comment.body for comment in hub.comments] == ["Thanks, we see it too."]
    assert [it.request for it in project.seen(Refused)] == [
        "POST /repos/acme/widgets/issues/1/comments"
    ]


def test_a_dry_run_shows_the_comment_and_the_refusal(hub, model, project):
    model.script(bash("gh issue close 1"), "Thanks, we see it too.")
    project.workflow(TRIAGE)
    done = project.flue("run", "work", "--issue-number", 1, "--dry-run", "--json")
    assert done.returncode == 0, done.stderr
    assert "Thanks, we see it too." in json.dumps(json.loads(done.stdout)["writes"])
    assert "PATCH /repos/acme/widgets/issues/1" in done.stderr
    assert (hub.comments, hub.issues[1].state) == ([], "open")


async def test_a_program_in_the_sandbox_spends_the_budget_of_the_run(model, project):
    model.script(Turn("Hi", usage={"input_tokens": 100_000, "output_tokens": 10_000}))
    project.workflow("""
        from flue_client.proxies import anthropic

        proxies = {"model": anthropic()}
        ASK = '{"model": "claude-sonnet-5-6", "max_tokens": 9, "messages": [%s]}'

        async def run(flue):
            await flue.shell(
                'curl -f $ANTHROPIC_BASE_URL/v1/messages -H "x-api-key: $ANTHROPIC_API_KEY" '
                '-H "anthropic-version: 2026-10-21" -d @-',
                stdin=ASK % '{"role": "user", "content": "Hello"}',
                check=True,
            )
            return flue.usage.cost
    """)
    assert await project.run() == pytest.approx(0.3)


async def test_a_bad_policy_stops_the_run_before_it_starts(project):
    project.workflow("""
        from flue_client.proxies import github

        proxies = [github("read-only")]

        async def run(flue): ...
    """)
    with pytest.raises(ConfigError, match="no policy level 'read-only'"):
        await project.run()


def test_a_run_without_requests_loads_no_server_or_policy(hub, project):
    project.workflow("""
        import sys

        async def run(flue):
            await flue.shell("true")
            return sorted({"aiohttp", "graphql", "flue_client.proxies.policy"} & set(sys.modules))
    """)
    assert json.loads(project.flue("run", "work").stdout) == []


def test_a_resumed_command_does_not_comment_again(hub, project):
    project.workflow("""
        async def run(flue, issue_number: int):
            await flue.shell("gh issue comment 1 --body Once && gh issue view 3", check=True)
    """)
    assert project.flue("run", "work", "--issue-number", 1).returncode == 1
    hub.add_issue("Third")
    done = project.flue("run", "work", "--issue-number", 1, "--resume")
    assert done.returncode == 0, done.stderr
    assert [comment.body for comment in hub.comments] == ["Once"]


@pytest.mark.parametrize("workspace", ["commit", "checkout"])
async def test_a_skill_behind_a_link_does_not_pass_the_git_proxy(hub, project, workspace):
    project.write("skills/fix.md", "Fix it.")
    (project / ".agents").mkdir()
    (project / ".agents/skills").symlink_to("../skills")
    project.workflow("""
        from flue_client.proxies import github

        proxies = [github({"allow": [{"push": "fix/*"}]})]

        async def run(flue):
            for number, path in enumerate(["README.md", "skills/fix.md"]):
                change = f"echo more >> {path}; git commit -qam More"
                await flue.shell(f"{change}; git push origin HEAD:refs/heads/fix/{number}")
    """)
    project.commit()
    hub.seed(project.root)
    await project.run(workspace=workspace)
    assert set(hub.branches) == {"main", "fix/0"}
    assert "allow_protected_changes" in project.seen(Refused)[0].remedy
