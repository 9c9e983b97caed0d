"""A run's journal, arranged for reading: steps inside steps, each with its transcript."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from flue_client import events
from flue_client.core.errors import ConfigError
from flue_client.core.terminal import as_displayed
from flue_client.core.usage import Usage
from flue_client.store.journal import read_journal
from flue_client.store.logs import Locked, Store
from flue_client.store.runs import log_of

Content = list[dict[str, Any]]
Status = events.Status | Literal["running", "killed"]
Outcome = Literal["done", "failed", "unfinished", "discarded"]

MARKS: dict[Outcome, str] = {"done": "✓", "failed": "✗", "unfinished": "…", "discarded": "↺"}


@dataclass
class Message:
    """What the model was told."""

    content: Content
    summary: bool


@dataclass
class Call:
    name: str
    arguments: dict[str, Any]
    content: Content | None = None
    failed: bool = False

    @property
    def subject(self) -> str:
        """What tells it from other calls of its tool: the command, the path or the pattern."""
        texts = (value for value in self.arguments.values() if isinstance(value, str))
        return next(texts, as_text(self.arguments, indent=None))


@dataclass
class Turn:
    number: int
    usage: Usage
    content: Content
    """The reply, without its calls."""
    calls: list[Call]


@dataclass
class FileDiff:
    path: str
    lines: list[str]

    def count(self, sign: Literal["+", "-"]) -> int:
        return sum(line.startswith(sign) for line in self.lines)


@dataclass
class Change:
    number: int
    checkout: str
    steps: list[Step]
    files: list[FileDiff]

    @property
    def remark(self) -> str | None:
        if self.steps and all(step.discarded for step in self.steps):
            return "discarded"
        return None if self.checkout == "main" else "in a worktree"


Entry = Message | Turn | Change | events.Event


@dataclass(eq=False)
class Step:
    number: int
    kind: str
    label: str
    inputs: dict[str, Any]
    spans: list[tuple[float, float]] = field(default_factory=list)
    """When it was at work, on the run's clock."""
    end: events.StepFinished | None = None
    discarded: bool = False
    own_usage: Usage = field(default_factory=Usage)
    setup: events.SetupChanged | None = None
    turns: list[Turn] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    parent: Step | None = None
    children: list[Step] = field(default_factory=list)

    @property
    def outcome(self) -> Outcome:
        if self.discarded:
            return "discarded"
        if self.end is None:
            return "unfinished"
        return "failed" if self.end.error else "done"

    @property
    def remark(self) -> str | None:
        if self.discarded or not self.end:
            return self.outcome
        return "replayed" if self.end.replayed else None

    @property
    def exit_code(self) -> int | None:
        return self.result.get("exit_code") if self.kind == "shell" and self.result else None

    @cached_property
    def result(self) -> Any:
        """What of it is worth showing. A map's is in its items."""
        result = self.end.result if self.end and self.kind != "map" else None
        if self.kind != "shell" or not result:
            return result
        said = {name: value for name, value in result.items() if value is not False}
        return said | {name: as_displayed(said[name]) for name in ("stdout", "stderr")}

    @property
    def seconds(self) -> float:
        return sum(end - start for start, end in self.spans)

    @cached_property
    def usage(self) -> Usage:
        """With that of the steps inside it."""
        inner = (child.usage for child in self.children if child.usage.requests)
        return sum(inner, self.own_usage)


@dataclass
class Attempt:
    began: float
    """In seconds since the epoch."""
    offset: float
    """On the run's clock, which stands still between attempts."""
    seconds: float = 0.0
    end: events.RunFinished | None = None


@dataclass
class Summary:
    """What a list of runs shows."""

    start: events.RunStarted
    attempts: list[Attempt]
    usage: Usage
    """Of all attempts, discarded work included."""
    running: bool

    @property
    def end(self) -> events.RunFinished | None:
        return self.attempts[-1].end

    @property
    def status(self) -> Status:
        if self.end:
            return self.end.status
        return "running" if self.running else "killed"

    @property
    def seconds(self) -> float:
        return self.attempts[-1].offset + self.attempts[-1].seconds

    def add(self, at: float, event: events.Event) -> None:
        match event:
            case events.RunStarted():
                self.attempts.append(Attempt(at, self.seconds))
            case events.ModelUsed():
                self.usage += event.usage
            case events.RunFinished():
                self.attempts[-1].end = event
        attempt = self.attempts[-1]
        attempt.seconds = max(attempt.seconds, at - attempt.began)


