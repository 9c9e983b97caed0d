"""The mutations that `gh` sends, as the REST requests that do the same."""

import re
from dataclasses import dataclass, field
from typing import Any

from flue_client.proxies.github_proxy.api import Api, Node
from flue_client.proxies.policy import ProxyRequest
from flue_client.proxies.refusals import ProxyError

MAX_LABELS = 100
_THREAD, _ISSUE, _PULL = ("Issue", "PullRequest"), ("Issue",), ("PullRequest",)
_COMMENT, _REPOSITORY = ("IssueComment",), ("Repository",)


@dataclass(frozen=True)
class _Equivalent:
    """The REST request that does the same as a GraphQL mutation."""

    key: str
    """The input field that holds the target's id."""
    kinds: tuple[str, ...]
    route: str
    implied: dict[str, Any] = field(default_factory=dict)


def _on_pull(route: str, **implied: Any) -> _Equivalent:
    return _Equivalent("pullRequestId", _PULL, route, implied)


EQUIVALENTS = {
    "addComment": _Equivalent("subjectId", _THREAD, "POST issues/{}/comments"),
    "updateIssueComment": _Equivalent("id", _COMMENT, "PATCH issues/comments/{}"),
    "deleteIssueComment": _Equivalent("id", _COMMENT, "DELETE issues/comments/{}"),
    "addLabelsToLabelable": _Equivalent("labelableId", _THREAD, "POST issues/{}/labels"),
    "removeLabelsFromLabelable": _Equivalent("labelableId", _THREAD, "DELETE issues/{}/labels"),
    "replaceActorsForAssignable": _Equivalent("assignableId", _THREAD, "PATCH issues/{}"),
    "lockLockable": _Equivalent("lockableId", _THREAD, "PUT issues/{}/lock"),
    "unlockLockable": _Equivalent("lockableId", _THREAD, "DELETE issues/{}/lock"),
    "createIssue": _Equivalent("repositoryId", _REPOSITORY, "POST issues"),
    "updateIssue": _Equivalent("id", _ISSUE, "PATCH issues/{}"),
    "closeIssue": _Equivalent("issueId", _ISSUE, "PATCH issues/{}", {"state": "closed"}),
    "reopenIssue": _Equivalent("issueId", _ISSUE, "PATCH issues/{}", {"state": "open"}),
    "createPullRequest": _Equivalent("repositoryId", _REPOSITORY, "POST pulls"),
    "updatePullRequest": _on_pull("PATCH pulls/{}"),
    "closePullRequest": _on_pull("PATCH pulls/{}", state="closed"),
    "reopenPullRequest": _on_pull("PATCH pulls/{}", state="open"),
    "markPullRequestReadyForReview": _on_pull("PATCH pulls/{}", draft=False),
    "convertPullRequestToDraft": _on_pull("PATCH pulls/{}", draft=True),
    "addPullRequestReview": _on_pull("POST pulls/{}/reviews"),
    "requestReviews": _on_pull("POST pulls/{}/requested_reviewers"),
    "requestReviewsByLogin": _on_pull("POST pulls/{}/requested_reviewers"),
    "updatePullRequestBranch": _on_pull("PUT pulls/{}/update-branch"),
    "mergePullRequest": _on_pull("PUT pulls/{}/merge"),
    "enablePullRequestAutoMerge": _on_pull("PUT pulls/{}/merge"),
    "disablePullRequestAutoMerge": _on_pull("PATCH pulls/{}", auto_merge=None),
}
_REST_NAMES = {
    "baseRefName": "base",
    "headRefName": "head",
    "actorLogins": "assignees",
    "actorIds": "assignees",
    "assigneeIds": "assignees",
    "userLogins": "reviewers",
    "userIds": "reviewers",
    "milestoneId": "milestone",
    "threads": "comments",
}


async def as_rest(name: str, given: dict[str, Any], api: Api) -> list[ProxyRequest]:
    """A mutation as REST requests: one, or one for each label that is removed."""
    equivalent = EQUIVALENTS[name]
    target = await api.node(given.get(equivalent.key))
    if target.kind not in equivalent.kinds:
        raise ProxyError(
            400, f"The {equivalent.key} of {name} must name one of {equivalent.kinds}."
        )
    method, route = equivalent.route.format(target.name).split()
    path = (*target.root, *route.split("/"))
    body = await _rest_body(
        {key: given[key] for key in given if key != equivalent.key}, target, api
    )
    if name == "removeLabelsFromLabelable" and body.get("labels"):
        labels = body["labels"]
        return [
            ProxyRequest(method, (*path, it), {"labels": [it]}, ignore_case=True) for it in labels
        ]
    return [ProxyRequest(method, path, body | equivalent.implied, ignore_case=True)]


async def _rest_body(given: dict[str, Any], target: Node, api: Api) -> dict[str, Any]:
    body: dict[str, Any] = {}
    for key, value in given.items():
        if key == "labelIds" and value is not None:
            ids = value if isinstance(value, list) else [value]
            if len(ids) > MAX_LABELS:
                raise ProxyError(400, f"A request may name at most {MAX_LABELS} labels.")
            labels = [await api.node(label) for label in ids]
            if any((it.kind, it.repository) != ("Label", target.repository) for it in labels):
                raise ProxyError(400, "The labelIds must name labels of the target's repository.")
            body["labels"] = [label.name for label in labels]
        elif key in ("state", "stateReason") and isinstance(value, str):
            body[_snake_case(key)] = value.lower()
        elif key != "clientMutationId":
            body[_REST_NAMES.get(key) or _snake_case(key)] = value
    return body


def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", r"_\g<0>", name).lower()
