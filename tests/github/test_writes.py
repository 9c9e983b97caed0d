import asyncio
import os

import pytest
from github import GithubException
from github.Requester import Requester

from flue_client import ConfigError, GitHubError
from flue_client.events import WriteFinished
from flue_client.github_api.text import readable


def bodies(posts):
    return [readable(post.body) for post in posts]


async def test_a_comment_is_found_again_by_workflow_and_key(hub, run):
    hub.add_issue("Crash")
    for name, key, text in [
        ("work", "main", "One"),
        ("work", "main", "Two"),
        ("work", "--> odd\nkey", "Other key"),
        ("work", "--> odd\nkey", "Other key again"),
        ("review", "main", "Other workflow"),
    ]:
        async with run(name) as flue:
            await flue.github.comment(1, text, key=key)
    assert bodies(hub.comments) == ["Two", "Other key again", "Other workflow"]


async def test_a_copied_marker_does_not_make_a_strangers_comment_ours(hub, run):
    hub.add_issue("Crash")
    async with run() as flue:
        await flue.github.comment(1, "One")
        hub.add_comment(1, hub.comments[0].body, author="stranger")
        posted = await flue.github.comment(1, "Two")
        issue = await flue.github.issue(1)
    assert (posted.created, posted.id) == (False, hub.comments[0].id)
    assert [(it.body, it.mine) for it in issue.comments] == [("Two", True), ("One", False)]


async def test_without_a_key_each_run_posts_anew(hub, run):
    hub.add_issue("Crash")
    for _ in range(2):
        async with run() as flue:
            await flue.github.comment(1, "Ping", key=None)
    assert bodies(hub.comments) == ["Ping", "Ping"]


async def test_writes_at_the_same_time_make_one(hub, run):
    hub.add_issue("Crash")
    async with run() as flue:
        await asyncio.gather(*(flue.github.comment(1, f"Try {n}") for n in range(4)))
        await asyncio.gather(*(flue.github.create_issue("Log", f"{n}", key="k") for n in range(4)))
    assert (len(hub.comments), len(hub.issues)) == (1, 2)


@pytest.mark.parametrize("fault", [{"after": True}, {"after": True, "status": None}, {}])
async def test_a_fault_around_a_write_yields_one_write(hub, run, project, fault):
    hub.seed(project.root)
    hub.add_pull("Add a", files={"a.py": "1\n"})
    for path in ("/issues/1/comments", "/issues", "/reviews", "/pulls", "/git-receive-pack"):
        hub.fail("POST", path, **fault)
    async with run() as flue:
        await flue.write("fix.py", "2\n")
        done = await asyncio.gather(
            flue.github.comment(1, "Hello", key=None),
            flue.github.create_issue("Report", "Text"),
            flue.github.review(1, "Fine", [{"path": "a.py", "line": 1, "body": "Why?"}]),
            flue.github.open_pull("fix", "Fix it", "Text"),
        )
    assert all(item.created for item in done)
    assert [len(it) for it in (hub.comments, hub.issues, hub.reviews, hub.pulls)] == [1, 1, 1, 2]
    assert len(hub.git.log("main..fix")) == 1


async def test_an_issue_is_updated_and_stays_closed_unless_asked(hub, run):
    hub.add_labels("report")
    async with run() as flue:
        first = await flue.github.create_issue("Week 1", "One", key="weekly", labels="Report")
        await flue.github.close(first.number, reason="not_planned")
    issue = hub.issues[first.number]
    async with run() as flue:
        again = await flue.github.create_issue("Week 2", "Two", key="weekly")
        assert (issue.state, issue.state_reason) == ("closed", "not_planned")
        await flue.github.create_issue("Week 2", "Two", key="weekly", reopen=True)
    assert (again.number, again.created, len(hub.issues)) == (first.number, False, 1)
    assert (issue.title, issue.state, issue.labels) == ("Week 2", "open", ["report"])


async def test_labels_must_exist(hub, run):
    hub.add_issue("Crash", labels=["area/ui", "old"])
    hub.add_labels("Bug")
    async with run() as flue:
        with pytest.raises(GitHubError, match=r"no label 'Bugs'.*did you mean 'Bug'"):
            await flue.github.add_labels(1, "bug", "Bugs")
        assert hub.issues[1].labels == ["area/ui", "old"]
        for _ in range(2):
            await flue.github.add_labels(1, "bug")
            await flue.github.remove_label(1, "area/ui")
    assert (hub.issues[1].labels, len(hub.labels)) == (["old", "Bug"], 3)


async def test_a_review_repeats_nothing_and_moves_what_is_outside_the_diff(hub, run):
    pull = hub.add_pull("Add a", files={"a.py": "1\n2\n"})
    remarks = [
        {"path": "a.py", "line": 2, "body": "Inside"},
        {"path": "a.py", "line": 90, "body": "Beyond"},
        {"path": "b.py", "line": 1, "body": "Elsewhere"},
    ]
    for summary in ("Draft", "Summary"):
        async with run() as flue:
            await flue.github.review(1, summary, remarks)
    assert bodies(hub.reviews) == ["Summary\n\n`a.py:90`\n\nBeyond\n\n`b.py:1`\n\nElsewhere"]

    hub.commit(pull.head, {"a.py": "0\n1\n2\n"})
    remarks[0]["line"] = 3
    async with run() as flue:
        await flue.github.review(1, "Again", [*remarks, {"path": "a.py", "line": 1, "body": "New"}])
    assert bodies(hub.reviews)[1:] == ["Again"]
    assert bodies(pull.review_comments) == ["Inside", "New"]


