"""A run's steps, folded from its events. Every display, the report and the tests' bench read it."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import Generic, Literal, Self, TypeVar

from flue_client import events
from flue_client.core.usage import Usage

StepOutcome = Literal["done", "failed", "unfinished", "discarded"]


@dataclass
class MapProgress:
    """How many of a map's items have finished."""

    total: int
    finished: int = 0
    failed: int = 0

    def __str__(self) -> str:
        failed = f", {self.failed:,} failed" if self.failed else ""
        return f"{self.finished:,} of {self.total:,}{failed}"


@dataclass(eq=False, repr=False)
class StepNode:
    """What the events have said of one step so far, apart from its transcript."""

    start: events.StepStarted
    parent: Self | None = None
    end: events.StepFinished | None = None
    discarded: bool = False
    """Whether a resume found that its work no longer holds."""
    own_usage: Usage = field(default_factory=Usage)
    usage: Usage = field(default_factory=Usage)
    """Its own, and that of the steps inside it."""
    progress: MapProgress | None = None
    """For a map."""
    activity: events.ToolStarted | events.ModelRequested | None = None
    """The last thing that it began, while it is open."""
    seen_at: float = field(default_factory=time.monotonic)

    @property
    def kind(self) -> str:
        """Such as `shell`, `skill`, `prompt` or `github`."""
        return self.start.kind

    @property
    def label(self) -> str:
        """The command, the skill's name, the start of the prompt, or `comment #7`."""
        return self.start.label

    @property
    def error(self) -> str | None:
        return self.end.error if self.end else None

    @property
    def failed_by_itself(self) -> bool:
        """Whether it failed, and not because it was cancelled."""
        return bool(self.end and self.end.error and self.end.error_type != "CancelledError")

    @property
    def exit_code(self) -> int | None:
        result = self.end.result if self.end and self.kind == "shell" else None
        return result.get("exit_code") if result else None

    @property
    def outcome(self) -> StepOutcome:
        if self.discarded:
            return "discarded"
        if self.end is None:
            return "unfinished"
        return "failed" if self.end.error else "done"

    @property
    def outermost_map(self) -> Self | None:
        """The map that it is inside. Displays show that map in place of its thousands of steps."""
        if not self.parent:
            return None
        return self.parent.outermost_map or (self.parent if self.parent.progress else None)

    def __repr__(self) -> str:
        return f"Step(kind={self.kind!r}, label={self.label!r}, error={self.error!r})"


Node = TypeVar("Node", bound=StepNode)


class StepTree(Generic[Node]):
    """Folds events into steps of the class `node`, which a reader may extend.

    A step is forgotten when it ends, so that a long run takes no more memory than a short one.
    With `keep`, all are in `kept`, and a step that a later attempt takes up is the same node.
    """

    def __init__(self, node: type[Node], *, keep: bool = False) -> None:
        self.start: events.RunStarted | None = None
        self.open: dict[str | None, Node] = {}
        self.kept: dict[str | None, Node] = {}
        self.writes: list[events.WriteFinished] = []
        self.refusals: list[events.Refused] = []
        self._node = node
        self._keep = keep

    def add(self, event: events.Event) -> Node | None:
        """Take in an event, and give the step in which it happened."""
        step = self._find(event.step)
        match event:
            case events.RunStarted():
                self.start = event
                self.open.clear()
            case events.StepStarted():
                step = self._begin(event)
            case events.StepFinished() if event.step in self.open:
                self._finish(self.open.pop(event.step), event)
            case events.StepsDropped():
                for key in self.kept.keys() & event.steps:
                    self.kept.pop(key).discarded = True
            case events.MapStarted() if step:
                step.progress = MapProgress(event.total)
            case events.ToolStarted() | events.ModelRequested() if step:
                step.activity = event
            case events.ModelUsed() if step:
                step.own_usage += event.usage
                _charge(step, event.usage)
            case events.WriteFinished():
                self.writes.append(event)
            case events.Refused():
                self.refusals.append(event)
        return step

    def _find(self, key: str | None) -> Node | None:
        return self.kept.get(key) or self.open.get(key)

    def _begin(self, event: events.StepStarted) -> Node:
        parent = self._find(event.parent)
        step = self.kept.get(event.step) or self._node(event, parent)
        if step.parent is not parent:  # It outlived a parent that was discarded.
            _charge(step.parent, -step.usage)
            _charge(parent, step.usage)
        step.parent, step.end = parent, None
        self.open[event.step] = step
        if self._keep:
            self.kept[event.step] = step
        return step

    def _finish(self, step: Node, event: events.StepFinished) -> None:
        step.end, step.activity = event, None
        if step.parent and (progress := step.parent.progress):
            progress.finished += 1
            progress.failed += step.failed_by_itself


def _charge(step: StepNode | None, usage: Usage) -> None:
    """Add usage to a step and to all those around it."""
    while step:
        step.usage += usage
        step = step.parent
