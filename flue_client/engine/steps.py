"""A step is one call on the client: the unit that is shown, recorded and resumed."""

from __future__ import annotations

import functools
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from flue_client.core.keys import Keys, digest
from flue_client.core.secrets import REDACTED
from flue_client.engine.history import Recorded
from flue_client.engine.recorded_errors import blame, cause_of, details_of, recorded_error
from flue_client.engine.resume import is_models_own_failure
from flue_client.events import Event, StepFinished, StepStarted, current_call, current_step

if TYPE_CHECKING:
    from flue_client.runtime.run import Run
    from flue_client.workspace.workspace import Workspace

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
    needs_setup: bool = False
    """Whether the setting `setup` has to have run before it."""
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

    @property
    def could_change(self) -> bool:
        return self.uses_checkout and self.writes

    @property
    def is_a_frame(self) -> bool:
        """Whether it only holds other steps, as a map and its items do."""
        return not self.uses_checkout and (self.always or self.revision is not None)


class Steps:
    """Runs the steps of one workspace, or lets the record stand in for them."""

    def __init__(self, run: Run, workspace: Workspace) -> None:
        self._run = run
        self._workspace = workspace
        self._keys = Keys()

    def revision(self) -> str:
        """Changes with the project's code and skills, and with any result so far."""
        return digest(self._run.code, sorted(self._run.results.items()))

    def earlier_events(self) -> list[Event]:
        """What earlier attempts emitted in the current step."""
        earlier = self._run.resume.history.steps.get(current_step.get() or "")
        return earlier.events if earlier else []

    def earlier_result(self) -> Any:
        """What the current step gave in an earlier attempt, as JSON values."""
        earlier = self._run.resume.history.steps.get(current_step.get() or "")
        return earlier.end.result if earlier and earlier.end else None

    async def run(
        self,
        step: Step,
        perform: Callable[[], Awaitable[T]],
        returns: TypeAdapter[T],
        failure_in: Callable[[T], Exception | None] = lambda result: None,
    ) -> T:
        """`failure_in` gives the error to raise for a result, which is recorded all the same."""
        resume, parent = self._run.resume, current_step.get()
        # Two tool calls may ask for the same, and a resume must not take one for the other.
        place = self._workspace.name, parent, current_call.get()
        key = self._keys.next(*place, step.kind, resume.portable(step.inputs))
        earlier = resume.claim(key)
        if step.uses_checkout:
            await self._workspace.ready()
        token = current_step.set(key)
        resume.parents[key] = parent, step.independent
        try:
            execution = _Occasion(self._run, self._workspace, step, key, returns, earlier)
            result = await execution.take(perform)
        finally:
            del resume.parents[key]
            current_step.reset(token)
        if error := failure_in(result):
            blame(error, key)
            raise error
        return result


