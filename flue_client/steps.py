"""A step is one call on the client: the unit that is shown, recorded and resumed."""

from __future__ import annotations

import functools
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from flue_client.events import Event, StepFinished, StepStarted, current_call, current_step
from flue_client.keys import Keys, digest
from flue_client.record.history import Recorded
from flue_client.record.resume import is_models_own_failure, recorded_error
from flue_client.secrets import REDACTED

if TYPE_CHECKING:
    from flue_client.run import Run
    from flue_client.workspace import Workspace

T = TypeVar("T")

adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)


@dataclass(frozen=True)
class Step:
    kind: str
    label: str
    """One line for people."""
    inputs: dict[str, Any] = field(default_factory=dict)
    """The JSON values that decide the result."""
    uses_checkout: bool = False
    """Whether it reads or changes the checkout."""
    writes: bool = True
    """Whether that use could change it."""
    always: bool = False
    """Whether a resumed run does it again."""
    anchor: str | None = None
    """A field of the result that must come out the same again, for later steps to hold."""
    converses: bool = False
    """Whether it is a conversation, which a resumed run can take up in the middle."""
    revision: str | None = None
    """For a step made of steps: when it differs from the record's, only those are replayed."""
    independent: bool = False
    """Whether its siblings stay valid when it has to be done anew, as the items of a map do."""
    left_traces: Callable[[], bool] = bool
    """Asked at its end: whether it did something that the record could not do in its place."""


