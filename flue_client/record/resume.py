"""Deciding which recorded steps still hold, in a run that goes over them again."""

import asyncio
import builtins
import difflib
import json
from typing import Any

from flue_client import errors
from flue_client.events import Events, StepFinished, StepsDropped
from flue_client.gate import Gate
from flue_client.record.history import MAIN, History, Placed, Recorded

_MODELS_OWN_FAILURES = ("GaveUp", "ResultError", "LimitError")
_PATIENCE_SECONDS = 0.25


class ReplayMiss(errors.FlueError):
    """A replayed workflow asked for a step that its record does not hold."""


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
        self._changers: dict[tuple[str | None, str], list[Recorded]] = {}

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
        """Whether the steps whose changes it saw have been come to again."""
        scope = step.start.parent, checkout
        if scope not in self._changers:
            siblings = self.history.children[step.start.parent].values()
            changers = (
                each for each in siblings if each.succeeded and self.changes(each, checkout)
            )
            self._changers[scope] = sorted(changers, key=lambda each: -each.ended_at)
        waiting, claims = self._changers[scope], None
        while True:
            while waiting and (waiting[-1].claimed or waiting[-1].key not in self.history.steps):
                waiting.pop()
            if not waiting or waiting[-1].ended_at > step.started_at:
                return True
            if claims == self._claims:
                return False
            claims = self._claims  # Another task of a `gather` may be on its way to them.
            await asyncio.sleep(_PATIENCE_SECONDS)

    def drop(self, keys: list[str]) -> None:
        if keys:
            self.history.drop(keys)
            self._events.emit(StepsDropped(keys, step=None))

    def diverge(self, key: str, checkout: str) -> None:
        """A step has left the checkout in a new state, so the steps yet to come must run on it."""
        stale = []
        level: str | None = key
        while level in self.parents:
            level, independent = self.parents[level]
            siblings = () if independent else self.history.children.get(level, {}).values()
            stale += [
                member.key
                for sibling in siblings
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


def is_models_own_failure(end: StepFinished | None) -> bool:
    """Whether the failure was the outcome of a conversation, and not a fault on the way."""
    return end is not None and end.error_type in _MODELS_OWN_FAILURES


def recorded_error(end: StepFinished) -> Exception:
    name, message = end.error_type or "", end.error or ""
    kind: Any = getattr(errors, name, None) or getattr(builtins, name, None)
    if kind is errors.GaveUp:
        return errors.GaveUp(message.partition(": ")[2])
    if not (isinstance(kind, type) and issubclass(kind, errors.FlueError | OSError)):
        kind = errors.FlueError
    error: Exception = kind(message)
    return error