class Report:
    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        self.steps: list[Step] = []
        """The outermost ones."""
        self.writes: list[tuple[Step | None, events.WriteFinished]] = []
        self.refusals: list[tuple[Step | None, events.Refused]] = []
        self.notes: list[events.Note] = []
        """Those from outside any step."""
        self.changes: list[Change] = []
        self._count = 0
        self._current: dict[str | None, Step] = {}
        self._open: dict[Step, events.StepFinished | None] = {}
        self._calls: dict[tuple[Step, str], Call] = {}
        self._unclaimed: dict[Step, Usage] = {}

    def add(self, at: float, event: events.Event) -> None:
        if isinstance(event, events.RunStarted):
            self.close()
        self.summary.add(at, event)
        step = self._current.get(event.step)
        match event:
            case events.StepStarted():
                self._start(event)
            case events.StepFinished() if step in self._open:
                self._finish(step, event)
            case events.StepsDropped():
                self._drop(event.steps)
            case events.CheckoutChanged(restoring=False) if event.diff:
                self._change(event)
            case events.WriteFinished():
                self.writes.append((step, event))
            case events.Refused():
                self.refusals.append((step, event))
            case events.Note() if not step:
                self.notes.append(event)
        if step:
            self._transcribe(step, event)

    def close(self) -> None:
        """End the spans of the steps that an attempt left open."""
        for step in list(self._open):
            self._stop_clock(step)

    def _start(self, event: events.StepStarted) -> None:
        if not (step := self._current.get(event.step)):
            self._count += 1
            step = Step(self._count, event.kind, event.label, event.inputs)
            self._current[event.step] = step
        parent = self._current.get(event.parent)
        if not step.spans or step.parent is not parent:
            if step.parent:  # It outlived a parent that was discarded.
                step.parent.children.remove(step)
            step.parent = parent
            (parent.children if parent else self.steps).append(step)
        self._open[step], step.end = step.end, None
        step.spans.append((self.summary.seconds, self.summary.seconds))

    def _finish(self, step: Step, event: events.StepFinished) -> None:
        earlier = self._open[step]
        self._stop_clock(step)
        step.end = event
        if event.replayed and earlier:
            step.spans.pop()

    def _stop_clock(self, step: Step) -> None:
        del self._open[step]
        step.spans[-1] = (step.spans[-1][0], self.summary.seconds)

    def _drop(self, ids: list[str]) -> None:
        """The old work stays in the report, since it was paid for."""
        for key in ids:
            if step := self._current.pop(key, None):
                step.discarded = True

    def _change(self, event: events.CheckoutChanged) -> None:
        steps = [self._current[key] for key in event.steps if key in self._current]
        change = Change(len(self.changes) + 1, event.checkout, steps, list(_by_file(event.diff)))
        self.changes.append(change)
        for step in steps:
            step.entries.append(change)

    def _transcribe(self, step: Step, event: events.Event) -> None:
        match event:
            case events.ModelUsed():
                step.own_usage += event.usage
                self._unclaimed[step] = self._unclaimed.get(step, Usage()) + event.usage
            case events.SetupChanged():
                step.setup = event
            case events.MessageAdded(message={"role": "assistant", "content": content}):
                self._reply(step, _blocks(content))
            case events.MessageAdded():
                step.entries.append(Message(_blocks(event.message["content"]), event.restart))
            case events.ToolFinished() if call := self._calls.get((step, event.call_id)):
                call.content, call.failed = _blocks(event.content), event.is_error
            case events.Note() | events.Refused() | events.WriteFinished() | events.OutputSaved():
                step.entries.append(event)

    def _reply(self, step: Step, content: Content) -> None:
        turn = Turn(len(step.turns) + 1, self._unclaimed.pop(step, Usage()), [], [])
        for block in content:
            if block["type"] in ("tool_use", "server_tool_use"):
                turn.calls.append(Call(block["name"], block["input"]))
                self._calls[step, block["id"]] = turn.calls[-1]
            elif call := self._calls.get((step, block.get("tool_use_id", ""))):
                call.content = _blocks(as_text(block.get("content")))
            elif block.get(block["type"]) != "" and block["type"] != "redacted_thinking":
                turn.content.append(block)
        step.turns.append(turn)
        step.entries.append(turn)


async def load_summary(store: Store, run_id: str) -> Summary:
    summary, rest = await _open(store, run_id)
    for at, event in rest:
        summary.add(at, event)
    return summary


async def load_report(store: Store, run_id: str) -> Report:
    summary, rest = await _open(store, run_id)
    report = Report(summary)
    for at, event in rest:
        report.add(at, event)
    report.close()
    return report


def exported(store: Store, run_id: str) -> Iterator[bytes]:
    """The record as one file, which `flue replay` takes."""
    return (line + b"\n" for line in store.read(log_of(run_id)))


def cache_hits(usage: Usage) -> str:
    """The share of the input that was read from the cache."""
    sent = usage.tokens - usage.output_tokens
    return f"{usage.cache_read_tokens / sent:.0%}" if sent else ""


def as_text(value: object, indent: int | None = 2) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent)


async def _open(store: Store, run_id: str) -> tuple[Summary, Iterable[tuple[float, events.Event]]]:
    log = log_of(run_id)
    # Asked first, or a run that ends while we read would pass for killed.
    try:
        async with store.lock(log, wait=False):
            running = False
    except Locked:
        running = True
    journal = read_journal(store.read(log), log)
    for at, event in journal:
        if isinstance(event, events.RunStarted):
            return Summary(event, [Attempt(at, 0.0)], Usage(), running), journal
    raise ConfigError(f"Run {run_id} has recorded nothing.")


def _blocks(content: str | Content) -> Content:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _by_file(diff: str) -> Iterator[FileDiff]:
    for section in f"\n{diff}".rstrip("\n").split("\ndiff --git ")[1:]:
        header, hunk, hunks = section.partition("\n@@")
        names, *facts = header.split("\n")
        renamed = [
            fact.removeprefix("rename to ") for fact in facts if fact.startswith("rename to")
        ]
        # Both halves of `a/PATH b/PATH` are the same, whatever spaces the path has.
        path = renamed[0] if renamed else names[len(names) // 2 + 1 :].replace("b/", "", 1)
        shown = [fact for fact in facts if not fact.startswith(("index ", "--- ", "+++ "))]
        yield FileDiff(path, shown + (f"@@{hunks}".split("\n") if hunk else []))
