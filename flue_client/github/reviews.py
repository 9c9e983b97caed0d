"""A review of a pull request, which does not repeat what the workflow said before."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from typing import Any

from flue_client.core.errors import ConfigError
from flue_client.github.calls import (
    GitHubCalls,
    checked,
    checked_number,
)
from flue_client.github.context import GitHubContext
from flue_client.github.discussion import posted
from flue_client.github.models import Posted, ReviewComment
from flue_client.github.permissions import needs
from flue_client.github.posting import Mark, required, safe
from flue_client.github.reads import own_mark
from flue_client.github_api.connection import Json
from flue_client.github_api.people import people

_HUNK = re.compile(r"^@@ -\d+(?:,\d+)? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


class ReviewWrites(GitHubCalls):
    """The methods of `flue.github` that write reviews."""

    @needs(write=("pull-requests",))
    async def review(
        self,
        number: int,
        body: str,
        comments: Sequence[ReviewComment | Mapping[str, Any] | object] = (),
        *,
        key: str | None = "main",
    ) -> Posted:
        """Review a pull request. Each comment has a `path`, a `line` and a `body`."""
        remarks = [dict(item) for item in checked("comments", list[ReviewComment], comments)]
        inputs = {"number": checked_number(number), "body": body, "comments": remarks, "key": key}
        return await self._step("review", review, **inputs)


async def review(
    context: GitHubContext, number: int, body: str, comments: Sequence[Json], key: str | None
) -> Posted:
    """One review for each commit and key. A further one is posted only for new remarks."""
    if not required(body, "review", blank=True).strip() and not comments:
        raise ConfigError("The review is empty; give it a body or comments.")
    connection, path = context.connection, f"pulls/{number}"
    pull = await connection.get(path)
    head = pull["head"]["sha"]
    files, reviews, remarks, talk = await asyncio.gather(
        *(connection.all(f"{path}/{part}") for part in ("files", "reviews", "comments")),
        connection.all(f"issues/{number}/comments"),
    )
    mark = Mark.of(context, key)
    participants = people(pull, [*reviews, *remarks, *talk])
    inline, outside = _place([ReviewComment(**item) for item in comments], files)
    fresh = await _unsaid(Mark(context, mark.key), inline, remarks, participants)
    marked = [item for item in reviews if await mark.is_on(item)]
    earlier = next((item for item in reversed(marked) if item["commit_id"] == head), None)
    said = "".join(item["body"] for item in marked if item["commit_id"] != head)
    moved = [_quoted(context, comment, participants) for comment in outside]
    parts = [safe(context, body, participants), *(part for part in moved if part not in said)]
    text = mark.fit("\n\n".join(parts).strip("\n"), participants)
    signed = {"body": mark.sign(text)}

    async def find_new() -> Json | None:
        known = {item["id"] for item in reviews}
        listed = connection.pages(f"{path}/reviews")
        return await mark.find(item async for item in listed if item["id"] not in known)

    async def perform() -> Json:
        if earlier and not fresh:
            if earlier["body"] != signed["body"]:
                await connection.change("PUT", f"{path}/reviews/{earlier['id']}", signed)
            return posted(earlier, created=False)
        sign = Mark(context, mark.key).sign
        lines = [{**item, "side": "RIGHT", "body": sign(item["body"])} for item in fresh]
        new = {**signed, "commit_id": head, "event": "COMMENT", "comments": lines}
        return posted(await connection.create(f"{path}/reviews", new, find_new), created=True)

    def dry_run_answer() -> Json:
        return posted(earlier or {**pull, "id": 0}, created=bool(fresh) or not earlier)

    details = {"body": text, "comments": fresh, "key": mark.key}
    return Posted(**await context.send("review", f"#{number}", details, perform, dry_run_answer))


def _place(
    comments: Sequence[ReviewComment], files: Sequence[Json]
) -> tuple[list[ReviewComment], list[ReviewComment]]:
    """Split comments into those on a line of the diff and those that GitHub would refuse."""
    hunks = {
        file["filename"]: [
            range(int(start), int(start) + int(length or 1))
            for start, length in _HUNK.findall(file.get("patch") or "")
        ]
        for file in files
    }
    inline: list[ReviewComment] = []
    outside: list[ReviewComment] = []
    for comment in dict.fromkeys(comments):
        required(comment.body, f"comment on {comment.path}")
        in_diff = any(comment.line in hunk for hunk in hunks.get(comment.path, ()))
        (inline if in_diff else outside).append(comment)
    return inline, outside


async def _unsaid(
    mark: Mark, comments: Sequence[ReviewComment], remarks: Sequence[Json], participants: set[str]
) -> list[Json]:
    """The remarks not made before. Lines move, so they are compared by file and text."""
    said = {(item["path"], item["body"]) for item in remarks if await own_mark(mark.context, item)}
    wanted = [{**dict(item), "body": mark.fit(item.body, participants)} for item in comments]
    return [item for item in wanted if (item["path"], mark.sign(item["body"])) not in said]


def _quoted(context: GitHubContext, comment: ReviewComment, participants: set[str]) -> str:
    place = re.sub(r"[`\s]", " ", f"{comment.path}:{comment.line}")
    return safe(context, f"`{place}`\n\n{comment.body}", participants)
