"""Triggers in the terms of Actions: the `on:` of a file, and the `if:` of its job.

The condition lets through all that the guard would, which has the last word inside the job.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from flue_client.project.triggers import Trigger

_LABELLING = ("labeled", "unlabeled")
_SAME_REPOSITORY = "github.event.{}.full_name == github.repository"


def event_name(trigger: Trigger, *, forks: bool) -> str:
    return {
        "issue": "issues",
        # Only this event gives secrets to a run for a fork's pull request.
        "pull_request": "pull_request_target" if forks else "pull_request",
        "comment": "issue_comment",
        "check_failure": "workflow_run",
        "dispatch": "repository_dispatch",
        "schedule": "schedule",
    }[trigger.kind]


def subscriptions(triggers: Sequence[Trigger], *, forks: bool) -> dict[str, Any]:
    """The `on:` section. Each trigger for a failed check must name its workflows."""
    section: dict[str, Any] = {}
    for trigger in triggers:
        alike = [other for other in triggers if other.kind == trigger.kind]
        entry: Any = {"types": _union(other.actions for other in alike)}
        if trigger.kind == "schedule":
            entry = [{"cron": line} for line in dict.fromkeys(other.cron for other in alike)]
        elif trigger.kind == "check_failure":
            names = _union(other.workflows for other in alike)
            entry["workflows"] = [re.sub(r"[*?+!\[\]\\]", r"\\\g<0>", name) for name in names]
            # Order matters in a list of patterns, so two lists cannot be joined.
            if trigger.branches and all(other.branches == trigger.branches for other in alike):
                entry["branches"] = list(trigger.branches)
        section[event_name(trigger, forks=forks)] = entry
    return section


def condition(triggers: Sequence[Trigger], *, forks: bool) -> str:
    """The job's `if:`, with a line for each test."""
    clauses = ["github.event_name == 'workflow_dispatch'"]
    for trigger in triggers:
        tests = [_is("github.event_name", [event_name(trigger, forks=forks)])]
        tests += [*_filters(trigger, forks), _sender(trigger)]
        clauses.append("(" + "\n  && ".join(filter(None, tests)) + ")")
    return "\n|| ".join(dict.fromkeys(clauses))


def _filters(trigger: Trigger, forks: bool) -> list[str]:
    action = _is("github.event.action", trigger.actions)
    match trigger.kind:
        case "issue":
            return [action, _labels(trigger, "issue")]
        case "pull_request":
            own = "" if forks else _SAME_REPOSITORY.format("pull_request.head.repo")
            return [action, _labels(trigger, "pull_request"), own]
        case "comment":
            on_pull = "github.event.issue.pull_request"
            where = {"issue": f"!{on_pull}", "pull_request": on_pull, None: ""}[trigger.where]
            return [where, _labels(trigger, "issue"), _command(trigger.command)]
        case "check_failure":
            run = "github.event.workflow_run"
            literal = all(re.fullmatch(r"[\w./-]+", name) for name in trigger.branches)
            return [
                _is(f"{run}.conclusion", ["failure", "timed_out"]),
                _is(f"{run}.name", trigger.workflows),
                _is(f"{run}.head_branch", trigger.branches if literal else ()),
                _SAME_REPOSITORY.format("workflow_run.head_repository") * bool(trigger.branches),
            ]
        case "dispatch":
            return [action]
        case "schedule":
            return [_is("github.event.schedule", [trigger.cron or ""])]


def _labels(trigger: Trigger, thread: str) -> str:
    if not trigger.labels:
        return ""
    names = f"github.event.{thread}.labels.*.name"
    has = _any(f"contains({names}, {_quoted(label)})" for label in trigger.labels)
    changed = _is("github.event.label.name", trigger.labels)
    others = [action for action in trigger.actions if action not in _LABELLING]
    if len(others) == len(trigger.actions):
        return has
    return _any([changed, f"{_is('github.event.action', others)} && {has}"]) if others else changed


def _command(command: str | None) -> str:
    if not command:
        return ""
    body, word = "github.event.comment.body", _quoted(command)
    # An expression cannot trim text. In JSON, a leading newline or tab starts with a backslash.
    blank = f"""(startsWith({body}, ' ') || startsWith(toJSON({body}), '"\\'))"""
    return f"(startsWith({body}, {word})\n    || contains({body}, {word})\n    && {blank})"


def _sender(trigger: Trigger) -> str:
    if {"anyone", "bots"} <= set(trigger.who):
        return ""
    person = "github.event.sender.type != 'Bot'"
    writer = person
    if trigger.kind == "comment":
        # A payload hides who is a private member of an organisation, so there the guard asks.
        role = _is("github.event.comment.author_association", ["OWNER", "COLLABORATOR"])
        writer += f"\n  && (github.event.repository.owner.type != 'User'\n    || {role})"
    groups = {"anyone": person, "writers": writer, "bots": "github.event.sender.type == 'Bot'"}
    return _any(
        groups.get(name) or _is("github.event.sender.login", [name[1:]]) for name in trigger.who
    )


def _is(field: str, values: Iterable[str]) -> str:
    return _any(f"{field} == {_quoted(value)}" for value in values)


def _any(tests: Iterable[str]) -> str:
    choices = list(dict.fromkeys(tests))
    either = "\n    || ".join(choices)
    return f"({either})" if len(choices) > 1 else either


def _quoted(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))


def _union(lists: Iterable[Sequence[str]]) -> list[str]:
    return list(dict.fromkeys(item for items in lists for item in items))