@dataclass
class _Occasion(Generic[T]):
    """One step in one attempt, and the choice between doing it and taking it from the record."""

    run: Run
    workspace: Workspace
    step: Step
    key: str
    returns: TypeAdapter[T]
    earlier: Recorded | None
    started: float = field(default_factory=time.monotonic)

    @property
    def parent(self) -> str | None:
        return self.run.resume.parents[self.key][0]

    async def take(self, perform: Callable[[], Awaitable[T]]) -> T:
        step, resume = self.step, self.run.resume
        is_recorded = self.earlier and self.earlier.end
        if self.run.replaying and not is_recorded and not step.is_a_frame:
            raise resume.miss(step.kind, step.label, step.inputs, self.parent)
        if self.earlier and not await self._still_holds(self.earlier):
            resume.drop([self.key])
            self.earlier = None
        if step.needs_setup and not self.earlier:
            await self.workspace.set_up()  # Before it is announced, since that is shown too.
        checkout = self.workspace.name if step.uses_checkout else None
        self.run.events.emit(
            StepStarted(step.kind, step.label, step.inputs, self.parent, checkout, step.revision)
        )
        if (earlier := self.earlier) and earlier.end and await self._stands_in(earlier):
            return self._replay(earlier, earlier.end)
        try:
            result = await self._perform(perform)
        except BaseException as error:
            kind = type(error).__name__
            details, cause = details_of(error), cause_of(error)
            self._finish(
                StepFinished(None, str(error) or kind, 0, False, kind, False, details, cause)
            )
            blame(error, self.key)
            raise
        self._finish(self._ending(result))
        return result

    async def _still_holds(self, earlier: Recorded) -> bool:
        """A conversation that holds has its changes to the checkout made again here."""
        step, resume, end = self.step, self.run.resume, earlier.end
        if end and earlier.succeeded and not end.again:
            try:
                self._revalidated(end)
            except ValidationError:
                if self.run.replaying:
                    raise
                return False
        if self.run.replaying:
            return True
        name = self.workspace.name
        if earlier.blamed:
            return False
        if step.uses_checkout and not await resume.follows_its_predecessors(earlier, name):
            return False
        if not step.converses:
            return True
        if end and end.error_type in ("GaveUp", "ResultError") and not earlier.handled:
            return False  # It would only end in the same way at once.
        return await self.workspace.restore(resume.changes(earlier, name), exactly=False)

    async def _stands_in(self, earlier: Recorded) -> bool:
        """Any other step that the record stands in for has its changes made again here."""
        step, resume, name = self.step, self.run.resume, self.workspace.name
        if self.run.replaying:
            return not step.is_a_frame
        if step.converses:
            return earlier.succeeded or (earlier.handled and is_models_own_failure(earlier.end))
        if step.always or not earlier.succeeded or step.revision != earlier.start.revision:
            return False
        family = resume.history.family(earlier) if step.revision is not None else [earlier]
        ours = (each for each in family if each is earlier or each.start.checkout == name)
        if any(each.end and each.end.again for each in ours):
            return False
        changes = resume.changes(earlier, name)
        if step.kind == "step":  # It may have done more than change files, so it is not repeated.
            return await self.workspace.restore(changes, exactly=False)
        if resume.overlaps_unfinished_work(changes):
            return False
        return await self.workspace.restore(changes, exactly=True)

    def _replay(self, earlier: Recorded, end: StepFinished) -> T:
        self.run.resume.confirm(earlier)
        self._note_result(earlier.attempt)
        self._finish(replace(end, replayed=True))
        if not earlier.succeeded:
            blame(error := recorded_error(end), self.key)
            raise error
        return self._revalidated(end)

    async def _perform(self, perform: Callable[[], Awaitable[T]]) -> T:
        step, earlier = self.step, self.earlier
        # A conversation's changes are recorded call by call. `flue.step` may write from the host.
        watched = (step.could_change and not step.converses) or step.kind == "step"
        if step.needs_setup:
            await self.workspace.set_up()
        try:
            async with self.workspace.changing() if watched else nullcontext():
                result = await perform()
        except Exception:
            if not earlier:
                self._diverge()
            raise
        before = earlier.end if earlier and earlier.succeeded else None
        if before and step.anchor and before.result[step.anchor] != getattr(result, step.anchor):
            before = None
        if not (earlier and before):
            self._note_result(self.run.resume.attempt)
            self._diverge()
            return result
        self._note_result(earlier.attempt)
        if step.kind == "shell" and not step.always and _same_outcome(before, result):
            # It ran again only for its effects, and later steps were keyed by what it said before.
            return self._revalidated(before)
        return result

    def _diverge(self) -> None:
        if self.step.could_change or self.workspace.was_changed_by(self.key):
            self.run.resume.diverge(self.key, self.workspace.name)

    def _ending(self, result: T) -> StepFinished:
        step = self.step
        try:
            stored = self.returns.dump_python(
                result, mode="json", by_alias=True, round_trip=True, warnings=False
            )
            end = StepFinished(stored, None, 0)
            faithful = step.revision is None or bool(self._revalidated(end) == result)
        except ValueError:
            return StepFinished(None, None, 0, again=True)
        # The record cannot give back a secret or a process.
        redacted = not step.converses and self.run.events.secrets.redact(stored) != stored
        running = step.kind == "shell" and stored["left_running"]
        again = step.always or redacted or running or not faithful or step.left_traces()
        return replace(end, again=bool(again))

    def _finish(self, end: StepFinished) -> None:
        self.run.events.emit(replace(end, seconds=time.monotonic() - self.started))

    def _note_result(self, attempt: int) -> None:
        if self.parent is None:
            self.run.results[self.key] = attempt

    def _revalidated(self, end: StepFinished) -> T:
        return self.returns.validate_json(to_json(end.result))


def _same_outcome(before: StepFinished, result: Any) -> bool:
    return before.result["exit_code"] == result.exit_code and REDACTED not in str(before.result)
