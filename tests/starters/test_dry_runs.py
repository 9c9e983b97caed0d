"""`flue init` tells people to begin with a dry run. The other tests are in .flue/tests."""

import pytest

from flue_client.testing import bash

pytestmark = pytest.mark.flue(files=[])

CHANGE = [bash("echo mended > file.txt")]
PROPOSAL = {"title": "Mend it", "summary": "It was broken."}


def would_write(flue, name, event=None, **arguments):
    github = flue.github
    before = repr(github.threads), github.git.refs()
    run = flue.run(name, event, dry_run=True, **arguments)
    assert (repr(github.threads), github.git.refs()) == before
    assert run.diff == ""
    return [write.action for write in run.writes]


def test_issue_triage(flue):
    flue.github.add_issue("It is broken")
    flue.skill("triage/classify", returns={"kind": "bug", "searches": []})
    flue.skill("triage/reproduce", returns={"reproduced": True, "evidence": "Seen."})
    flue.skill("triage/diagnose", returns={"cause": "Found.", "files": []})
    flue.skill("triage/verify", returns={"verdict": "fix", "reason": "A fault."})
    flue.skill("triage/fix", turns=CHANGE, returns=PROPOSAL)
    flue.skill("triage/report", returns={"comment": "Mended.", "labels": []})
    flue.shell()

    assert would_write(flue, "issue-triage", issue_number=1) == ["push", "open_pull", "comment"]


def test_pr_review(flue):
    flue.github.add_pull("Change it")
    flue.skill("review", returns={"summary": "Fine.", "comments": []})

    assert would_write(flue, "pr-review", pr_number=1) == ["review"]


def test_fix_ci(flue):
    flue.github.add_run(failed={"test": "1 failed"})
    flue.skill("fix-ci", turns=CHANGE, returns=PROPOSAL | {"check_command": "make"})
    flue.shell()

    assert would_write(flue, "fix-ci", branch="main") == ["push", "open_pull", "save"]


def test_maintenance(flue):
    flue.github.add_issue("It is broken")
    monday = flue.github.events.schedule("17 6 * * 1")

    assert would_write(flue, "maintenance", monday) == ["create_issue", "save"]
