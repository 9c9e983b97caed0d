"""A run as lines of text: one for each step, tool call and write, and a summary at the end."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from flue_client import events
from flue_client.core.formatting import dollars, duration
from flue_client.core.terminal import one_line, plain
from flue_client.core.usage import Usage

_ENDINGS = {"done": "Done", "failed": "Failed", "limit": "Stopped", "interrupted": "Interrupted"}
PROGRESS_SECONDS = 10.0
FAILURES_SHOWN = 10


@dataclass
class Tally:
    """How far a map has come."""

    total: int
    finished: int = 0
    failed: int = 0
    shown_at: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        failed = f", {self.failed:,} failed" if self.failed else ""
        return f"{self.finished:,} of {self.total:,}{failed}"


@dataclass
class OpenStep:
    title: str
    quiet: bool
    """Whether it is inside a map, whose thousands of steps would bury everything else."""
    kind: str
    parent: "OpenStep | None" = None
    usage: Usage = field(default_factory=Usage)
    """With that of the steps inside it."""
    tally: Tally | None = None


class Lines:
    """A listener. `write` gets text that is safe for a terminal, and the name of a style."""

    def __init__(
        self, write: Callable[[str, str], None], *, progress: bool = True, resumable: bool = True
    ) -> None:
        self.open_steps: dict[str | None, OpenStep] = {}
        self._write = write
        self._progress = progress
        self._resumable = resumable
        self._started: events.RunStarted | None = None
        self._writes: list[events.WriteFinished] = []
        self._refusals: dict[str, str] = {}

    def __call__(self, event: events.Event) -> None:
        step = self.open_steps.get(event.step)
        match event:
            case events.RunStarted():
                self._started = event
                dry = " (dry run)" if event.dry_run else ""
                self._say(f"{event.workflow}{dry}, run {event.run_id}", "bold")
            case events.StepStarted():
                parent = self.open_steps.get(event.parent)
                quiet = bool(parent and (parent.quiet or parent.kind == "map"))
                title = f"{event.kind} {one_line(event.label)}"
                self.open_steps[event.step] = OpenStep(title, quiet, event.kind, parent)
                if self._progress and not quiet:
                    self._say(f"> {title}")
            case events.ToolStarted() if self._progress and step and not step.quiet:
                self._say(f"    {tool_call(event)}", "dim")
            case events.MapStarted() if step:
                step.tally = Tally(event.total)
            case events.ModelUsed():
                while step:
                    step.usage += event.usage
                    step = step.parent
            case events.StepFinished() if step:
                self._finish(self.open_steps.pop(event.step), event)
            case events.WriteFinished():
                self._writes.append(event)
            case events.Refused():
                self._refusals[event.request] = event.remedy
            case events.Note():
                self._say(event.text, "yellow" if event.warning else "")
            case events.RunFinished():
                self._summarise(event)

    def _finish(self, step: OpenStep, event: events.StepFinished) -> None:
        facts = "from the record" if event.replayed else spent(event.seconds, step.usage)
        if step.parent and step.parent.tally:
            self._count(step, step.parent, step.parent.tally, event)
        elif step.quiet:
            return
        elif event.error:
            self._say(f"✗ {step.title} ({facts})", "red")
        else:
            code = event.result.get("exit_code") if step.kind == "shell" else None
            self._say(f"✓ {step.title} ({f'exit {code}, ' if code else ''}{facts})", "green")

    def _count(
        self, item: OpenStep, whole: OpenStep, tally: Tally, end: events.StepFinished
    ) -> None:
        tally.finished += 1
        if end.error and end.error_type != "CancelledError":
            tally.failed += 1
            if tally.failed <= FAILURES_SHOWN:
                self._say(f"✗ {item.title}: {one_line(end.error, 200)}", "red")
        now = time.monotonic()
        if self._progress and not whole.quiet and now - tally.shown_at >= PROGRESS_SECONDS:
            tally.shown_at = now
            self._say(f"    {tally}, {dollars(whole.usage.cost)}", "dim")

    def _summarise(self, end: events.RunFinished) -> None:
        for write in self._writes:
            verb = "Would write" if write.dry_run else "Wrote"
            self._say(f"{verb}: {write.service} {write.action} {write.target}", "cyan")
            for name, value in write.details.items() if write.dry_run else ():
                if value not in (None, "", [], False):
                    self._say(f"    {name}: {value}".replace("\n", "\n      "))
        for request, remedy in self._refusals.items():
            self._say(f"Refused: {request}\n    {remedy}", "yellow")
        if end.status == "skipped":
            self._say(f"Skipped: {end.error}")
        elif end.error and end.status != "interrupted":
            self._say(f"Error: {end.error}", "bold red")
        if run := self._started:
            self._say(f"{_ENDINGS[end.status]}: {spent(end.seconds, end.usage)}.", "bold")
            if self._resumable and end.status != "done" and end.usage.requests:
                self._say(f"To go on: flue run {run.workflow} --resume {run.run_id}")

    def _say(self, text: str, style: str = "") -> None:
        self._write(plain(text), style)


def tool_call(event: events.ToolStarted) -> str:
    subject = next((value for value in event.arguments.values() if isinstance(value, str)), "")
    return one_line(f"{event.name} {subject}")


def spent(seconds: float, usage: Usage) -> str:
    parts = [duration(seconds)]
    if usage.requests:
        parts.append(f"{usage.tokens:,} tokens")
    if usage.cost:
        parts.append(dollars(usage.cost))
    return ", ".join(parts)
