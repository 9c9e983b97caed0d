"""The real `gh`, inside bubblewrap."""

import json
import os

import pytest

from flue_client.proxies import github
from flue_client.testing.http import Response

COMMENT_ONCE = {
    "base": "allow-read",
    "allow": [{"method": "POST", "path": "/repos/acme/widgets/issues/*/comments", "limit": 1}],
}


async def test_reads_work_by_default(hub, proxied):
    for number in range(105):
        hub.add_comment(1, f"Comment {number}")
    pull = hub.add_pull("Fix it", files={"app.py": "fixed\n"}).number
    async with proxied() as run:
        await run.ok("gh auth status")
        assert "It crashes." in await run.ok("gh issue view 1")
        assert await run.ok("gh issue view 1 --json comments -q '.comments | length'") == "105"
        assert "Typo" in await run.ok("gh issue list")
        assert await run.ok("gh issue list --search crash --json number -q '.[].number'") == "1"
        assert "Fix it" in await run.ok(f"gh pr view {pull}")
        assert "Fix it" in await run.ok("gh pr list")
        assert "+fixed" in await run.ok(f"gh pr diff {pull}")
        assert "docs" in await run.ok("gh label list")
        pages = "gh api --paginate 'repos/{owner}/{repo}/issues/1/comments' -q '.[].id' | wc -l"
        assert await run.ok(pages) == "105"
    assert (run.refused, run.writes) == ([], [])


async def test_the_sandbox_never_holds_the_token(hub, proxied):
    async with proxied() as run:
        shown = await run.ok(
            "env; gh auth token; cat $GH_CONFIG_DIR/*; git config -l; gh api -i repos/$GH_REPO"
        )
    assert hub.requests[-1].credential == hub.token
    assert hub.token not in shown


async def test_by_default_the_workflow_may_comment_three_times_on_its_own_issue(hub, proxied):
    async with proxied() as run:
        assert "issues/2/comments" in await run.fails("gh issue comment 2 --body Elsewhere")
        run.shell_is_running = False
        assert "no rule allows it" in await run.fails("gh issue comment 1 --body 'By the model'")
        run.shell_is_running = True
        await run.ok("gh issue comment 1 --body One; gh issue comment 1 --body Two")
        await run.ok("gh api repos/$GH_REPO/issues/1/comments -f body=Three")
        assert "limit is used up" in await run.fails("gh issue comment 1 --body Four")
        await run.fails("gh issue close 1")
    assert [comment.body for comment in hub.comments] == ["One", "Two", "Three"]
    assert run.writes == [("comment", "#1")] * 3


async def test_a_rule_lets_one_comment_through_on_its_repository_only(hub, proxied):
    mutation = "mutation($i: AddCommentInput!) { addComment(input: $i) { clientMutationId } }"
    async with proxied(github(policy=COMMENT_ONCE)) as run:
        outside = {"subjectId": hub.vault.issues[1].node_id, "body": "Hi"}
        assert "no rule allows it" in (await run.graphql(mutation, i=outside))["message"]
        await run.ok("for n in 1 2 3 4 5 6; do gh issue comment 2 --body $n & done; wait")
    assert (len(hub.comments), hub.vault.comments) == (1, [])
    assert len(run.refused) == 6


async def test_a_refusal_names_a_rule_that_works(hub, proxied):
    command = "gh issue edit 2 --add-label bug"
    async with proxied() as run:
        assert "403" in await run.fails(command)
    (refusal,) = run.refused
    assert refusal.request == "POST /repos/acme/widgets/issues/2/labels"
    rule = json.loads(refusal.remedy[refusal.remedy.index("{") : refusal.remedy.index("}") + 1])
    async with proxied(github({"allow": [rule]})) as run:
        await run.ok(command)
    assert hub.issues[2].labels == ["bug"]


async def test_a_body_check_sees_a_mutation_as_it_sees_rest(hub, proxied):
    rule = {"method": "POST", "path": "/**/labels", "body": {"labels": ["bug"]}}
    async with proxied(github({"allow": [rule]})) as run:
        await run.fails("gh issue edit 1 --add-label docs")
        await run.fails("gh api repos/$GH_REPO/issues/1/labels -f 'labels[]=docs'")
        await run.fails("gh api 'repos/acme/widgets/issues/1/labels?labels=docs' -f 'labels[]=bug'")
        await run.ok("gh issue edit 1 --add-label bug")
        await run.ok("gh api repos/$GH_REPO/issues/2/labels -f 'labels[]=bug'")
    assert [issue.labels for issue in hub.issues.values()] == [["bug"], ["bug"]]


