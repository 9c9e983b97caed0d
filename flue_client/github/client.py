"""`flue.github`: the trusted way to GitHub. Each call is a step, so a resume replays it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from pydantic import TypeAdapter, ValidationError

from flue_client.core.errors import ConfigError, field_errors
from flue_client.engine.steps import Step, adapter
from flue_client.github import checkout, discussion, logs, models, pulls, reads, reviews
from flue_client.github.branches import Branches
from flue_client.github.context import GitHubContext

if TYPE_CHECKING:
    from github.Repository import Repository

T = TypeVar("T")
State = Literal["open", "closed", "all"]
Labels = str | Sequence[str]


class GitHub:
    def __init__(self, context: GitHubContext) -> None:
        self._context = context
        self._branches = Branches(context)

    @cached_property
    def repo(self) -> Repository:
        """PyGithub's own object. Its calls block, and its text is posted as it is given."""
        from flue_client.github.raw import open_repository

        return open_repository(self._context)

    async def issue(self, number: int, *, bots: bool = False) -> models.Issue:
        """An issue and its comments. Those of other bots come only with `bots`."""
        return await self._step("issue", reads.issue, number=_number(number), bots=bots)

    async def pull(self, number: int, *, bots: bool = False) -> models.Pull:
        """A pull request with its diff, comments and reviews."""
        return await self._step("pull", reads.pull, number=_number(number), bots=bots)

    async def issues(
        self,
        *,
        state: State = "open",
        labels: Labels = (),
        since: datetime | date | str | None = None,
        author: str | None = None,
        search: str | None = None,
        limit: int | None = None,
    ) -> list[models.IssueSummary]:
        """Issues without their comments: the newest first, or the best match for `search`."""
        return await self._step(
            "issues",
            reads.issues,
            state=_checked("state", State, state),
            labels=_labels(labels),
            since=_moment(since),
            author=author,
            search=search,
            limit=_limit(limit),
        )

    async def pulls(
        self,
        *,
        state: State = "open",
        labels: Labels = (),
        base: str | None = None,
        head: str | None = None,
        limit: int | None = None,
    ) -> list[models.PullSummary]:
        """Pull requests without their diffs and comments, the newest first."""
        filters = {"state": _checked("state", State, state), "labels": _labels(labels)}
        filters |= {"base": base, "head": head, "limit": _limit(limit)}
        return await self._step("pulls", reads.pulls, **filters)

    async def labels(self) -> list[models.Label]:
        """The repository's labels."""
        return await self._step("labels", reads.labels)

    async def failed_logs(
        self, run_id: int | None = None, *, pr: int | None = None, ref: str | None = None
    ) -> list[models.FailedJob]:
        """The failed jobs of an Actions run, a pull request or a ref; by default, of the event."""
        run_id, pr = run_id and _number(run_id), pr and _number(pr)
        return await self._step("failed_logs", logs.failed_logs, run_id=run_id, pr=pr, ref=ref)

    async def checkout(self, pr_or_ref: int | str) -> models.Checkout:
        """Put a pull request's head, a branch, a tag or a commit in the checkout."""
        target = pr_or_ref if isinstance(pr_or_ref, str) else _number(pr_or_ref)
        done = await self._git_step("checkout", checkout.checkout, target=target)
        await self._branches.note_checkout(done)
        return done

    async def comment(self, number: int, body: str, *, key: str | None = "main") -> models.Posted:
        """Post a comment, or update the one with this key. `key=None` posts a new one."""
        inputs = {"number": _number(number), "body": body, "key": key}
        return await self._step("comment", discussion.comment, **inputs)

    async def review(
        self,
        number: int,
        body: str,
        comments: Sequence[models.ReviewComment | Mapping[str, Any] | object] = (),
        *,
        key: str | None = "main",
    ) -> models.Posted:
        """Review a pull request. Each comment has a `path`, a `line` and a `body`."""
        remarks = [
            dict(item) for item in _checked("comments", list[models.ReviewComment], comments)
        ]
        inputs = {"number": _number(number), "body": body, "comments": remarks, "key": key}
        return await self._step("review", reviews.review, **inputs)

    async def create_issue(
        self,
        title: str,
        body: str,
        *,
        key: str | None = None,
        labels: Labels = (),
        reopen: bool = False,
    ) -> models.Opened:
        """Open an issue, or update the one with this key."""
        inputs = {"title": title, "body": body, "key": key, "labels": _labels(labels)}
        return await self._step("create_issue", discussion.create_issue, **inputs, reopen=reopen)

    async def close(
        self, number: int, *, reason: Literal["completed", "not_planned", "duplicate"] = "completed"
    ) -> None:
        """Close an issue or a pull request."""
        await self._step("close", discussion.close, number=_number(number), reason=reason)

    async def add_labels(self, number: int, *names: str) -> None:
        """Add labels that the repository has."""
        inputs = {"number": _number(number), "labels": _labels(names)}
        await self._step("add_labels", discussion.add_labels, **inputs)

    async def remove_label(self, number: int, name: str) -> None:
        """Take a label off, if it is on."""
        inputs = {"number": _number(number), "label": name}
        await self._step("remove_label", discussion.remove_label, **inputs)

    async def push(
        self, branch: str, *, message: str, base: str | None = None
    ) -> models.Pushed | None:
        """Commit what this run changed to a branch on GitHub. `None` if that is nothing."""
        inputs = {"branch": branch, "message": message, "base": base}
        pushed = await self._git_step("push", Branches.push, **inputs)
        await self._branches.note_push(pushed)
        return pushed

    async def delete_branch(self, name: str, *, force: bool = False) -> None:
        """Delete a branch, if it exists. One with someone else's commits needs `force`."""
        step = _describe("delete_branch", {"branch": name, "force": force})
        await self._context.steps.run(
            step, lambda: self._branches.delete(name, force), adapter(None)
        )
        self._branches.pushed.pop(name, None)

    async def open_pull(
        self,
        branch: str,
        title: str,
        body: str,
        *,
        base: str | None = None,
        draft: bool = False,
        labels: Labels = (),
    ) -> models.Opened | None:
        """Push what this run changed, and open or update its pull request. `None` if nothing."""
        inputs = {"branch": branch, "title": title, "body": body, "base": base, "draft": draft}
        pushed, opened = await self._git_step(
            "open_pull", pulls.open_pull, **inputs, labels=_labels(labels)
        )
        await self._branches.note_push(pushed)
        return opened

    async def _step(self, name: str, function: Callable[..., Awaitable[T]], **inputs: Any) -> T:
        return await self._context.steps.run(
            _describe(name, inputs), lambda: function(self._context, **inputs), _returns(function)
        )

    async def _git_step(self, name: str, function: Callable[..., Awaitable[T]], **inputs: Any) -> T:
        async with self._context.connection.locks[self]:
            return await self._context.steps.run(
                _describe(name, inputs, uses_checkout=True),
                lambda: function(self._branches, **inputs),
                _returns(function),
            )


