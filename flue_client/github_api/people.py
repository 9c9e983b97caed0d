"""The accounts in GitHub's JSON: authors, bots, and who takes part in a thread."""

from collections.abc import Iterable
from typing import Any


def author_of(item: dict[str, Any]) -> str:
    return str((item.get("user") or {}).get("login", "ghost"))


def is_bot(user: dict[str, Any] | None) -> bool:
    user = user or {}
    return user.get("type") == "Bot" or user.get("login", "").endswith("[bot]")


def people(thread: dict[str, Any], comments: Iterable[dict[str, Any]]) -> set[str]:
    """The logins that may be mentioned in a thread."""
    asked = [*(thread.get("assignees") or ()), *(thread.get("requested_reviewers") or ())]
    return {*map(author_of, [thread, *comments]), *(user["login"] for user in asked if user)}
