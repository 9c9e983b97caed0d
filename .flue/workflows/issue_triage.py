"""Triage an issue: look for duplicates, reproduce the bug, and propose a tested fix."""

import re
from typing import Any, Literal

from project_tests import TEST_COMMAND, failure_of
from pydantic import BaseModel, Field

from flue_client import FlueClient, GaveUp, on
from flue_client.github.models import Issue
from flue_client.proxies import github

triggers = [on.issue("opened"), on.comment("/triage", where="issue"), on.comment(where="issue")]
proxies = [github("allow-read")]
config = {"max_cost": 3}

MAX_ROUNDS = 3  # After these, only /triage starts another.
FIX_ATTEMPTS = 2
MAX_LABELS = 3
# A stranger's text steers the choice of labels, so add every label that grants or starts something.
LABELS_FOR_PEOPLE = re.compile(r"approv|lgtm|merge|deploy|release|(safe|ok).to|wontfix", re.I)
MAINTAINERS = ("owner", "member", "collaborator")


class Classification(BaseModel):
    kind: Literal["bug", "feature", "question", "other"]
    searches: list[str] = Field(max_length=3)


class Reproduction(BaseModel):
    reproduced: bool
    evidence: str


class Diagnosis(BaseModel):
    cause: str
    files: list[str]


class Verdict(BaseModel):
    verdict: Literal["fix", "intended", "needs-decision"]
    reason: str


class Fix(BaseModel):
    title: str
    summary: str


class Report(BaseModel):
    comment: str = Field(min_length=1)
    labels: list[str]


class Triage(BaseModel):
    """What was found. A stage that was not reached stays `None`."""

    kind: str
    duplicate_of: int | None = None
    reproduction: Reproduction | None = None
    diagnosis: Diagnosis | None = None
    verdict: Verdict | None = None
    fix: Fix | None = None
    tests_pass: bool | None = None
    gave_up: str | None = None
    pull_request: str | None = None


async def run(flue: FlueClient, issue_number: int) -> Triage | None:
    issue = await flue.github.issue(issue_number)
    rounds = rounds_so_far(issue)
    unasked = flue.event and flue.event.kind == "comment" and not flue.event.command
    if issue.is_pull or (unasked and not await has_news(flue, issue, rounds)):
        flue.log("There is nothing new to triage.")
        return None

    args: dict[str, Any] = {"issue": thread(issue)}
    first = await flue.skill(
        "triage/classify.md", args=args, result=Classification, tools=[], effort="low"
    )
    triage = Triage(kind=first.kind, duplicate_of=await original_of(flue, issue, first.searches))
    if triage.kind == "bug" and not triage.duplicate_of:
        try:
            await investigate(flue, issue, triage)
        except GaveUp as error:
            triage.gave_up = error.reason
    await report(flue, issue, triage, rounds + 1)
    return triage


async def has_news(flue: FlueClient, issue: Issue, rounds: int) -> bool:
    """Anyone can comment, so the free checks come before the model."""
    assert flue.event
    heard = {issue.author, *(it.author for it in issue.comments if it.role in MAINTAINERS)}
    if issue.state != "open" or not 0 < rounds < MAX_ROUNDS or flue.event.sender not in heard:
        return False
    if await flue.github.pulls(head=branch_for(issue)):
        return False
    args = {"issue": thread(issue), "new_comment": flue.event.comment}
    return await flue.skill("triage/news.md", args=args, result=bool, tools=[], effort="low")


async def original_of(flue: FlueClient, issue: Issue, searches: list[str]) -> int | None:
    candidates = {
        other.number: {"title": other.title, "state": other.state, "body": other.body[:800]}
        for words in searches
        for other in await flue.github.issues(search=words, state="all", limit=5)
        if other.number < issue.number
    }
    if not candidates:
        return None
    args = {"issue": thread(issue), "candidates": candidates}
    number = await flue.skill(
        "triage/duplicates.md", args=args, result=int | None, tools=[], effort="low"
    )
    return number if number in candidates else None


async def investigate(flue: FlueClient, issue: Issue, triage: Triage) -> None:
    """Fills in `triage`, and stops at the first stage that does not call for the next."""

    def known(**more: object) -> dict[str, object]:
        found = triage.model_dump(exclude_none=True)
        return {"issue": thread(issue), "test_command": TEST_COMMAND, **found, **more}

    triage.reproduction = await flue.skill("triage/reproduce.md", args=known(), result=Reproduction)
    if not triage.reproduction.reproduced:
        return
    triage.diagnosis = await flue.skill("triage/diagnose.md", args=known(), result=Diagnosis)
    triage.verdict = await flue.skill("triage/verify.md", args=known(), result=Verdict)
    if triage.verdict.verdict != "fix":
        return
    failure = None
    for _ in range(FIX_ATTEMPTS):
        triage.fix = await flue.skill("triage/fix.md", args=known(failure=failure), result=Fix)
        failure = await failure_of(flue)
        triage.tests_pass = failure is None
        if triage.tests_pass:
            body = f"{triage.fix.summary}\n\nFixes #{issue.number}. `{TEST_COMMAND}` passes."
            title = triage.fix.title
            pull = await flue.github.open_pull(branch_for(issue), title, body, draft=True)
            triage.pull_request = pull.url if pull else None
            return


async def report(flue: FlueClient, issue: Issue, triage: Triage, rounds: int) -> None:
    labels = await flue.github.labels()
    offered = {it.name: it.description for it in labels if not LABELS_FOR_PEOPLE.search(it.name)}
    args = {"issue": thread(issue), "labels": offered, **triage.model_dump(exclude_none=True)}
    answer = await flue.skill("triage/report.md", args=args, result=Report, tools=[], effort="low")
    proposal = f"\n\nProposed fix: {triage.pull_request}" if triage.pull_request else ""
    footer = f"<sub>Automated triage, round {rounds}. Maintainers can repeat it: `/triage`.</sub>"
    await flue.github.comment(issue.number, f"{answer.comment}{proposal}\n\n{footer}")
    if chosen := [name for name in answer.labels if name in offered][:MAX_LABELS]:
        await flue.github.add_labels(issue.number, *chosen)


def thread(issue: Issue) -> dict[str, object]:
    """The issue without the fields that would only cost tokens."""
    comments = [it.model_dump(include={"author", "role", "body", "mine"}) for it in issue.comments]
    return issue.model_dump(include={"title", "body", "author", "labels"}) | {"comments": comments}


def rounds_so_far(issue: Issue) -> int:
    own = "".join(it.body for it in issue.comments if it.mine and it.key == "main")
    return int([0, *re.findall(r"<sub>Automated triage, round (\d+)", own)][-1])


def branch_for(issue: Issue) -> str:
    return f"flue/issue-{issue.number}"
