"""A write on its way out: its text made safe, and its entry for the gate."""

import json
import re
from contextlib import suppress
from typing import Any

from flue_client.gate import Write
from flue_client.github.text import safe_to_post
from flue_client.proxies.hub.api import Api
from flue_client.proxies.paths import Segments, spell
from flue_client.proxies.policy import Request
from flue_client.proxies.service import Rejected
from flue_client.secrets import Secrets

MAX_COMMENT_PAGES = 10
_ACTIONS = {
    r"POST /issues/(\d+)/comments": "comment",
    r"POST /issues/(\d+)/labels": "add_labels",
    r"DELETE /issues/(\d+)/labels/.*": "remove_label",
    r"PATCH /(?:issues|pulls)/(\d+)": "edit",
    r"POST /pulls/(\d+)/reviews": "review",
    r"POST /issues": "create_issue",
    r"POST /pulls": "open_pull",
}


async def made_safe(value: Any, path: Segments, api: Api, secrets: Secrets) -> Any:
    """`value` with no secret in any text, and with each `body` defused as Markdown."""
    mentions = "@" in json.dumps(value)
    participants = await _participants(path, api) if mentions else set()

    def defused(item: Any, key: str = "") -> Any:
        if isinstance(item, dict):
            return {name: defused(each, name) for name, each in item.items()}
        if isinstance(item, list):
            return [defused(each, key) for each in item]
        if key == "body" and isinstance(item, str):
            repository = api.site.repository
            return safe_to_post(
                item, secrets=secrets, participants=participants, repository=repository
            )
        return item

    return defused(secrets.redact(value))


def described(request: Request, via: str, api: Api) -> Write:
    """Named as `flue.github` names the same write, so that a summary shows both alike."""
    details = request.body if isinstance(request.body, dict) else {"json": request.body}
    details = {**details, "request": str(request), "via": via}
    if api.site.owns(request.path):
        for pattern, action in _ACTIONS.items():
            if found := re.fullmatch(pattern, f"{request.method} {spell(request.path[3:])}"):
                target = f"#{found[1]}" if found.groups() else api.site.repository.full_name
                return Write("github", action, target, details)
    return Write("github", request.method, spell(request.path), details)


async def _participants(path: Segments, api: Api) -> set[str]:
    """Who has written in the thread that `path` leads to, or is assigned to it."""
    people: list[Any] = []
    with suppress(Rejected):
        if thread := await _thread(path, api):
            issue = await api.get(thread)
            people += [issue.get("user"), *(issue.get("assignees") or [])]
            for page in range(min(-(-issue.get("comments", 0) // 100), MAX_COMMENT_PAGES)):
                comments = await api.get((*thread, "comments"), f"?per_page=100&page={page + 1}")
                people += [comment.get("user") for comment in comments]
    return {person["login"] for person in people if person}


async def _thread(path: Segments, api: Api) -> Segments | None:
    match path:
        case ("repos", owner, name, "issues", "comments", _):
            number = (await api.get(path))["issue_url"].rpartition("/")[2]
            return ("repos", owner, name, "issues", number)
        case ("repos", owner, name, "issues" | "pulls", number, *_) if number.isdecimal():
            return ("repos", owner, name, "issues", number)
    return None
