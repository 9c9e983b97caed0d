import pytest

from flue_client.testing import bash, give_up

pytestmark = pytest.mark.flue(files=[])


def reported(flue, kind="bug", searches=()):
    flue.github.add_labels("bug", "approved")
    flue.skill("triage/classify.md", returns={"kind": kind, "searches": searches})
    flue.skill("triage/report.md", returns={"comment": "Findings.", "labels": ["bug"]})
    return flue.github.add_issue("The total is wrong", "It is one too few.")


def reproduces(flue, verdict="fix"):
    flue.skill("triage/reproduce.md", returns={"reproduced": True, "evidence": "It gives 2."})
    flue.skill("triage/diagnose.md", returns={"cause": "Off by one.", "files": ["total.txt"]})
    flue.skill("triage/verify.md", returns={"verdict": verdict, "reason": "The manual says so."})


def fixes(flue):
    fix = {"title": "Count the last item", "summary": "It was left out."}
    flue.skill("triage/fix.md", turns=[bash("echo 3 > total.txt")], returns=fix)


def comment_on(flue, issue, text, author="reporter"):
    event = flue.github.events.comment(flue.github.add_comment(issue.number, text, author=author))
    return flue.run("issue-triage", event)


def test_running_twice_leaves_one_comment_and_one_pull_request(flue):
    issue = reported(flue)
    reproduces(flue)
    fixes(flue)
    flue.shell(exit_code=0)

    for _ in range(2):
        flue.run("issue-triage", flue.github.events.issue(issue))

    [comment], [pull] = flue.github.comments, flue.github.pulls.values()
    assert pull.draft
    assert "Fixes #1" in pull.body
    assert flue.github.read("total.txt", pull.head) == "3\n"
    assert f"/pull/{pull.number}" in comment.body
    assert issue.labels == ["bug"]


def test_no_pull_request_unless_the_tests_pass(flue):
    issue = reported(flue)
    reproduces(flue)
    fixes(flue)
    flue.shell(exit_code=1, stdout="1 failed")

    run = flue.run("issue-triage", issue_number=issue.number)

    assert run.skills.count("triage/fix.md") == 2
    assert "1 failed" in run.step("triage/fix.md").args["failure"]
    assert run.step("triage/report.md").args["tests_pass"] is False
    assert list(flue.github.branches) == ["main"]


def test_intended_behaviour_is_not_changed(flue):
    issue = reported(flue)
    reproduces(flue, verdict="intended")

    run = flue.run("issue-triage", issue_number=issue.number)

    assert run.skills[-2:] == ["triage/verify.md", "triage/report.md"]


def test_the_reporter_hears_of_it_when_the_model_gives_up(flue):
    issue = reported(flue)
    flue.skill("triage/reproduce.md", turns=[give_up("It needs a printer.")])

    run = flue.run("issue-triage", issue_number=issue.number)

    assert run.step("triage/report.md").args["gave_up"] == "It needs a printer."
    assert len(issue.comments) == 1


@pytest.mark.parametrize(("answer", "duplicate_of"), [(1, 1), (99, None)])
def test_a_duplicate_is_one_of_the_issues_found(flue, answer, duplicate_of):
    flue.github.add_issue("Wrong total", state="closed")
    issue = reported(flue, "feature", searches=["total"])
    flue.skill("triage/duplicates.md", returns=answer)

    run = flue.run("issue-triage", issue_number=issue.number)

    assert list(run.step("duplicates").args["candidates"]) == ["1"]
    assert run.result.duplicate_of == duplicate_of


def test_labels_that_are_unknown_or_for_people_are_not_set(flue):
    labels = ["approved", "invented", "bug"]
    flue.skill("triage/report.md", returns={"comment": "Findings.", "labels": labels})
    issue = reported(flue, "question")

    flue.run("issue-triage", issue_number=issue.number)

    assert issue.labels == ["bug"]


def test_only_news_from_the_reporter_starts_another_round(flue):
    issue = reported(flue)
    flue.skill("triage/reproduce.md", returns={"reproduced": False, "evidence": "Which input?"})
    flue.skill("triage/news.md", returns=lambda args: "input" in args["new_comment"])
    flue.run("issue-triage", flue.github.events.issue(issue))

    assert comment_on(flue, issue, "My input is 7.", author="stranger").skills == []
    assert comment_on(flue, issue, "Thanks!").skills == ["triage/news.md"]
    assert "triage/reproduce.md" in comment_on(flue, issue, "My input is 3.").skills
    assert "round 2." in issue.comments[0].body


def test_after_three_rounds_it_takes_a_maintainer(flue):
    issue = reported(flue, "question")
    for _ in range(3):
        flue.run("issue-triage", issue_number=issue.number)

    assert comment_on(flue, issue, "/triage").skills == []
    assert comment_on(flue, issue, "/triage", author="maintainer").result.kind == "question"
