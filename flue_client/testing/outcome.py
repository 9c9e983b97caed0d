"""What a test can ask about a run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from flue_client import events
from flue_client.report.steps import StepNode, StepTree


@dataclass(eq=False, repr=False)
class ObservedStep(StepNode):
    """A step of a run under test."""

    tool_results: list[Any] = field(default_factory=list)
    """What the model's tools gave back, in order."""

    @property
    def inputs(self) -> dict[str, Any]:
        return self.start.inputs

    @property
    def result(self) -> Any:
        """What the step returned, in JSON values."""
        return self.end.result if self.end else None

    @property
    def args(self) -> Any:
        """What a skill or prompt was given, in JSON values."""
        return self.inputs.get("args")


@dataclass
class RunOutcome:
    """How a run under test ended, and what it did."""

    checkout: Path = field(repr=False)
    """The copy that the run worked on."""
    _find_diff: Callable[[], str] = field(repr=False)
    status: str = "failed"
    result: Any = None
    """What the workflow returned."""
    reason: str | None = None
    """Why it was skipped, or failed."""
    log: list[str] = field(default_factory=list, repr=False)

    def __post_init__(self) -> None:
        self._tree = StepTree(ObservedStep, keep=True)
        self.writes = self._tree.writes
        self.refusals = self._tree.refusals

    @property
    def steps(self) -> list[ObservedStep]:
        """All steps, in the order in which they began."""
        return list(self._tree.kept.values())

    @property
    def skills(self) -> list[str]:
        """The names of the skills that were called, in order."""
        return [step.label for step in self.steps if step.kind == "skill"]

    def step(self, text: str) -> ObservedStep:
        """The last step that has `text` in its kind and label, such as `skill review`."""
        __tracebackhide__ = True
        if found := [step for step in self.steps if text in f"{step.kind} {step.label}"]:
            return found[-1]
        raise AssertionError(f"No step has {text!r} in it: {[it.label for it in self.steps]}")

    @cached_property
    def diff(self) -> str:
        """What changed in the checkout, committed or not. New files count; ignored ones do not."""
        return self._find_diff()

    def listen(self, event: events.Event) -> None:
        step = self._tree.add(event)
        match event:
            case events.ToolFinished() if step:
                step.tool_results.append(event.content)
            case events.Note():
                self.log.append(event.text)
            case events.RunFinished():
                self.status, self.reason = event.status, event.error