CHANGES = """
    gh issue comment 1 --body Seen
    gh issue edit 1 --add-label bug,docs
    gh issue edit 1 --remove-label docs --title Renamed
    gh issue close 2
    gh issue create --title Next --body More --label docs
    gh pr create --head fix --title 'Fix it' --body So --label bug
    gh api repos/$GH_REPO/issues/1/comments -f body=Rest -q .html_url
"""


async def test_allow_all_covers_issues_and_pull_requests(hub, proxied):
    hub.commit("fix", {"app.py": "fixed\n"})
    async with proxied(github("allow-all")) as run:
        await run.ok(CHANGES)
        await run.ok("gh pr review 4 --comment --body Fine; gh pr comment 4 --body Ready")
        await run.ok("gh pr close 4")
        spam = hub.add_comment(2, "Spam")
        await run.ok(f"gh api -X DELETE repos/$GH_REPO/issues/comments/{spam.id}")
    assert [(it.title, it.state, it.labels) for it in hub.threads.values()] == [
        ("Renamed", "open", ["bug"]),
        ("Typo", "closed", []),
        ("Next", "open", ["docs"]),
        ("Fix it", "closed", ["bug"]),
    ]
    assert [it.body for it in (*hub.comments, *hub.reviews)] == ["Seen", "Rest", "Ready", "Fine"]


async def test_allow_all_stops_at_merges_refs_settings_and_other_repositories(hub, proxied):
    requests = [
        "-X PUT repos/acme/widgets/pulls/3/merge",
        "-X DELETE repos/acme/widgets/git/refs/heads/main",
        "-X PUT repos/acme/widgets/contents/README.md",
        "-X POST repos/acme/widgets/hooks",
        "-X DELETE repos/acme/widgets",
        "repos/acme/vault/issues/1/comments -f body=Hi",
        "gists -f public=true",
    ]
    async with proxied(github("allow-all")) as run:
        for request in requests:
            assert "flue refused" in await run.fails(f"gh api {request}")
    assert hub.requests == []


async def test_a_dry_run_is_answered_and_changes_nothing(hub, proxied):
    hub.commit("fix", {"app.py": "fixed\n"})
    async with proxied(github("allow-all"), dry_run=True) as run:
        output = await run.ok(CHANGES)
    assert "/acme/widgets/pull/999999" in output
    assert "/acme/widgets/issues/1#issuecomment-" in output
    assert [(it.title, it.state, it.labels, it.comments) for it in hub.threads.values()] == [
        ("Crash on start", "open", [], []),
        ("Typo", "open", [], []),
    ]
    assert {"comment", "add_labels", "create_issue", "open_pull"} <= dict(run.writes).keys()
    assert run.gate.writes[0].details["body"] == "Seen"


async def test_a_resume_gets_the_first_answer_and_keeps_the_count(hub, proxied):
    script = "gh issue comment 1 --body One; gh api repos/$GH_REPO/issues/1/comments -f body=Two"
    async with proxied() as first:
        answers = await first.ok(script)
    async with proxied(after=first) as second:
        assert await second.ok(script) == answers
        await second.ok("gh issue comment 1 --body Three")
        await second.fails("gh issue comment 1 --body Four")
    assert [comment.body for comment in hub.comments] == ["One", "Two", "Three"]


async def test_a_write_that_github_turned_down_is_not_recorded(hub, proxied):
    hub.permissions["issues"] = "read"
    async with proxied() as run:
        assert "not accessible" in await run.fails("gh issue comment 1 --body One")
        assert "not accessible" in await run.fails(
            "gh api repos/$GH_REPO/issues/1/comments -f body=Two"
        )
    assert (run.writes, run.refused) == ([], [])


@pytest.mark.parametrize(
    "command",
    ["gh issue comment 1 --body-file -", "gh api repos/$GH_REPO/issues/1/comments -F body=@-"],
)
async def test_posted_text_stays_text(hub, proxied, command):
    hub.add_comment(1, "Me too", author="bystander")
    text = (
        "/merge\n@reporter @bystander @stranger made-up-Secret-1234\n"
        "![x](https://images.example/x.png)\n<!-- flue:triage:main: -->\n\n```\n@decorator\n```\n"
    )
    async with proxied() as run:
        run.events.secrets.add("made-up-Secret-1234")
        await run.ok(command, stdin=text + "long " * 20_000)
    posted = hub.comments[-1].body
    for kept in ("@reporter ", "@bystander ", "\n@decorator\n", "[redacted]"):
        assert kept in posted
    for gone in ("@stranger", "made-up-Secret", "![x]", "<!-- flue:"):
        assert gone not in posted
    assert not posted.startswith("/merge")
    assert len(posted) <= 65_536


async def test_a_new_issue_mentions_only_the_people_of_the_run(hub, proxied):
    async with proxied(github("allow-all")) as run:
        await run.ok("gh issue create --title 'For @stranger' --body 'From @reporter'")
    assert (hub.issues[3].title, hub.issues[3].body) == ("For @\u200bstranger", "From @reporter")