def _describe(name: str, inputs: dict[str, Any], *, uses_checkout: bool = False) -> Step:
    for parameter, value in inputs.items():
        if not isinstance(value, str | int | list | None):
            raise ConfigError(f"github.{name} cannot take a {type(value).__name__} as {parameter}.")
    number = inputs.get("number")
    subject = f"#{number}" if number else inputs.get("branch") or inputs.get("target") or ""
    label = f"{name} {subject}".strip()
    step = Step("github", label, {"call": name, **inputs}, uses_checkout, writes=False)
    # A resume fetches again, since a fresh clone lacks the commits and the history behind them.
    return replace(step, writes=True, always=True, anchor="sha") if name == "checkout" else step


def _returns(function: Callable[..., Awaitable[T]]) -> TypeAdapter[T]:
    return adapter(function.__annotations__["return"])


def _checked(name: str, kind: Any, value: object) -> Any:
    try:
        return adapter(kind).validate_python(value)
    except ValidationError as error:
        raise ConfigError(f"{name} is not valid: {field_errors(error, limit=1)}.") from None


def _number(value: object) -> int:
    if not str(value).isdecimal() or not (number := int(str(value))):
        raise ConfigError(f"{value!r} is not a number that GitHub uses; give one such as 7.")
    return number


def _limit(value: object) -> int | None:
    if value is None or (isinstance(value, int) and value >= 1):
        return value
    raise ConfigError(f"limit={value!r} is not a count; give 1 or more, or leave it out.")


def _labels(given: Labels) -> Any:
    return _checked("labels", list[str], [given] if isinstance(given, str) else given)


def _moment(given: datetime | date | str | None) -> str | None:
    """A time without a zone is in UTC."""
    if given is None:
        return None
    moment: datetime = _checked("since", datetime, given)
    return f"{moment.astimezone(UTC) if moment.tzinfo else moment:%Y-%m-%dT%H:%M:%SZ}"
