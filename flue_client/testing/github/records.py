"""What a repository holds.

People are their logins: one that ends in `[bot]` is a bot, and `None` is a deleted account.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from flue_client.testing.github.repository import Repository

_ids = itertools.count(1001)


def new_id() -> int:
    return next(_ids)


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def is_bot(login: str | None) -> bool:
    return (login or "").endswith("[bot]")


@dataclass(kw_only=True, eq=False)
class Record:
    prefix: ClassVar[str]

    repository: Repository = field(repr=False)
    id: int = field(default_factory=new_id, repr=False)
    created_at: datetime = field(default_factory=now, repr=False)
    updated_at: datetime = field(default_factory=now, repr=False)

    def __post_init__(self) -> None:
        self.repository.site.nodes[self.node_id] = self

    @property
    def node_id(self) -> str:
        return f"{self.prefix}_kwDO{self.id}"


@dataclass(kw_only=True, eq=False)
class Post(Record):
    body: str | None
    author: str | None
    role: str | None = field(default=None, repr=False)
    """The author's association. By default it follows from the repository's collaborators."""

    @property
    def association(self) -> str:
        if self.role:
            return self.role.upper()
        if self.author == self.repository.owner:
            return "OWNER"
        return "COLLABORATOR" if self.author in self.repository.collaborators else "NONE"


@dataclass(kw_only=True, eq=False)
class Label(Record):
    prefix = "LA"

    name: str
    description: str | None = None
    color: str = "ededed"


@dataclass(kw_only=True, eq=False)
class Comment(Post):
    prefix = "IC"

    body: str
    number: int
    """The issue or pull request that it is on."""


@dataclass(kw_only=True, eq=False)
class Issue(Post):
    prefix = "I"
    scope: ClassVar[str] = "issues"
    """The permission that changing it takes."""

    number: int
    title: str
    state: str = "open"
    state_reason: str | None = None
    closed_at: datetime | None = field(default=None, repr=False)
    locked: bool = False
    labels: list[str] = field(default_factory=list)
    assignees: list[str] = field(default_factory=list)
    comments: list[Comment] = field(default_factory=list)

    def set_state(self, state: str, reason: str | None = None) -> None:
        closed = state == "closed"
        self.state = state
        self.state_reason = reason or ("completed" if closed else "reopened")
        self.updated_at = now()
        self.closed_at = self.updated_at if closed else None


@dataclass(kw_only=True, eq=False)
class ReviewComment(Post):
    prefix = "PRRC"

    body: str
    number: int
    review_id: int
    commit: str
    path: str
    line: int
    side: str = "RIGHT"
    start_line: int | None = None


@dataclass(kw_only=True, eq=False)
class Review(Post):
    prefix = "PRR"

    number: int
    state: str
    commit: str
    comments: list[ReviewComment] = field(default_factory=list)


@dataclass(kw_only=True, eq=False)
class Pull(Issue):
    prefix = "PR"
    scope = "pull_requests"

    head: str
    base: str
    head_repository: Repository = field(repr=False)
    head_sha: str = ""
    base_sha: str = ""
    draft: bool = False
    merged: bool = False
    reviews: list[Review] = field(default_factory=list)

    @property
    def review_comments(self) -> list[ReviewComment]:
        return [comment for review in self.reviews for comment in review.comments]


@dataclass(kw_only=True, eq=False)
class Job(Record):
    prefix = "CR"

    run_id: int
    name: str
    conclusion: str
    log: str


@dataclass(kw_only=True, eq=False)
class WorkflowRun(Record):
    prefix = "WFR"

    name: str
    branch: str
    sha: str
    actor: str
    pull: Pull | None
    jobs: list[Job] = field(default_factory=list)

    @property
    def conclusion(self) -> str:
        return "failure" if any(job.conclusion == "failure" for job in self.jobs) else "success"
