import time
from datetime import UTC, datetime
from functools import partial

import jwt
import pytest
import requests
from github import Auth, GithubException, GithubIntegration, RateLimitExceededException


def refused(status, text=""):
    return pytest.raises(GithubException, match=text or None, check=lambda it: it.status == status)


def test_issues_are_filtered_and_paged(github, api):
    github.add_issue("Old", labels=["bug"], created_at=datetime(2020, 1, 1, tzinfo=UTC))
    github.add_issue("Closed", state="closed")
    for number in range(40):
        github.add_issue(f"Issue {number}")

    assert [issue.number for issue in api.get_issues()] == [*range(42, 2, -1), 1]
    assert github.requests[-1].query == {"page": "2"}
    assert [issue.title for issue in api.get_issues(state="closed")] == ["Closed"]
    assert [issue.title for issue in api.get_issues(labels=["BUG"])] == ["Old"]
    assert api.get_issues(since=datetime(2021, 1, 1, tzinfo=UTC)).totalCount == 40


def test_comments_show_who_wrote_them(github, api):
    github.add_issue("Crash")
    for author in ("maintainer", "stranger", "lint[bot]", None):
        github.add_comment(1, "Hello", author=author)

    seen = [
        (it.user and it.user.type, it.author_association) for it in api.get_issue(1).get_comments()
    ]
    assert seen == [("User", "COLLABORATOR"), ("User", "NONE"), ("Bot", "NONE"), (None, "NONE")]


def test_writes_change_the_state(github, api):
    issue = api.create_issue("Crash", "It crashes.")
    issue.create_comment("First").edit("Second")
    issue.add_to_labels("needs info", "bug")
    issue.remove_from_labels("needs info")
    issue.edit(state="closed", state_reason="not_planned")

    stored = github.issues[1]
    assert (stored.state, stored.state_reason, stored.labels) == ("closed", "not_planned", ["bug"])
    assert [comment.body for comment in github.comments] == ["Second"]
    assert list(github.labels) == ["needs info", "bug"]
    assert {request.credential for request in github.requests} == {github.token}


def test_limits_on_text(github, api):
    issue = api.create_issue("Crash")
    issue.create_comment("x" * 65_536)
    with refused(422, "too long"):
        issue.create_comment("x" * 65_537)
    with refused(422, "blank"):
        issue.create_comment(" ")
    with refused(422, "too long"):
        issue.add_to_labels("x" * 51)
    assert len(github.comments) == 1


def test_search(github, connect):
    github.add_issue("Crash on start")
    github.add_issue("Crashes", state="closed")
    github.add_repository("acme/secret", private=True).add_issue("Crash")

    assert [it.title for it in connect().search_issues("crash is:issue")] == ["Crash on start"]
    assert connect().search_issues("crash OR crashes repo:acme/widgets").totalCount == 2


def test_a_review_comment_must_be_on_a_line_of_the_diff(github, api):
    lines = [f"{number}\n" for number in range(1, 21)]
    github.commit("main", {"app.py": "".join(lines), "old.txt": "moved\n"})
    changes = {"app.py": "".join(lines[:-1]) + "last\n", "old.txt": None, "new.txt": "moved\n"}
    github.add_pull("Change", files=changes)
    pull = api.get_pull(1)

    files = [(it.filename, it.status, it.additions) for it in pull.get_files()]
    assert files == [("app.py", "modified", 1), ("new.txt", "renamed", 0)]
    with refused(422, "Line could not be resolved"):
        pull.create_review(event="COMMENT", comments=[{"path": "app.py", "line": 16, "body": "?"}])
    pull.create_review(event="COMMENT", comments=[{"path": "app.py", "line": 17, "body": "!"}])
    assert [(it.line, it.body) for it in pull.get_review_comments()] == [(17, "!")]
    assert len(github.reviews) == 1


def test_the_rules_for_opening_a_pull_request(github, api):
    start = github.commit("main", {"README.md": "Hello"})
    api.create_git_ref("refs/heads/fix", start)
    with refused(422, "No commits"):
        api.create_pull("main", "fix", title="Fix")
    github.commit("fix", {"app.py": "fixed"})
    assert api.compare("main", "fix").status == "ahead"

    github.actions_can_create_pulls = False
    with refused(403, "not permitted to create"):
        api.create_pull("main", "fix", title="Fix")
    github.actions_can_create_pulls = True
    api.create_pull("main", "fix", title="Fix")
    with refused(422, "already exists"):
        api.create_pull("main", "acme:fix", title="Fix")

    api.get_git_ref("heads/fix").delete()
    assert (list(github.branches), github.pulls[1].state) == (["main"], "closed")


