"""What the earlier attempts at a run did, folded out of their events."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field

from flue_client import events
from flue_client.events import CheckoutChanged, Event, StepFinished, StepStarted
from flue_client.workspace.history import CheckoutHistory
from flue_client.workspace.recorder import Placed


@dataclass
class RecordedStep:
    """What the record says of a step, over all the attempts that worked on it."""

    key: str
    start: StepStarted
    started_at: int
    began_in: int
    """The attempt in which it began."""
    visits: dict[int, int] = field(default_factory=dict)
    """For each attempt that came to it: at which place."""
    end: StepFinished | None = None
    ended_at: int = 0
    attempt: int = 0
    """The attempt in which it ended."""
    handled: bool = False
    """Whether it failed and the workflow carried on."""
    blamed: bool = False
    """Whether it is a command whose failure ended the run, or the step around it."""
    converses: bool = False
    events: list[Event] = field(default_factory=list)
    changes: list[Placed] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    claimed: bool = False
    """Whether the present attempt has come to it."""

    @property
    def succeeded(self) -> bool:
        return self.end is not None and self.end.error is None

    @property
    def is_reusable(self) -> bool:
        """Whether it succeeded, and the record holds all that came of it."""
        return self.end is not None and self.succeeded and not self.end.again

    @property
    def is_command(self) -> bool:
        return _is_command(self.start)

    def failed_with(self, *error_types: str) -> bool:
        return self.end is not None and self.end.error_type in error_types

    def came_after(self, other: "RecordedStep") -> bool:
        return other.visits.get(self.began_in, self.started_at) < self.started_at


class History:
    """The steps, changes and writes of the earlier attempts."""

    def __init__(self, earlier: Iterable[Event] = (), setup: Container[str] = ()) -> None:
        """Fold the events. Older records hold the commands of `setup` as ordinary steps."""
        self.attempts: list[events.RunStarted] = []
        self.steps: dict[str, RecordedStep] = {}
        self.children: defaultdict[str | None, dict[str, RecordedStep]] = defaultdict(dict)
        self.carried_over: list[Event] = []
        """Spending and outside writes."""
        self.outside_steps: list[Event] = []
        self.checkout = CheckoutHistory()
        self._setup = setup
        self._setup_steps: set[str | None] = set()
        self._open: dict[str, list[Placed]] = {}
        """The steps under way, each with the changes that count once it has succeeded."""
        self._failures: list[RecordedStep] = []
        for place, event in enumerate(earlier):
            self._add(place, event)

    def family(self, step: RecordedStep) -> Iterator[RecordedStep]:
        yield step
        for child in self.children.get(step.key, {}).values():
            yield from self.family(child)

    def drop(self, keys: Iterable[str]) -> None:
        for key in keys:
            if step := self.steps.pop(key, None):
                del self.children[step.start.parent][key]

    def _add(self, place: int, event: Event) -> None:
        step = self.steps.get(event.step or "")
        match event:
            case StepStarted() if self._is_setup(event):
                self._setup_steps.add(event.step)
            case StepFinished() | CheckoutChanged() if event.step in self._setup_steps:
                pass
            case events.RunStarted():
                self.attempts.append(event)
                self._open, self._failures = {}, []
            case events.RunFinished():
                self._blame(None, event.error if event.status == "failed" else None, event.cause)
                for failure in self._failures:
                    is_same = failure.end and failure.end.error == event.error
                    failure.handled &= not (failure.key == event.cause if event.cause else is_same)
            case StepStarted(step=str(key)):
                self._start(key, place, event)
            case StepFinished() if step:
                self._finish(step, place, event)
            case events.StepsDropped():
                self.drop(event.steps)
            case events.CheckoutFound():
                self.checkout.begin(event, self.attempts[-1].root, self.attempts[-1].dry_run)
            case CheckoutChanged():
                self._change(place, event)
            case events.ModelUsed() | events.WriteStarted():
                self.carried_over.append(event)
            case events.WriteFinished():
                self.carried_over.append(event)
                # A command's request comes through a proxy, which cannot tell whose it is.
                if writer := step or self.steps.get(next(reversed(self._open), "")):
                    writer.writes.append(event.key)
            case _ if step:
                self._converse(step, event)
            case _:
                self.outside_steps.append(event)

    def _is_setup(self, event: StepStarted) -> bool:
        is_older = not self.attempts[-1].workspace
        is_named = _is_command(event) and event.parent is None and event.label in self._setup
        return str(event.step).startswith(events.SETUP_KEY) or (is_older and is_named)

    def _start(self, key: str, place: int, event: StepStarted) -> None:
        step = self.steps.setdefault(key, RecordedStep(key, event, place, len(self.attempts) - 1))
        step.visits[len(self.attempts) - 1] = place
        self.children[event.parent][key] = step
        self._open[key] = []
        if event.parent is None:
            self._mark_handled(None)

    def _finish(self, step: RecordedStep, place: int, event: StepFinished) -> None:
        changes = self._open.pop(step.key, [])
        for member in self.family(step) if event.replayed else ():
            member.visits.setdefault(len(self.attempts) - 1, place)
        if event.replayed or (event.error is not None and step.succeeded):
            return
        if step.succeeded:  # Done again: its changes keep their place before those of later steps.
            changes = [(step.ended_at, change) for _, change in changes]
        else:
            step.ended_at = place
        step.end, step.attempt, step.handled = event, len(self.attempts) - 1, False
        if event.error is not None:
            self._failures.append(step)
            self._blame(step.key, event.error, event.cause)
            return
        self._mark_handled(step.key)
        if not step.converses:
            step.changes = changes

    def _blame(self, parent: str | None, error: str | None, cause: str | None) -> None:
        """Mark the command behind a failure, whose replay would only fail in the same way."""
        siblings = list(self.children.get(parent, {}).values()) if error else []
        for step in siblings:
            if step.is_command and step.end and step.succeeded:
                is_the_cause = step.key == cause or step is siblings[-1]
                step.blamed = step.end.result["exit_code"] != 0 and is_the_cause

    def _mark_handled(self, parent: str | None) -> None:
        for failure in self._failures:
            failure.handled |= failure.start.parent == parent

    def _change(self, place: int, event: CheckoutChanged) -> None:
        self.checkout.add(event)
        for key in self._open.keys() & event.steps & self.steps.keys():
            # A conversation goes on from its changes; any other step starts again without them.
            step = self.steps[key]
            (step.changes if step.converses else self._open[key]).append((place, event))

    def _converse(self, step: RecordedStep, event: Event) -> None:
        step.events.append(event)
        step.converses |= isinstance(event, events.MessageAdded)


def _is_command(start: StepStarted) -> bool:
    """Whether a recorded step is a shell command. A record has its kind, and not its policy."""
    return start.kind == "shell"
