"""The job's summary page. It is HTML blocks, inside which GitHub reads no Markdown."""

import json
from collections.abc import Sequence
from html import escape
from typing import Any

from flue_client import events
from flue_client.core.formatting import dollars, duration
from flue_client.core.terminal import one_line, plain
from flue_client.core.usage import Usage
from flue_client.report.steps import StepNode, StepTree

# Together these keep the page under GitHub's 1 MiB, even if every character needs escaping.
MAX_ROWS = 100
MAX_CELL = 200
MAX_TEXT = 20_000

Row = tuple[str, str, str, str]


class JobSummary:
    """The page's tables of steps, writes and refusals."""

    def __init__(self, tree: StepTree[StepNode]) -> None:
        self._tree = tree
        self._rows: dict[str | None, Row] = {}
        self._failed_items: list[Row] = []

    def update(self, step: StepNode) -> None:
        """Give a step its row, or bring that up to date."""
        usage = step.usage if step.progress else step.own_usage
        outcome, seconds = "not finished", ""
        if end := step.end:
            success = "replayed" if end.replayed else "done"
            outcome = f"failed: {end.error}" if end.error else success
            seconds = duration(end.seconds)
        cost = dollars(usage.cost) if usage != Usage() else ""
        self._rows[step.start.step] = f"{step.kind}: {step.label}", outcome, seconds, cost

    def add_failed_item(self, label: str, error: str) -> None:
        self._failed_items.append((f"item: {label}", f"failed: {error}", "", ""))

    def totals(self, end: events.RunFinished) -> str:
        usage = end.usage
        unpriced = (
            f" and {usage.unpriced_tokens:,} unpriced tokens" if usage.unpriced_tokens else ""
        )
        return (
            f"{end.status.capitalize()} after {duration(end.seconds)}. Model requests: "
            f"{usage.requests}, tokens: {usage.tokens:,}, cost: {dollars(usage.cost)}{unpriced}."
        )

    def html(self, end: events.RunFinished) -> str:
        for step in self._tree.open.values():
            if not step.outermost_map:
                self.update(step)
        run, steps = self._tree.start, list(self._rows.values())
        title = run.workflow + " (dry run)" * run.dry_run if run else "flue"
        writes = [(write.service, write.action, write.target) for write in self._tree.writes]
        refusals = dict.fromkeys((it.request, it.remedy) for it in self._tree.refusals)
        if len(steps) + len(self._failed_items) > MAX_ROWS:
            # Rows will be cut, and the failures matter most.
            steps.sort(key=lambda row: row[1] in ("done", "replayed"))
        steps[MAX_ROWS // 2 : MAX_ROWS // 2] = self._failed_items
        blocks = [
            f"<h2>{escape(one_line(title))}</h2>",
            f"<p>{self.totals(end)}</p>",
            _text("Reason" if end.status == "skipped" else "Error", end.error or ""),
            _text("Result", as_text(end.result)),
            _table("Steps", ("Step", "Outcome", "Time", "Cost"), steps),
            _table("Writes", ("Service", "Action", "Target"), writes),
            _table("Refused", ("Request", "To allow it"), list(refusals)),
        ]
        return "".join(f"{block}\n\n" for block in blocks if block)


def as_text(value: Any) -> str:
    """Text as it is, nothing for `None`, and anything else as JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def _text(title: str, text: str) -> str:
    shown = plain(text[:MAX_TEXT]) + "\n[The rest was cut.]" * (len(text) > MAX_TEXT)
    return f"<h3>{title}</h3>\n\n<pre>{escape(shown)}</pre>" if text else ""


def _table(title: str, head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    if not rows:
        return ""
    # In <code>, GitHub makes no link of an address, a number or a name.
    lines = ["".join(f"<th>{name}</th>" for name in head)] + [
        "".join(f"<td><code>{escape(one_line(cell, MAX_CELL))}</code></td>" for cell in row)
        for row in rows[:MAX_ROWS]
    ]
    body = "".join(f"<tr>{line}</tr>\n" for line in lines).replace("<code></code>", "")
    more = f"<p>{len(rows) - MAX_ROWS:,} more are in the log.</p>" * (len(rows) > MAX_ROWS)
    return f"<h3>{title}</h3>\n<table>\n{body}</table>{more}"
