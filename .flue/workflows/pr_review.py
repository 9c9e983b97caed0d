"""Review a pull request with inline comments, and say nothing twice."""

import re

from pydantic import BaseModel, Field

from flue_client import FlueClient, on
from flue_client.github.models import ReviewComment

triggers = [
    on.pull_request("opened", "synchronize", "reopened", "ready_for_review"),
    on.comment("/review", where="pull_request"),
]
# The reviewer only reads, so nothing is installed and none of the pull request's code runs.
config = {"max_cost": 2, "setup": [], "network": []}

MAX_COMMENTS = 10
GENERATED = re.compile(r"(\.lock|-lock\.(json|yaml)|go\.sum|\.min\.(js|css)|\.snap)$")


class Review(BaseModel):
    summary: str = Field(min_length=1)
    comments: list[ReviewComment]


async def run(flue: FlueClient, pr_number: int) -> Review | None:
    pull = await flue.github.pull(pr_number)
    reviewed = [review.commit for review in pull.reviews if review.mine]
    unasked = flue.event and flue.event.kind == "pull_request"
    if unasked and (pull.draft or pull.state != "open" or pull.head_sha in reviewed):
        flue.log("It is a draft, closed, or reviewed already.")
        return None

    args = {
        "title": pull.title,
        "description": pull.body,
        "diff": numbered(pull.diff),
        "said": [
            {"path": it.path, "line": it.line, "body": it.body[:500]} for it in pull.review_comments
        ],
    }
    # Only a person with write access can give the command, so what follows it is an instruction.
    focus = flue.event.text if flue.event else None
    async with flue.worktree() as copy:
        await copy.github.checkout(pr_number)
        review = await copy.skill(
            "review", args=args, result=Review, tools=["read", "grep", "glob"], instructions=focus
        )

    taken = {(it.path, it.line) for it in pull.review_comments if it.mine}
    fresh = [it for it in review.comments if (it.path, it.line) not in taken]
    review.comments = fresh[:MAX_COMMENTS]
    if review.comments or not (unasked and reviewed):
        await flue.github.review(pr_number, review.summary, review.comments)
    return review


def numbered(diff: str) -> str:
    """The diff without generated files, and with line numbers, which models miscount."""
    lines = []
    for file in re.split(r"^(?=--- .*\n\+\+\+ )", diff, flags=re.MULTILINE):
        header, *hunks = re.split(r"^(?=@@ )", file, flags=re.MULTILINE)
        lines.append(header.rstrip())
        for hunk in [] if GENERATED.search(header.rstrip()) else hunks:
            title, *body = hunk.rstrip("\n").split("\n")
            number = int(re.findall(r"\+(\d+)", f"{title}+0")[0])
            lines.append(title)
            for line in body:
                is_new = line.startswith(("+", " "))
                lines.append(f"{number}{line}" if is_new else line)
                number += is_new
    return "\n".join(lines).strip()
