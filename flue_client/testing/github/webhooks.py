"""The events that GitHub would send about a repository."""

import hmac
import json
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flue_client.testing.github import shapes
from flue_client.testing.github.records import FakeComment, FakeIssue, FakePull, WorkflowRun
from flue_client.testing.github.repository import FakeRepository


@dataclass(frozen=True)
class Webhook:
    """One delivery: the event's name and its payload."""

    name: str
    payload: dict[str, Any]
    delivery: str = field(default_factory=lambda: str(uuid.uuid4()))

    @property
    def body(self) -> bytes:
        return json.dumps(self.payload).encode()

    def save(self, path: Path) -> dict[str, str]:
        """Write the payload, and give the variables by which Actions points to it."""
        path.write_bytes(self.body)
        return {"GITHUB_EVENT_NAME": self.name, "GITHUB_EVENT_PATH": str(path)}

    def headers(self, secret: str) -> dict[str, str]:
        """The headers of a delivery that is signed with `secret`."""
        signature = hmac.new(secret.encode(), self.body, "sha256").hexdigest()
        return {
            "Content-Type": "application/json",
            "X-GitHub-Event": self.name,
            "X-GitHub-Delivery": self.delivery,
            "X-Hub-Signature-256": f"sha256={signature}",
        }


class WebhookMaker:
    """Makes webhooks that show the repository as it is now. The author is the default sender."""

    def __init__(self, repository: FakeRepository) -> None:
        self._repository = repository

    def issue(
        self,
        issue: FakeIssue,
        action: str = "opened",
        *,
        sender: str | None = None,
        label: str | None = None,
    ) -> Webhook:
        extra = self._labelling(issue, action, label)
        sender = sender or issue.author
        return self._event("issues", action, sender, issue=shapes.issue(issue), **extra)

    def comment(
        self, comment: FakeComment, action: str = "created", *, sender: str | None = None
    ) -> Webhook:
        issue = shapes.issue(self._repository.threads[comment.number])
        fields = {"issue": issue, "comment": shapes.comment(comment)}
        return self._event("issue_comment", action, sender or comment.author, **fields)

    def pull_request(
        self,
        pull: FakePull,
        action: str = "opened",
        *,
        sender: str | None = None,
        label: str | None = None,
        name: str = "pull_request",
    ) -> Webhook:
        fields = self._labelling(pull, action, label)
        fields |= {"number": pull.number, "pull_request": shapes.pull(pull)}
        return self._event(name, action, sender or pull.author, **fields)

    def workflow_run(self, run: WorkflowRun, action: str = "completed") -> Webhook:
        shape = shapes.run(run)
        workflow = {"id": shape["workflow_id"], "name": run.name, "path": shape["path"]}
        return self._event("workflow_run", action, run.actor, workflow_run=shape, workflow=workflow)

    def dispatch(
        self, type: str, payload: dict[str, Any] | None = None, *, sender: str = "maintainer"
    ) -> Webhook:
        fields = {"branch": self._repository.default_branch, "client_payload": payload}
        return self._event("repository_dispatch", type, sender, **fields)

    def manual(
        self, inputs: dict[str, Any] | None = None, *, sender: str = "maintainer"
    ) -> Webhook:
        ref = f"refs/heads/{self._repository.default_branch}"
        return self._event("workflow_dispatch", None, sender, inputs=inputs, ref=ref)

    def schedule(self, cron: str) -> Webhook:
        repository = shapes.repository(self._repository)
        return Webhook("schedule", {"schedule": cron, "repository": repository})

    def _labelling(self, thread: FakeIssue, action: str, label: str | None) -> dict[str, Any]:
        if label is None:
            return {}
        [name] = self._repository.add_labels(label)
        others = [other for other in thread.labels if other != name]
        thread.labels = others if action == "unlabeled" else [*others, name]
        return {"label": shapes.label(self._repository.labels[name])}

    def _event(
        self, name: str, action: str | None, sender: str | None, /, **fields: Any
    ) -> Webhook:
        site = self._repository.site
        fields |= {"action": action} if action else {}
        fields |= {"installation": {"id": site.apps[0].installation_id}} if site.apps else {}
        fields["repository"] = shapes.repository(self._repository)
        fields["sender"] = shapes.user(site, sender or "ghost")
        return Webhook(name, fields)
