"""The job's summary page. It is HTML blocks, inside which GitHub reads no Markdown."""

import json
from collections import defaultdict
from collections.abc import Sequence
from html import escape
from typing import Any

from flue_client import events
from flue_client.actions.maps import ItemFailed
from flue_client.core.formatting import dollars, duration
from flue_client.core.terminal import one_line, plain

# Together these keep the page under GitHub's 1 MiB, even if every character needs escaping.
MAX_ROWS = 100
MAX_CELL = 200
MAX_TEXT = 20_000


class Summary:
    def __init__(self) -> None:
        self._title = "flue"
        self._steps: dict[str | None, str] = {}
        self._ends: dict[str | None, events.StepFinished] = {}
        self._costs: defaultdict[str | None, float] = defaultdict(float)
        self._failed_items: list[tuple[str, str, str, str]] = []
        self._writes: list[tuple[str, str, str]] = []
        self._refusals: dict[tuple[str, str], None] = {}

    def add(self, event: events.Event) -> None:
        match event:
            case events.RunStarted():
                self._title = event.workflow + " (dry run)" * event.dry_run
            case events.StepStarted():
                self._steps[event.step] = f"{event.kind}: {event.label}"
            case events.StepFinished():
                self._ends[event.step] = event
            case ItemFailed():
                self._failed_items.append(
                    (f"item: {event.label}", f"failed: {event.error}", "", "")
                )
            case events.ModelUsed():
                self._costs[event.step] += event.usage.cost
            case events.WriteFinished():
                self._writes.append((event.service, event.action, event.target))
            case events.Refused():
                self._refusals[event.request, event.remedy] = None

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
        steps = [self._row(step) for step in self._steps]
        if len(steps) + len(self._failed_items) > MAX_ROWS:
            # Rows will be cut, and the failures matter most.
            steps.sort(key=lambda row: row[1] in ("done", "replayed"))
        steps[MAX_ROWS // 2 : MAX_ROWS // 2] = self._failed_items
        blocks = [
            f"<h2>{escape(one_line(self._title))}</h2>",
            f"<p>{self.totals(end)}</p>",
            _text("Reason" if end.status == "skipped" else "Error", end.error or ""),
            _text("Result", as_text(end.result)),
            _table("Steps", ("Step", "Outcome", "Time", "Cost"), steps),
            _table("Writes", ("Service", "Action", "Target"), self._writes),
            _table("Refused", ("Request", "To allow it"), list(self._refusals)),
        ]
        return "".join(f"{block}\n\n" for block in blocks if block)

    def _row(self, step: str | None) -> tuple[str, str, str, str]:
        cost = dollars(self._costs[step]) if step in self._costs else ""
        if not (end := self._ends.get(step)):
            return self._steps[step], "not finished", "", cost
        outcome = f"failed: {end.error}" if end.error else "replayed" if end.replayed else "done"
        return self._steps[step], outcome, duration(end.seconds), cost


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
