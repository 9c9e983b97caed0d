"""Reading issues, pull requests and labels, cleaned and cut to suit a prompt."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TypeVar

from flue_client.github import models
from flue_client.github.context import GitHubContext
from flue_client.github_api.connection import Connection, Json
from flue_client.github_api.people import author_of, is_bot
from flue_client.github_api.text import cut, read_marker, readable, visible

A = TypeVar("A", bound=models.Authored)

BODY_CHARACTERS = 20_000
COMMENT_CHARACTERS = 8_000
THREAD_CHARACTERS = 60_000
FILE_DIFF_CHARACTERS = 30_000
DIFF_CHARACTERS = 150_000
_OPENING_COMMENTS = 3
_FIELDS_OF_A_COMMENT = 200
_SEARCH_CHARACTERS = 200


async def issue(context: GitHubContext, number: int, bots: bool) -> models.Issue:
    found = await context.connection.get(f"issues/{number}")
    comments, missing = _shorten(await _comments(context, number), bots)
    return models.Issue(
        **await _thread(context, found),
        comment_count=found.get("comments", 0),
        is_pull=bool(found.get("pull_request")),
        comments=comments,
        note=_left_out({"comments": missing}),
    )


async def pull(context: GitHubContext, number: int, bots: bool) -> models.Pull:
    connection, path = context.connection, f"pulls/{number}"
    found = await connection.get(path)
    said, files, reviewed, remarked = await asyncio.gather(
        _comments(context, number),
        connection.all(f"{path}/files"),
        connection.all(f"{path}/reviews"),
        connection.all(f"{path}/comments"),
    )
    comments, missing_comments = _shorten(said, bots)
    submitted = [await _review(context, item) for item in reviewed if item["state"] != "PENDING"]
    reviews, missing_reviews = _shorten(submitted, bots)
    inline, missing_inline = _shorten([await _inline(context, item) for item in remarked], bots)
    missing = {
        "comments": missing_comments + missing_inline,
        "reviews": missing_reviews,
        "files": max(0, found.get("changed_files", 0) - len(files)),
    }
    return models.Pull(
        **await _pull_summary(context, found),
        files=[models.ChangedFile(path=file["filename"], **file) for file in files],
        diff=cut("".join(map(_file_diff, files)), DIFF_CHARACTERS),
        comments=comments,
        reviews=reviews,
        review_comments=inline,
        note=_left_out(missing),
    )


async def issues(
    context: GitHubContext,
    *,
    state: str,
    labels: list[str],
    since: str | None,
    author: str | None,
    search: str | None,
    limit: int | None,
) -> list[models.IssueSummary]:
    connection = context.connection
    if search is None:
        named = ",".join(labels) or None
        items = connection.pages("issues", state=state, labels=named, since=since, creator=author)
    else:
        # Only words get through, so that the text cannot name another repository.
        words = " ".join(re.findall(r"\w+", search.lower()))
        if len(words) > _SEARCH_CHARACTERS:
            words = words[:_SEARCH_CHARACTERS].rsplit(" ", 1)[0]
        if not words:
            return []
        terms = [words, f"repo:{connection.repository.full_name}", "is:issue"]
        terms += [f'label:"{label.replace(chr(34), "")}"' for label in labels]
        terms += [f"state:{state}"] * (state != "all") + [f"updated:>={since}"] * bool(since)
        terms += [f"author:{author}"] * bool(author)
        items = connection.pages("/search/issues", inside="items", q=" ".join(terms))
    return [
        models.IssueSummary(**await _thread(context, item), comment_count=item["comments"])
        async for item in _first(items, limit, lambda item: not item.get("pull_request"))
    ]


async def pulls(
    context: GitHubContext,
    *,
    state: str,
    labels: list[str],
    base: str | None,
    head: str | None,
    limit: int | None,
) -> list[models.PullSummary]:
    wanted = {label.casefold() for label in labels}

    def labelled(item: Json) -> bool:
        return wanted <= {label["name"].casefold() for label in item["labels"]}

    head = head and qualified_branch(context.connection, head)
    items = context.connection.pages("pulls", state=state, base=base, head=head)
    return [
        models.PullSummary(**await _pull_summary(context, item))
        async for item in _first(items, limit, labelled)
    ]


async def labels(context: GitHubContext) -> list[models.Label]:
    return [
        models.Label(name=item["name"], description=visible(item.get("description") or ""))
        for item in await context.connection.all("labels")
    ]


def qualified_branch(connection: Connection, branch: str) -> str:
    """The branch as `owner:branch`, since GitHub ignores a `head` filter without the owner."""
    owner = connection.repository.full_name.partition("/")[0]
    return branch if ":" in branch else f"{owner}:{branch}"


def from_fork(pull: Json) -> bool:
    source = pull["head"].get("repo") or {}
    return bool(source.get("full_name") != pull["base"]["repo"]["full_name"])


async def own_mark(context: GitHubContext, item: Json) -> tuple[str | None, str] | None:
    """The key and the write id, if this workflow wrote the item."""
    mark = read_marker(item.get("body"))
    if mark and mark[0] == context.workflow and author_of(item) == await context.connection.login():
        return mark[1:]
    return None


async def _first(
    items: AsyncIterator[Json], limit: int | None, wanted: Callable[[Json], bool]
) -> AsyncIterator[Json]:
    # An issue opened during the sweep pushes another onto the next page as well.
    seen = set()
    async for item in items:
        if wanted(item) and item["number"] not in seen:
            seen.add(item["number"])
            yield item
            if len(seen) == limit:
                return


async def _authored(context: GitHubContext, item: Json, limit: int = COMMENT_CHARACTERS) -> Json:
    mark = await own_mark(context, item)
    role = "bot" if is_bot(item.get("user")) else item.get("author_association") or "none"
    return {
        "author": author_of(item),
        "role": role.lower(),
        "body": cut(readable(item.get("body")), limit),
        "url": item["html_url"],
        "mine": mark is not None,
        "key": mark[0] if mark else None,
    }


async def _thread(context: GitHubContext, item: Json) -> Json:
    return {
        **await _authored(context, item, BODY_CHARACTERS),
        **{field: item[field] for field in ("number", "state", "created_at", "updated_at")},
        "title": visible(item["title"]),
        "labels": [label["name"] for label in item.get("labels") or ()],
        "assignees": [user["login"] for user in item.get("assignees") or () if user],
    }


async def _pull_summary(context: GitHubContext, item: Json) -> Json:
    return {
        **await _thread(context, item),
        "draft": item.get("draft", False),
        "merged": bool(item.get("merged_at")),
        "base": item["base"]["ref"],
        "head": item["head"]["ref"],
        "head_sha": item["head"]["sha"],
        "from_fork": from_fork(item),
    }


async def _comments(context: GitHubContext, number: int) -> list[models.Comment]:
    return [
        models.Comment(**await _comment(context, item))
        async for item in context.connection.pages(f"issues/{number}/comments")
    ]


async def _comment(context: GitHubContext, item: Json) -> Json:
    return {**await _authored(context, item), "id": item["id"], "created_at": item["created_at"]}


async def _inline(context: GitHubContext, item: Json) -> models.InlineComment:
    fields = await _comment(context, item)
    return models.InlineComment(**fields, path=item["path"], line=item.get("line"))


async def _review(context: GitHubContext, item: Json) -> models.Review:
    fields = await _authored(context, item)
    return models.Review(**fields, state=item["state"].lower(), commit=item.get("commit_id"))


def _shorten(thread: Sequence[A], bots: bool) -> tuple[list[A], int]:
    """Cut a thread to its opening, its newest and the workflow's own, and count the rest."""
    items = [item for item in thread if bots or item.mine or item.role != "bot"]
    positions = range(len(items))
    kept, room = set(), THREAD_CHARACTERS
    for index in (*positions[:_OPENING_COMMENTS], *reversed(positions[_OPENING_COMMENTS:])):
        room -= len(items[index].body) + _FIELDS_OF_A_COMMENT
        if room >= 0 or items[index].mine:
            kept.add(index)
    return [items[index] for index in sorted(kept)], len(items) - len(kept)


def _left_out(counts: dict[str, int]) -> str | None:
    parts = [f"{count} {what}" for what, count in counts.items() if count]
    return f"Left out for length: {', '.join(parts)}." if parts else None


def _file_diff(file: Json) -> str:
    name = file["filename"]
    old_name = file.get("previous_filename") or name
    before = "/dev/null" if file["status"] == "added" else f"a/{old_name}"
    after = "/dev/null" if file["status"] == "removed" else f"b/{name}"
    patch = file.get("patch") or "[no diff: the file is binary, too large or only renamed]"
    return f"--- {before}\n+++ {after}\n{cut(patch, FILE_DIFF_CHARACTERS)}\n"