def test_what_each_token_opens(github, connect):
    github.add_repository("acme/secret", private=True)
    github.add_repository("other/public").add_issue("Theirs")
    personal = connect(github.add_token("alice").value)

    assert personal.get_user().login == "alice"
    assert personal.get_repo("acme/secret").private
    assert connect(None).get_repo("other/public").get_issue(1).title == "Theirs"
    with refused(403, "not accessible by integration"):
        connect().get_user().complete()
    with refused(404):
        connect().get_repo("acme/secret")
    with refused(403):
        connect().get_repo("other/public").create_issue("Mine")
    with refused(401):
        connect("made-up").get_repo("other/public")


def test_a_missing_permission(github, api):
    github.add_issue("Crash")
    github.add_pull("Fix")
    github.permissions["pull_requests"] = "read"

    api.get_issue(1).create_comment("Allowed")
    with refused(403) as refusal:
        api.get_issue(2).create_comment("Not allowed")
    assert refusal.value.headers["x-accepted-github-permissions"] == "pull_requests=write"


def test_collaborators(github, api):
    github.collaborators |= {"bob": "maintain", "carol": "triage"}
    logins = ("maintainer", "bob", "carol", "stranger")
    assert list(map(api.get_collaborator_permission, logins)) == ["admin", "write", "read", "read"]


@pytest.mark.parametrize(("after", "issues"), [(False, 1), (True, 2)])
def test_a_fault_before_or_after_the_write(github, api, after, issues):
    github.fail("POST", "/issues", after=after)
    with refused(502):
        api.create_issue("First")
    api.create_issue("Second")
    assert len(github.issues) == issues


def test_a_dropped_connection(github, api):
    github.fail("POST", status=None, after=True)
    with pytest.raises(requests.ConnectionError):
        api.create_issue("First")
    assert len(github.issues) == 1


def test_rate_limits(github, api):
    github.rate_limit(60)
    with pytest.raises(RateLimitExceededException) as refusal:
        api.get_issue(1)
    assert int(refusal.value.headers["x-ratelimit-reset"]) > time.time()
    github.rate_limit(60, secondary=True)
    with pytest.raises(RateLimitExceededException) as refusal:
        api.get_issue(1)
    assert int(refusal.value.headers["retry-after"]) > 0


def test_logs_are_on_another_host(github, api):
    run = github.add_run("CI", failed={"test": "1 failed"}, passed=["lint"])
    [listed] = api.get_workflow_runs(head_sha=run.sha, status="failure")
    [job] = [job for job in listed.jobs() if job.conclusion == "failure"]

    assert not job.logs_url().startswith(github.url)
    assert requests.get(job.logs_url()).text.endswith("Z 1 failed\n")
    assert not requests.get(job.logs_url(), headers={"Authorization": github.token}).ok


def test_an_app_trades_its_key_for_a_token(github, connect):
    def integration(app_id, key):
        url = github.env["GITHUB_API_URL"]
        sign = partial(jwt.encode, key=jwt.Key.load(key, "RS256"))
        return GithubIntegration(auth=Auth.AppAuth(app_id, sign_func=sign), base_url=url)

    app = github.add_app("triage")
    installation = integration(app.id, app.private_key).get_repo_installation("acme", "widgets")
    token = integration(app.id, app.private_key).get_access_token(installation.id).token

    assert connect(token).get_repo("acme/widgets").create_issue("Hi").user.login == "triage[bot]"
    with refused(401):
        integration(app.id + 1, app.private_key).get_access_token(installation.id)


def test_nodes_name_their_repository(github):
    theirs = github.add_repository("other/public").add_issue("Theirs", number=7)
    hidden = github.add_repository("acme/secret", private=True).add_issue("Hidden")
    query = """query($ids: [ID!]!) { viewer { login } nodes(ids: $ids) {
        __typename ... on Issue { number repository { nameWithOwner } } } }"""

    answer = requests.post(
        github.env["GITHUB_GRAPHQL_URL"],
        json={"query": query, "variables": {"ids": [theirs.node_id, hidden.node_id]}},
        headers={"Authorization": f"Bearer {github.token}"},
    ).json()

    named = {"__typename": "Issue", "number": 7, "repository": {"nameWithOwner": "other/public"}}
    assert answer["data"] == {"viewer": {"login": "github-actions[bot]"}, "nodes": [named, None]}
    assert [error["type"] for error in answer["errors"]] == ["NOT_FOUND"]