class Steps:
    """Runs the steps of one workspace, or lets the record stand in for them."""

    def __init__(self, run: Run, workspace: Workspace) -> None:
        self._run = run
        self._workspace = workspace
        self._keys = Keys()

    def revision(self) -> str:
        """Changes with the project's code and skills, and with any result so far."""
        return digest(self._run.code, sorted(self._run.results.items()))

    def recorded_events(self, key: str | None) -> list[Event]:
        """What earlier attempts emitted while this step was the current one."""
        earlier = self._run.resume.history.steps.get(key or "")
        return earlier.events if earlier else []

    def earlier_events(self) -> list[Event]:
        return self.recorded_events(current_step.get())

    async def run(
        self, step: Step, perform: Callable[[], Awaitable[T]], returns: TypeAdapter[T]
    ) -> T:
        resume, parent = self._run.resume, current_step.get()
        # Two tool calls may ask for the same, and a resume must not take one for the other.
        place = self._workspace.name, parent, current_call.get()
        key = self._keys.next(*place, step.kind, resume.portable(step.inputs))
        earlier = resume.claim(key)
        if step.uses_checkout:
            await self._workspace.ready()
        token, started = current_step.set(key), time.monotonic()
        resume.parents[key] = parent, step.independent

        def finish(end: StepFinished) -> None:
            self._run.events.emit(replace(end, seconds=time.monotonic() - started))

        try:
            if self._run.replaying and not (earlier and earlier.end) and not _is_a_frame(step):
                raise resume.miss(step.kind, step.label, step.inputs, parent)
            if earlier and not await self._still_holds(step, earlier, returns):
                resume.drop([key])
                earlier = None
            checkout = self._workspace.name if step.uses_checkout else None
            self._run.events.emit(
                StepStarted(step.kind, step.label, step.inputs, parent, checkout, step.revision)
            )
            if earlier and earlier.end and await self._stands_in(step, earlier):
                resume.confirm(earlier)
                self._note_result(step, key, earlier.attempt)
                finish(replace(earlier.end, replayed=True))
                if not earlier.succeeded:
                    raise recorded_error(earlier.end)
                return _revalidated(earlier.end, returns)
            try:
                result = await self._perform(step, key, earlier, perform, returns)
            except BaseException as error:
                kind = type(error).__name__
                finish(StepFinished(None, str(error) or kind, 0, error_type=kind))
                raise
            finish(self._ending(step, result, returns))
            return result
        finally:
            del resume.parents[key]
            current_step.reset(token)

    async def _still_holds(self, step: Step, earlier: Recorded, returns: TypeAdapter[T]) -> bool:
        """A conversation that holds has its changes to the checkout made again here."""
        resume, end = self._run.resume, earlier.end
        if end and earlier.succeeded and not end.again:
            try:
                _revalidated(end, returns)
            except ValidationError:
                if self._run.replaying:
                    raise
                return False
        if self._run.replaying:
            return True
        name = self._workspace.name
        if earlier.blamed:
            return False
        if step.uses_checkout and not await resume.follows_its_predecessors(earlier, name):
            return False
        if end and end.error_type in ("GaveUp", "ResultError") and not earlier.handled:
            return not step.converses  # It would only end in the same way at once.
        return not step.converses or await self._workspace.restore(resume.changes(earlier, name))

    async def _stands_in(self, step: Step, earlier: Recorded) -> bool:
        if self._run.replaying:
            return not _is_a_frame(step)
        if step.converses:
            return earlier.succeeded or (earlier.handled and is_models_own_failure(earlier.end))
        if step.always or not earlier.succeeded or step.revision != earlier.start.revision:
            return False
        resume, name = self._run.resume, self._workspace.name
        family = resume.history.family(earlier) if step.revision is not None else [earlier]
        ours = (each for each in family if each is earlier or each.start.checkout == name)
        if any(each.end and each.end.again for each in ours):
            return False
        return await self._workspace.restore(resume.changes(earlier, name))

    async def _perform(
        self,
        step: Step,
        key: str,
        earlier: Recorded | None,
        perform: Callable[[], Awaitable[T]],
        returns: TypeAdapter[T],
    ) -> T:
        resume = self._run.resume
        could_change = step.uses_checkout and step.writes
        # A conversation's changes are recorded call by call. `flue.step` may write from the host.
        watched = (could_change and not step.converses) or step.kind == "step"
        try:
            async with self._workspace.changing() if watched else nullcontext():
                result = await perform()
        except Exception:
            if could_change and not earlier:
                resume.diverge(key, self._workspace.name)
            raise
        before = earlier.end if earlier and earlier.succeeded else None
        if before and step.anchor and before.result[step.anchor] != getattr(result, step.anchor):
            before = None
        self._note_result(step, key, earlier.attempt if earlier and before else resume.attempt)
        if could_change and not before:
            resume.diverge(key, self._workspace.name)
        if before and step.kind == "shell" and not step.always and _same_outcome(before, result):
            # It ran again only for its effects, and later steps were keyed by what it said before.
            return _revalidated(before, returns)
        return result

    def _ending(self, step: Step, result: T, returns: TypeAdapter[T]) -> StepFinished:
        try:
            stored = returns.dump_python(
                result, mode="json", by_alias=True, round_trip=True, warnings=False
            )
            end = StepFinished(stored, None, 0)
            faithful = step.revision is None or bool(_revalidated(end, returns) == result)
        except ValueError:
            return StepFinished(None, None, 0, again=True)
        # The record cannot give back a secret or a process.
        redacted = not step.converses and self._run.events.secrets.redact(stored) != stored
        running = step.kind == "shell" and stored["left_running"]
        again = step.always or redacted or running or not faithful or step.left_traces()
        return replace(end, again=bool(again))

    def _note_result(self, step: Step, key: str, attempt: int) -> None:
        if self._run.resume.parents[key][0] is None:
            self._run.results[key] = attempt


def _is_a_frame(step: Step) -> bool:
    """Whether it only holds other steps, as a map and its items do."""
    return not step.uses_checkout and (step.always or step.revision is not None)


def _revalidated(end: StepFinished, returns: TypeAdapter[T]) -> T:
    return returns.validate_json(to_json(end.result))


def _same_outcome(before: StepFinished, result: Any) -> bool:
    return before.result["exit_code"] == result.exit_code and REDACTED not in str(before.result)
