import json
import os

import pytest

from flue_client import ConfigError, on
from flue_client.events import RunFinished
from flue_client.github_api.text import marker


@pytest.fixture
def deliver(project, tmp_path):
    """Gives the event that the workflow got, or the reason for skipping it."""

    async def deliver(triggers, webhook):
        project.workflow(f"""
            from flue_client import on
            triggers = [{triggers}]
            async def run(flue):
                return flue.event
        """)
        webhook.save(file := tmp_path / "event.json")
        return await project.run(event=file) or project.seen(RunFinished)[0].error

    return deliver


@pytest.fixture
def say(hub):
    hub.add_issue("Crash")
    return lambda body, author: hub.events.comment(hub.add_comment(1, body, author=author))


def test_the_command_fills_the_number_and_skips_with_a_reason(hub, project, tmp_path):
    project.workflow("""
        from flue_client import on
        triggers = [on.issue("opened")]
        async def run(flue, issue_number: int):
            await flue.github.comment(issue_number, f"Seen: {flue.event.title}")
    """)
    issue, file = hub.add_issue("Crash", number=7), tmp_path / "event.json"
    hub.events.issue(issue, "closed").save(file)
    skipped = project.flue("run", "work", "--event", file, "--json")
    assert (skipped.returncode, json.loads(skipped.stdout)["status"]) == (0, "skipped")
    assert "issues (closed) matches no trigger" in skipped.stderr
    assert hub.requests == []

    hub.events.issue(issue).save(file)
    assert project.flue("run", "work", "--event", file).returncode == 0
    assert hub.comments[0].body.startswith("Seen: Crash\n")


async def test_a_command_needs_write_access_and_carries_its_text(hub, deliver, say):
    hub.collaborators |= {"helper": "triage", "dev": "maintain"}
    event = await deliver("on.comment('/fix')", say(" /Fix the\r\ncrash <!-- x -->", "dev"))
    assert (event.command, event.text, event.sender) == ("/fix", "the\ncrash", "dev")
    for login in ("stranger", "helper"):
        assert "has no write access" in await deliver("on.comment('/fix')", say("/fix", login))
    assert (await deliver("on.comment('/fix', who='anyone')", say("/fix", "stranger"))).command
    assert (await deliver("on.comment('/fix', who='@Helper')", say("/fix", "helper"))).command
    for body in ("/fixed", "Please /fix", "> /fix"):
        assert "matches no trigger" in await deliver("on.comment('/fix')", say(body, "dev"))


async def test_bots_are_skipped_unless_asked_for(deliver, say):
    assert "from a bot" in await deliver("on.comment()", say("Hi", "other[bot]"))
    assert (await deliver("on.comment(who='bots')", say("Hi", "other[bot]"))).from_bot
    own = say("Hi", "github-actions[bot]")
    assert "whom work writes as" in await deliver("on.comment(who='bots')", own)


async def test_a_typed_marker_does_not_pass_for_a_bot(deliver, say):
    forged = say(f"/fix\n\n{marker('other', 'main', '')}", "stranger")
    assert "no write access" in await deliver("on.comment('/fix', who=['writers', 'bots'])", forged)


async def test_own_writes_are_known_with_a_persons_token(hub, project, run, deliver):
    os.environ["GITHUB_TOKEN"] = hub.add_token("maintainer").value
    hub.seed(project.root)
    async with run() as flue:
        await flue.write("fix.py", "1")
        await flue.github.open_pull("fix", "Fix", "")
        await flue.github.comment(1, "Done")
    async with run("other") as flue:
        await flue.github.comment(1, "Done too")
    pull, triggers = hub.pulls[1], "on.comment(), on.pull_request(), on.check_failure()"
    for action in ("opened", "synchronize"):
        assert "by work itself" in await deliver(triggers, hub.events.pull_request(pull, action))
    assert "by work itself" in await deliver(triggers, hub.events.comment(hub.comments[0]))
    assert "from a bot" in await deliver(triggers, hub.events.comment(hub.comments[1]))

    hub.commit("fix", {"a": "1"})
    assert (await deliver(triggers, hub.events.pull_request(pull, "synchronize"))).pr_number == 1
    failed = hub.add_run(failed={"test": "Oops"}, pull=pull, actor="github-actions[bot]")
    assert (await deliver(triggers, hub.events.workflow_run(failed))).check.run_id == failed.id


async def test_a_failed_check_by_name_and_branch(hub, project, deliver):
    hub.seed(project.root)
    trigger = "on.check_failure('CI', ['main', 'release/**', '!release/old'])"

    async def admitted(name="CI", **fields):
        webhook = hub.events.workflow_run(hub.add_run(name, failed={"test": "Oops"}, **fields))
        return not isinstance(await deliver(trigger, webhook), str)

    assert await admitted(branch="release/1/2")
    assert not await admitted(branch="release/old")
    assert not await admitted("Docs")
    assert not await admitted(pull=hub.add_pull("Fork", head="main", fork=True, files={"a": "1"}))


async def test_a_manual_run_fills_the_arguments(hub, project, tmp_path):
    project.workflow("""
        from flue_client import on
        triggers = [on.issue()]
        async def run(flue, issue_number: int, deep: bool, tags: list[str], note: str = "none"):
            return issue_number, deep, tags, note
    """)
    inputs = {"issue_number": "7", "deep": "false", "tags": '["a", "b"]', "note": ""}
    os.environ.update(hub.events.manual(inputs).save(tmp_path / "event.json"))
    assert await project.run() == (7, False, ["a", "b"], "none")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read"),
        ("{", "not valid JSON"),
        ("[]", "must hold a JSON object"),
        ("{}", "set GITHUB_EVENT_NAME"),
        ('{"issue": {}}', "lacks the field 'number'"),
        ('{"issue": 7}', "does not have the shape"),
    ],
)
async def test_a_bad_event_file(project, tmp_path, content, message):
    project.workflow("async def run(flue): pass")
    if content:
        (tmp_path / "event.json").write_text(content)
    with pytest.raises(ConfigError, match=message):
        await project.run(event=tmp_path / "event.json")


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: on.issue("open"), "did you mean 'opened'"),
        (lambda: on.comment("triage"), "such as '/triage'"),
        (lambda: on.comment(who="maintainers"), "use 'writers'"),
        (lambda: on.schedule("61 * * * *"), "bad minute"),
        (lambda: on.schedule("0 0 L * *"), "Actions does not understand 'L'"),
    ],
)
def test_a_bad_trigger(declare, message):
    with pytest.raises(ConfigError, match=message):
        declare()