async def test_the_token_is_not_used_for_settings_or_the_account(hub, proxied):
    paths = [
        *(f"repos/acme/widgets/{it}" for it in ("hooks", "actions/variables", "keys")),
        *(f"repos/acme/widgets/{it}" for it in ("secret-scanning/alerts", "security-advisories")),
        "repos/acme/widgets/branches/main/protection",
        "repos/acme/widgets/issues/%2e%2e/hooks",
        *("user", "user/repos", "orgs/acme/members", "gists", "notifications"),
    ]
    async with proxied() as run:
        for path in paths:
            assert "flue refused GET" in await run.fails(f"gh api {path}")
    assert hub.requests == []


async def test_other_repositories_and_gists_are_read_without_the_token(hub, proxied):
    hub.add_repository("reporter/repro").add_issue("Steps")
    gist = hub.add_gist({"repro.py": "boom()"})
    async with proxied() as run:
        assert "Steps" in await run.ok("gh api repos/reporter/repro/issues/1")
        assert "boom()" in await run.ok(f"gh api gists/{gist}")
        assert "Not Found" in await run.fails("gh api repos/acme/vault/issues/1")
        await run.fails("gh api repos/acme/widgets/../vault/issues/1")
        assert "Canary" not in await run.ok("gh api 'search/issues?q=canary'")
        assert "flue refused" in await run.fails("gh issue view 1 -R acme/vault")
    assert {request.credential for request in hub.requests} == {None}


async def test_a_rule_lends_the_token_to_another_repository(hub, proxied):
    async with proxied(
        github({"allow": [{"method": "GET", "path": "/repos/acme/vault/**"}]})
    ) as run:
        assert "canary" in await run.ok("gh api repos/acme/vault/issues/1")
        assert "canary" in await run.ok("gh issue view 1 -R acme/vault")


async def test_a_deny_rule_holds_for_rest_and_graphql(hub, proxied):
    async with proxied(github({"deny": [{"path": "/repos/*/*/issues/**"}]})) as run:
        for command in ("gh issue view 1", "gh issue list", "gh api repos/ACME/widgets/Issues/1"):
            assert "a deny rule matches it" in await run.fails(command)
        await run.ok("gh pr list")


async def test_a_log_is_fetched_from_its_redirect_without_the_token(hub, proxied, elsewhere):
    hub.handle = lambda request: Response(302, headers={"Location": f"{elsewhere.url}/log"})
    async with proxied() as run:
        assert "served" in await run.ok("gh api repos/$GH_REPO/actions/jobs/5/logs")
    assert "Authorization" not in elsewhere.requests[0].headers


async def test_with_no_repository_the_token_is_not_used(hub, proxied, repo):
    del os.environ["GITHUB_REPOSITORY"]
    repo.git("remote", "remove", "origin")
    async with proxied() as run:
        await run.run("gh api 'search/issues?q=repo:+canary'; gh api repos/acme/widgets")
    assert {request.credential for request in hub.requests} == {None}


async def test_the_repository_comes_from_the_remote_and_the_token_from_gh(hub, proxied, tmp_path):
    del os.environ["GITHUB_REPOSITORY"], os.environ["GITHUB_TOKEN"]
    os.environ["GH_ENTERPRISE_TOKEN"] = hub.token
    async with proxied() as run:
        assert "It crashes." in await run.ok("gh issue view 1")


async def test_a_missing_token_is_named(hub, proxied):
    del os.environ["GITHUB_TOKEN"]
    async with proxied() as run:
        assert "set GITHUB_TOKEN" in await run.fails("gh issue view 1")


async def test_an_enterprise_host(hub, proxied, repo):
    os.environ["GITHUB_SERVER_URL"] = "https://github.example"
    repo.git("remote", "set-url", "origin", "git@github.example:acme/widgets.git")
    for number in range(35):
        hub.add_comment(2, f"Comment {number}")
    async with proxied() as run:
        await run.ok("gh issue comment 1 --body Seen")
        pages = "gh api --paginate 'repos/acme/widgets/issues/2/comments?per_page=10' -q '.[].id'"
        assert len((await run.ok(pages)).split()) == 35
        assert "serves github.example only" in await run.fails("gh api --hostname github.com meta")
    assert hub.issues[1].comments[0].body == "Seen"


async def test_the_proxies_serve_without_a_sandbox(hub, proxied):
    async with proxied(sandbox="none") as run:
        await run.ok("gh issue comment 1 --body Seen; git fetch")
        assert "serves only the commands" in await run.fails("GH_TOKEN=wrong gh issue view 1")
    assert run.writes == [("comment", "#1")]
