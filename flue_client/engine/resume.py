"""Deciding which recorded steps still hold, in a run that goes over them again."""

import asyncio
import difflib
import json
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from flue_client.core import errors
from flue_client.engine.history import History, Recorded
from flue_client.events import Events, StepFinished, StepsDropped
from flue_client.gate import Gate
from flue_client.workspace.history import MAIN
from flue_client.workspace.recorder import Placed

_MODELS_OWN_FAILURES = ("GaveUp", "ResultError", "LimitError")
_PATIENCE_SECONDS = 0.25
_Lane = tuple[asyncio.Task[Any] | None, str | None, str]


class ReplayMiss(errors.FlueError):
    """A replayed workflow asked for a step that its record does not hold."""


class _Changer(NamedTuple):
    place: int
    """Of its last change."""
    step: Recorded
    within: str
    """The outermost step around it, at the level in question."""


class Resume:
    """One for a run. With an empty history, it has nothing to say."""

    def __init__(self, history: History, events: Events, gate: Gate, root: str) -> None:
        self.history = history
        self.attempt = len(history.attempts)
        self.parents: dict[str, tuple[str | None, bool]] = {}
        """For each open step: its parent, and whether it is independent of its siblings."""
        self._events = events
        self._gate = gate
        roots = {root, *(attempt.root for attempt in history.attempts)}
        self._roots = sorted((json.dumps(each)[1:-1] for each in roots), key=len, reverse=True)
        self._claims = 0
        self._changers: dict[tuple[str | None, str], list[_Changer]] = {}
        self._workflows_task = asyncio.current_task()
        self._reached: dict[_Lane, int] = {}
        """For each lane: where the last step that changed the checkout had begun."""

    def portable(self, inputs: object) -> str:
        """Inputs as text that is the same in every attempt and every clone."""
        text = json.dumps(self._events.secrets.redact(inputs), sort_keys=True)
        for root in self._roots:
            text = text.replace(root, "<root>")
        return text

    def claim(self, key: str) -> Recorded | None:
        if step := self.history.steps.get(key):
            step.claimed = True
            self._claims += 1
        return step

    def confirm(self, step: Recorded) -> None:
        """The record stands in for the step, and so for all that happened inside it."""
        for member in self.history.family(step):
            member.claimed = True
            self._gate.pass_over(member.writes)

    def changes(self, step: Recorded, checkout: str) -> list[Placed]:
        made = (each for member in self.history.family(step) for each in member.changes)
        return sorted((each for each in made if each[1].checkout == checkout), key=lambda c: c[0])

    def overlaps_unfinished_work(self, changes: list[Placed]) -> bool:
        """Whether they may hold half the work of a command that ran alongside, and runs again."""
        others = (self.history.steps.get(key) for _, change in changes for key in change.steps)
        return any(each and each.start.kind == "shell" and not each.succeeded for each in others)

    async def follows_its_predecessors(self, step: Recorded, checkout: str) -> bool:
        """Whether the steps whose changes it saw have been come to again, and no later one."""
        if _lane(step, checkout) == (self._workflows_task, None, checkout):
            self._join_lanes(checkout)
        if step.end and step.ended_at < self._reached.get(_lane(step, checkout), 0):
            return False
        claims = None
        while any(step.came_after(each) for each in self._awaited_before(step, checkout)):
            if claims == self._claims:
                return False
            claims = self._claims  # Another task of a `gather` may be on its way to them.
            await asyncio.sleep(_PATIENCE_SECONDS)
        if step.changes:
            self._reached[_lane(step, checkout)] = step.started_at
        return True

    def _join_lanes(self, checkout: str) -> None:
        """A `gather` or a map that has ended comes before the workflow's next step."""
        main = self._workflows_task, None, checkout
        for lane in list(self._reached):
            task, _, used = lane
            if used == checkout and lane != main and task and (task is main[0] or task.done()):
                self._reached[main] = max(self._reached.get(main, 0), self._reached.pop(lane))

    def _awaited_before(self, step: Recorded, checkout: str) -> Iterator[Recorded]:
        for level in self._levels_above(step.key):
            if (level, checkout) not in self._changers:
                self._changers[level, checkout] = self._changers_in(level, checkout)
            waiting = self._changers[level, checkout]
            while waiting and not self._is_awaited(waiting[-1].step):
                waiting.pop()
            for changer in takewhile(lambda each: each.place < step.started_at, reversed(waiting)):
                if self._is_awaited(changer.step) and changer.within not in self.parents:
                    yield changer.step

    def _changers_in(self, level: str | None, checkout: str) -> list[_Changer]:
        """The latest first."""
        found = (
            _Changer(member.changes[-1][0], member, sibling.key)
            for sibling in self.history.children[level].values()
            for member in self.history.family(sibling)
            if member.changes and member.changes[-1][1].checkout == checkout
        )
        return sorted(found, key=lambda each: -each.place)

    def _is_awaited(self, step: Recorded) -> bool:
        return not step.claimed and step.key in self.history.steps

    def _levels_above(self, key: str | None) -> Iterator[str | None]:
        """The open steps around this one, and None for the run, but not a map around its items."""
        while key in self.parents:
            key, independent = self.parents[key]
            if not independent:
                yield key

    def drop(self, keys: list[str]) -> None:
        if keys:
            self.history.drop(keys)
            self._events.emit(StepsDropped(keys, step=None))

    def diverge(self, key: str, checkout: str) -> None:
        """A step has left the checkout in a new state, so the steps yet to come must run on it."""
        stale = [
            member.key
            for level in self._levels_above(key)
            for sibling in self.history.children.get(level, {}).values()
            if not sibling.claimed
            for member in self.history.family(sibling)
            # A worktree that is yet to be made starts from the new state too.
            if member.start.checkout == checkout or (checkout == MAIN and member.start.checkout)
        ]
        self.drop(stale)

    def miss(self, kind: str, label: str, inputs: object, parent: str | None) -> ReplayMiss:
        siblings = self.history.children.get(parent, {}).values()
        expected = next((each.start for each in siblings if not each.claimed), None)
        if expected is None:
            return ReplayMiss(f"The record ends before {kind} {label}.")
        was, now = self._lines(expected.kind, expected.inputs), self._lines(kind, inputs)
        difference = "\n".join(difflib.unified_diff(was, now, "recorded", "now", lineterm=""))
        return ReplayMiss(f"{kind} {label} differs from the record:\n{difference}")

    def _lines(self, kind: str, inputs: object) -> list[str]:
        text = json.dumps(json.loads(self.portable(inputs)), indent=1, ensure_ascii=False)
        return [kind, *text.replace("\\n", "\n").split("\n")]


def _lane(step: Recorded, checkout: str) -> _Lane:
    """Steps in one lane come in the order of the workflow's code, and not by chance."""
    return asyncio.current_task(), step.start.parent, checkout


def is_models_own_failure(end: StepFinished | None) -> bool:
    """Whether the failure was the outcome of a conversation, and not a fault on the way."""
    return end is not None and end.error_type in _MODELS_OWN_FAILURES
