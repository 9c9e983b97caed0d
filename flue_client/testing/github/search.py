"""Issue search: whole words, quoted phrases and the common qualifiers."""

import re

from flue_client.testing.github.access import Token, can_see
from flue_client.testing.github.records import FakeIssue, FakePull
from flue_client.testing.github.refusals import invalid
from flue_client.testing.github.site import FakeSite

_TERM = re.compile(r'(-?)(?:(\w+):)?(?:"([^"]*)"|([^\s()]+))')
_LOGIC = ("AND", "OR", "NOT")


def search(site: FakeSite, token: Token | None, query: str) -> list[FakeIssue]:
    """Newest first."""
    terms = [(sign, key, quoted or bare) for sign, key, quoted, bare in _TERM.findall(query)]
    words = [value for _, key, value in terms if not key]
    if not terms or len(" ".join(words)) > 256:
        raise invalid("Search", "q", "The search is empty or longer than 256 characters.")
    if sum(word in _LOGIC for word in words) > 5:
        raise invalid("Search", "q", "More than five AND / OR / NOT operators were used.")
    places = ",".join(value for _, key, value in terms if key == "in") or "title,body,comments"
    filters = [term for term in terms if term[1] not in ("", "in", "sort")]
    matches = [
        thread
        for repository in site.repositories.values()
        if can_see(token, repository)
        for thread in repository.threads.values()
        if all(_qualifies(thread, key, value.lower()) != bool(sign) for sign, key, value in filters)
        and _mentions(thread, words, places)
    ]
    return sorted(matches, key=lambda thread: thread.id, reverse=True)


def _qualifies(thread: FakeIssue, key: str, value: str) -> bool:
    pull = thread if isinstance(thread, FakePull) else None
    kinds = ["pr", "pull-request"] if pull else ["issue"]
    flags = [flag for flag in ("draft", "merged") if getattr(pull, flag, False)]
    facts = {
        "repo": [thread.repository.full_name],
        "org": [thread.repository.owner],
        "user": [thread.repository.owner],
        "is": [*kinds, *flags, thread.state],
        "type": kinds,
        "state": [thread.state],
        "label": thread.labels,
        "no": [name[:-1] for name in ("labels", "assignees") if not getattr(thread, name)],
        "author": [re.sub(r"(.*)\[bot\]", r"app/\1", thread.author or ""), thread.author or ""],
        "assignee": thread.assignees,
        "head": [pull.head] if pull else [],
        "base": [pull.base] if pull else [],
    }
    if key not in facts:
        raise invalid("Search", "q", f"This fake does not know the qualifier {key}:.")
    return value in map(str.lower, facts[key])


def _mentions(thread: FakeIssue, words: list[str], places: str) -> bool:
    comments = "\n".join(comment.body for comment in thread.comments)
    parts = {"title": thread.title, "body": thread.body or "", "comments": comments}
    text = "\n".join(parts.get(place, "") for place in places.split(","))
    hits = (
        re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.IGNORECASE)
        for word in words
        if word not in _LOGIC
    )
    return any(hits) if "OR" in words else all(hits)
