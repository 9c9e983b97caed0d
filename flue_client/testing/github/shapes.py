"""Records as JSON, in the shapes that REST replies and webhooks share."""

import re
import zlib
from datetime import datetime
from typing import Any

from flue_client.testing.github.git import Commit, FileChange
from flue_client.testing.github.records import (
    FakeComment,
    FakeIssue,
    FakeJob,
    FakeLabel,
    FakePull,
    FakeReview,
    FakeReviewComment,
    Post,
    Record,
    RepositoryContents,
    WorkflowRun,
    is_bot,
)
from flue_client.testing.github.site import FakeSite

Json = dict[str, Any]


def stamp(time: datetime | None) -> str | None:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ") if time else None


def api_url(it: RepositoryContents) -> str:
    return f"{it.site.api}/repos/{it.full_name}"


def thread_url(it: FakeIssue) -> str:
    return (
        f"{it.repository.html_url}/{'pull' if isinstance(it, FakePull) else 'issues'}/{it.number}"
    )


def user(site: FakeSite, login: str | None) -> Json | None:
    if login is None:
        return None
    number = zlib.crc32(login.encode())
    return {
        "login": login,
        "id": number,
        "node_id": f"U_kgDO{number}",
        "type": "Bot" if is_bot(login) else "User",
        "site_admin": False,
        "url": f"{site.api}/users/{login}",
        "html_url": f"{site.url}/{login}",
    }


def repository(it: RepositoryContents) -> Json:
    return {
        "id": it.id,
        "node_id": it.node_id,
        "name": it.name,
        "full_name": it.full_name,
        "owner": user(it.site, it.owner),
        "description": None,
        "private": it.private,
        "visibility": "private" if it.private else "public",
        "fork": it.parent is not None,
        "archived": False,
        "has_issues": True,
        "default_branch": it.default_branch,
        "url": api_url(it),
        "html_url": it.html_url,
        "clone_url": it.clone_url,
    }


def _record(it: Record, path: str) -> Json:
    return {
        "id": it.id,
        "node_id": it.node_id,
        "url": f"{api_url(it.repository)}/{path}",
        "created_at": stamp(it.created_at),
        "updated_at": stamp(it.updated_at),
    }


def _post(it: Post, path: str, html_url: str) -> Json:
    return _record(it, path) | {
        "html_url": html_url,
        "body": it.body,
        "user": user(it.repository.site, it.author),
        "author_association": it.association,
    }


def label(it: FakeLabel) -> Json:
    fields = {"name": it.name, "description": it.description, "color": it.color, "default": False}
    return _record(it, f"labels/{it.name}") | fields


def labels(it: FakeIssue) -> list[Json]:
    return [label(it.repository.labels[name]) for name in it.labels]


def comment(it: FakeComment) -> Json:
    page = f"{thread_url(it.repository.threads[it.number])}#issuecomment-{it.id}"
    issue_url = f"{api_url(it.repository)}/issues/{it.number}"
    return _post(it, f"issues/comments/{it.id}", page) | {"issue_url": issue_url}


def _thread(it: FakeIssue, collection: str) -> Json:
    return _post(it, f"{collection}/{it.number}", thread_url(it)) | {
        "number": it.number,
        "title": it.title,
        "state": it.state,
        "locked": it.locked,
        "labels": labels(it),
        "assignees": [user(it.repository.site, login) for login in it.assignees],
        "milestone": None,
        "comments": len(it.comments),
        "comments_url": f"{api_url(it.repository)}/issues/{it.number}/comments",
        "closed_at": stamp(it.closed_at),
    }


def issue(it: FakeIssue) -> Json:
    fields = _thread(it, "issues")
    fields |= {"state_reason": it.state_reason, "repository_url": api_url(it.repository)}
    if isinstance(it, FakePull):
        links = {key: pull(it)[key] for key in ("url", "html_url", "diff_url", "merged_at")}
        fields |= {"pull_request": links, "draft": it.draft}
    return fields


def _branch(home: RepositoryContents, name: str, sha: str) -> Json:
    owner = user(home.site, home.owner)
    label = f"{home.owner}:{name}"
    return {"label": label, "ref": name, "sha": sha, "user": owner, "repo": repository(home)}


