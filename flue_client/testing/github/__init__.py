"""A stateful, strict GitHub on loopback: REST, GraphQL and git."""

from flue_client.testing.github.access import App, Token
from flue_client.testing.github.records import (
    Comment,
    Issue,
    Job,
    Label,
    Pull,
    Review,
    ReviewComment,
    WorkflowRun,
)
from flue_client.testing.github.repository import Repository
from flue_client.testing.github.server import FakeGitHub, Received
from flue_client.testing.github.webhooks import Webhook

__all__ = [
    "App",
    "Comment",
    "FakeGitHub",
    "Issue",
    "Job",
    "Label",
    "Pull",
    "Received",
    "Repository",
    "Review",
    "ReviewComment",
    "Token",
    "Webhook",
    "WorkflowRun",
]
