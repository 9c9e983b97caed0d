"""What starts a workflow: `triggers = [on.issue("opened"), on.comment("/triage")]`."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from flue_client.core.errors import ConfigError, nearest

Kind = Literal["issue", "pull_request", "comment", "check_failure", "dispatch", "schedule"]
Where = Literal["issue", "pull_request"]
Names = str | Sequence[str] | None

_SHARED_ACTIONS = (
    *("opened", "edited", "closed", "reopened", "assigned", "unassigned", "labeled", "unlabeled"),
    *("locked", "unlocked", "milestoned", "demilestoned"),
)
ISSUE_ACTIONS = (
    *_SHARED_ACTIONS,
    *("deleted", "transferred", "pinned", "unpinned", "typed", "untyped"),
)
PULL_REQUEST_ACTIONS = (
    *_SHARED_ACTIONS,
    *("synchronize", "converted_to_draft", "ready_for_review", "enqueued", "dequeued"),
    *("review_requested", "review_request_removed", "auto_merge_enabled", "auto_merge_disabled"),
)
_GROUPS = ("writers", "anyone", "bots")
_PEOPLE = ("anyone",)
_EVERYBODY = ("anyone", "bots")
_CRON_FIELD = re.compile(r"([\d*,/-]|[A-Za-z]{3})+", re.ASCII)


@dataclass(frozen=True)
class Trigger:
    """One kind of event, and the filters on it. An empty filter lets everything through."""

    kind: Kind
    actions: tuple[str, ...] = ()
    """The `types:` of Actions; for a dispatch, its type."""
    labels: tuple[str, ...] = ()
    """The issue or pull request has one of these. For `labeled` and `unlabeled`, it is the one."""
    who: tuple[str, ...] = _EVERYBODY
    """Any of `writers` (people with write access), `anyone` (any person), `bots` and `@login`."""
    command: str | None = None
    """The first word of the comment, in any case."""
    where: Where | None = None
    workflows: tuple[str, ...] = ()
    """The names of the Actions workflows whose failure counts."""
    branches: tuple[str, ...] = ()
    """Names or patterns, as in the `branches:` of Actions."""
    cron: str | None = None


class _On:
    """The triggers that a workflow can declare."""

    def issue(self, *actions: str, label: Names = None, who: Names = None) -> Trigger:
        """Something happened to an issue: by default, it was opened."""
        chosen = _actions("on.issue", actions or ("opened",), ISSUE_ACTIONS)
        return Trigger("issue", chosen, _names("label", label), _who(who, _PEOPLE))

    def pull_request(self, *actions: str, label: Names = None, who: Names = None) -> Trigger:
        """Something happened to a pull request: by default, it was opened or pushed to."""
        actions = actions or ("opened", "synchronize", "reopened")
        chosen = _actions("on.pull_request", actions, PULL_REQUEST_ACTIONS)
        return Trigger("pull_request", chosen, _names("label", label), _who(who, _PEOPLE))

    def comment(
        self,
        command: str | None = None,
        *,
        where: Where | None = None,
        label: Names = None,
        who: Names = None,
    ) -> Trigger:
        """A new comment. One that starts with `command` needs write access by default."""
        if command is not None and not re.fullmatch(r"[/@!][\w:.-]+", str(command)):
            raise ConfigError(
                f"on.comment({command!r}): a command is one word that starts with /, @ or !, "
                "such as '/triage'."
            )
        if where not in (None, "issue", "pull_request"):
            raise ConfigError(f"on.comment(where={where!r}): choose 'issue' or 'pull_request'.")
        allowed = _who(who, ("writers",) if command else _PEOPLE)
        return Trigger("comment", ("created",), _names("label", label), allowed, command, where)

    def check_failure(
        self, workflow: Names = None, branch: Names = None, *, who: Names = None
    ) -> Trigger:
        """An Actions workflow failed, whoever set it off."""
        return Trigger(
            "check_failure",
            ("completed",),
            who=_who(who, _EVERYBODY),
            workflows=_names("workflow", workflow),
            branches=_names("branch", branch),
        )

    def dispatch(self, type: str, *, who: Names = None) -> Trigger:
        """A `repository_dispatch` of this type, which only a token with write access can send."""
        return Trigger("dispatch", _names("type", [type]), who=_who(who, _EVERYBODY))

    def schedule(self, cron: str) -> Trigger:
        """The times that a cron line names, in UTC."""
        return Trigger("schedule", cron=_cron(cron))


on = _On()


def _names(parameter: str, given: Names) -> tuple[str, ...]:
    if given is None:
        return ()
    names = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not names or not all(isinstance(name, str) and name.strip() for name in names):
        raise ConfigError(f"A trigger's {parameter} is {given!r}; give a name, or a list of names.")
    return tuple(dict.fromkeys(str(name).strip() for name in names))


def _actions(call: str, actions: Sequence[str], known: Collection[str]) -> tuple[str, ...]:
    for action in actions:
        if action not in known:
            raise ConfigError(f"{call} has no action {action!r}{nearest(str(action), known)}")
    return tuple(dict.fromkeys(actions))


def _who(given: Names, default: tuple[str, ...]) -> tuple[str, ...]:
    names = _names("who", given)
    for name in names:
        if name not in _GROUPS and not re.fullmatch(r"@[\w-]+(\[bot\])?", name):
            raise ConfigError(
                f"who={name!r} is not known; use 'writers', 'anyone', 'bots' or an '@login'."
            )
    return names or default


def _cron(line: str) -> str:
    from datetime import UTC, datetime

    from cronsim import CronSim, CronSimError

    def refuse(problem: str) -> ConfigError:
        return ConfigError(
            f"on.schedule({line!r}): {problem}; write minute, hour, day, month and weekday, "
            "such as '0 6 * * 1'."
        )

    fields = str(line).split()
    if len(fields) != 5:
        raise refuse(f"a cron line has 5 fields, not {len(fields)}")
    try:
        CronSim(" ".join(fields), datetime.now(UTC))
    except CronSimError as error:
        raise refuse(str(error).lower()) from None
    for field in fields:
        if not _CRON_FIELD.fullmatch(field):
            raise refuse(f"Actions does not understand {field!r}")
    return " ".join(fields)