def pull(it: FakePull) -> Json:
    return _thread(it, "pulls") | {
        "issue_url": f"{api_url(it.repository)}/issues/{it.number}",
        "diff_url": f"{thread_url(it)}.diff",
        "head": _branch(it.head_repository, it.head, it.head_sha),
        "base": _branch(it.repository, it.base, it.base_sha),
        "draft": it.draft,
        "merged": it.merged,
        "merged_at": stamp(it.closed_at) if it.merged else None,
        "maintainer_can_modify": False,
        "requested_reviewers": [],
    }


def review(it: FakeReview) -> Json:
    page = f"{it.repository.html_url}/pull/{it.number}#pullrequestreview-{it.id}"
    return _post(it, f"pulls/{it.number}/reviews/{it.id}", page) | {
        "state": it.state,
        "commit_id": it.commit,
        "submitted_at": stamp(it.created_at),
        "pull_request_url": f"{api_url(it.repository)}/pulls/{it.number}",
    }


def review_comment(it: FakeReviewComment) -> Json:
    page = f"{it.repository.html_url}/pull/{it.number}#discussion_r{it.id}"
    return _post(it, f"pulls/comments/{it.id}", page) | {
        "pull_request_review_id": it.review_id,
        "pull_request_url": f"{api_url(it.repository)}/pulls/{it.number}",
        "commit_id": it.commit,
        "original_commit_id": it.commit,
        "path": it.path,
        "line": it.line,
        "original_line": it.line,
        "start_line": it.start_line,
        "side": it.side,
    }


def changed_file(it: FileChange) -> Json:
    return {
        "filename": it.path,
        "status": it.status,
        "additions": it.count("+"),
        "deletions": it.count("-"),
        "changes": it.count("+") + it.count("-"),
        **({"patch": it.patch} if it.patch else {}),
        **({"previous_filename": it.previous_path} if it.status == "renamed" else {}),
    }


def commit(home: RepositoryContents, it: Commit) -> Json:
    def account(email: str) -> Json | None:
        match = re.fullmatch(r"(?:\d+\+)?(.+)@users\.noreply\..+", email)
        return user(home.site, match[1] if match else None)

    return {
        "sha": it.sha,
        "url": f"{api_url(home)}/commits/{it.sha}",
        "html_url": f"{home.html_url}/commit/{it.sha}",
        "author": account(it.email),
        "committer": account(it.committer_email),
        "parents": [{"sha": parent} for parent in it.parents.split()],
        "commit": {
            "message": it.message,
            "tree": {"sha": it.tree},
            "author": {"name": it.name, "email": it.email, "date": it.date},
            "committer": {"name": it.committer_name, "email": it.committer_email, "date": it.date},
        },
    }


def run(it: WorkflowRun) -> Json:
    home = it.repository
    source = it.pull.head_repository if it.pull else home
    fields = _record(it, f"actions/runs/{it.id}")
    # GitHub does not link a run to a pull request from a fork.
    linked = [pull(it.pull)] if it.pull and source is home else []
    return fields | {
        "name": it.name,
        "display_title": it.pull.title if it.pull else it.name,
        "path": f".github/workflows/{it.name.lower()}.yml",
        "workflow_id": zlib.crc32(it.name.encode()),
        "run_number": home.runs.index(it) + 1,
        "run_attempt": 1,
        "event": "pull_request" if it.pull else "push",
        "status": "completed",
        "conclusion": it.conclusion,
        "head_branch": it.branch,
        "head_sha": it.sha,
        "actor": user(home.site, it.actor),
        "triggering_actor": user(home.site, it.actor),
        "pull_requests": [
            {key: link[key] for key in ("id", "number", "url", "head", "base")} for link in linked
        ],
        "repository": repository(home),
        "head_repository": repository(source),
        "html_url": f"{home.html_url}/actions/runs/{it.id}",
        "jobs_url": f"{fields['url']}/jobs",
        "logs_url": f"{fields['url']}/logs",
    }


def job(it: FakeJob) -> Json:
    outcome = {"status": "completed", "conclusion": it.conclusion}
    times = dict.fromkeys(("started_at", "completed_at"), stamp(it.created_at))
    return _record(it, f"actions/jobs/{it.id}") | {
        **outcome,
        **times,
        "name": it.name,
        "run_id": it.run_id,
        "run_attempt": 1,
        "html_url": f"{it.repository.html_url}/actions/runs/{it.run_id}/job/{it.id}",
        "steps": [{"name": f"Run {it.name}", "number": 1, **outcome, **times}],
    }
