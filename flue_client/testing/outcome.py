"""What a test can ask about a run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from flue_client import events


@dataclass
class Step:
    kind: str
    """Such as `shell`, `skill`, `prompt` or `github`."""
    label: str
    """The command, the skill's name, the start of the prompt, or `comment #7`."""
    inputs: dict[str, Any] = field(repr=False)
    result: Any = field(default=None, repr=False)
    """In JSON values."""
    error: str | None = None
    tool_results: list[Any] = field(default_factory=list, repr=False)
    """What the model's tools gave back, in order."""

    @property
    def args(self) -> Any:
        """What a skill or prompt was given, in JSON values."""
        return self.inputs.get("args")


@dataclass
class Outcome:
    checkout: Path = field(repr=False)
    """The copy that the run worked on."""
    _find_diff: Callable[[], str] = field(repr=False)
    status: str = "failed"
    result: Any = None
    """What the workflow returned."""
    reason: str | None = None
    """Why it was skipped, or failed."""
    _steps: dict[str | None, Step] = field(default_factory=dict, repr=False)
    writes: list[events.WriteFinished] = field(default_factory=list, repr=False)
    refusals: list[events.Refused] = field(default_factory=list, repr=False)
    log: list[str] = field(default_factory=list, repr=False)

    @property
    def steps(self) -> list[Step]:
        """In the order in which they began."""
        return list(self._steps.values())

    @property
    def skills(self) -> list[str]:
        """The names of the skills that were called, in order."""
        return [step.label for step in self.steps if step.kind == "skill"]

    def step(self, text: str) -> Step:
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
        match event:
            case events.StepStarted():
                self._steps[event.step] = Step(event.kind, event.label, event.inputs)
            case events.StepFinished():
                step = self._steps[event.step]
                step.result, step.error = event.result, event.error
            case events.ToolFinished():
                self._steps[event.step].tool_results.append(event.content)
            case events.WriteFinished():
                self.writes.append(event)
            case events.Refused():
                self.refusals.append(event)
            case events.Note():
                self.log.append(event.text)
            case events.RunFinished():
                self.status, self.reason = event.status, event.error