async def test_every_posted_text_is_made_safe(hub, run, project):
    os.environ["DEPLOY_TOKEN"] = secret = "made-up-0123456789"
    text = f"@contributor @outsider {secret} ![x](https://example.com/x.png)"
    hub.seed(project.root)
    hub.add_pull("Add a", files={"a.py": "1\n"})
    async with run() as flue:
        await flue.write("fix.py", "2\n")
        await flue.github.comment(1, text)
        await flue.github.review(1, text, [{"path": "a.py", "line": 1, "body": text}])
        await flue.github.create_issue(text, text)
        await flue.github.open_pull("fix", text, text)
    new = [hub.threads[2], hub.threads[3]]
    posts = [*hub.comments, *hub.reviews, *hub.pulls[1].review_comments, *new]
    texts = [it.body for it in posts] + [it.title for it in new] + [hub.git.log("fix")[0].message]
    for posted in texts:
        assert "outsider [redacted]" in posted
        assert "@outsider" not in posted
        assert "![" not in posted
    assert hub.comments[0].body.startswith("@contributor ")


async def test_raw_pygithub_writes_once_and_is_recorded(hub, run, project):
    hub.add_issue("Crash")
    async with run() as flue:
        issue = flue.github.repo.get_issue(1)
        assert issue.create_comment("Raw").body == "Raw"
        hub.fail("POST", "/comments", after=True)
        with pytest.raises(GithubException):
            issue.create_comment("Once")
    assert bodies(hub.comments) == ["Raw", "Once"]
    assert [write.details for write in project.seen(WriteFinished)] == [{"body": "Raw"}]


async def test_a_dry_run_changes_nothing_and_goes_on(hub, project):
    project.workflow("""
        async def run(flue):
            github = flue.github
            await flue.write("README.md", "Changed")
            await github.push("fix", message="First")
            await flue.write("new.py", "1")
            pull = await github.open_pull("fix", "Fix", "Text", labels=["bug"])
            issue = await github.create_issue("Report", "Text", key="k")
            for number in (1, pull.number, issue.number):
                await github.comment(number, "Hello")
                await github.add_labels(number, "bug")
                await github.remove_label(number, "bug")
                await github.close(number)
            await github.review(pull.number, "Fine")
            await github.delete_branch("old", force=True)

            raw = github.repo.get_issue(1)
            raw.create_comment("Raw").edit("Edited")
            raw.edit(title="Raw")
            github.repo.create_issue("Raw").add_to_labels("new")
            github.repo.create_label("raw", "ffffff")
            github.repo.get_git_ref("heads/old").delete()
            requester = github.repo.requester
            requester.withLazy(True).requestJson("PATCH", raw.url, input={"title": "Lazy"})
            add = "mutation { addComment(input: {subjectId: %r, body: 'x'}) { clientMutationId } }"
            requester.graphql_query((add % raw.node_id).replace("'", '"'), {})
            return (await github.pull(pull.number)).title, (await github.issue(issue.number)).title
    """)
    project.commit()
    hub.seed(project.root)
    hub.commit("old", {"old.txt": "Old"})
    hub.add_issue("Crash", labels=["bug"])
    refs = hub.git.refs()

    assert await project.run(dry_run=True) == ("Fix", "Report")

    writes = [it for it in hub.requests if it.method != "GET" and "upload-pack" not in it.path]
    assert [it.json()["query"] for it in writes] == ["query { viewer { login } }"]
    assert hub.git.refs() == refs
    assert project.git("status", "--porcelain") == ""


async def test_no_copy_of_pygithubs_requester_writes_in_a_dry_run(hub, run):
    hub.add_issue("Crash")
    async with run(dry_run=True) as flue:
        requester, url = flue.github.repo.requester, "/repos/acme/widgets/issues/1"
        copies = {
            "withAuth": requester.withAuth(requester.auth),
            "withLazy": requester.withLazy(True),
            "withApiVersion": requester.withApiVersion("2022-11-28"),
        }
        assert copies.keys() == {name for name in dir(Requester) if name.startswith("with")}
        for copy in copies.values():
            assert copy.requestJsonAndCheck("PATCH", url, input={"title": "New"})[1]["number"] == 1
            assert copy.requestJsonAndCheck("GET", url)[1]["title"] == "Crash"
        assert b"Crash" in b"".join(requester.getStream(url)[2])
        # As a later PyGithub might make one, by a method that flue does not know.
        with pytest.raises(ConfigError, match="cannot tell whether"):
            Requester(**requester.kwargs).requestJson("PATCH", url, input={"title": "New"})
    assert {request.method for request in hub.requests} == {"GET"}
