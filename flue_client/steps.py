"""A step is one call on the client: the unit that is shown, recorded and resumed."""

import functools
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import TypeAdapter

from flue_client.events import Event, Events, StepFinished, StepStarted, current_step
from flue_client.keys import Keys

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
    converses: bool = False
    """Whether it is a conversation, which a resumed run can take up in the middle."""
    revision: str | None = None
    """For a step made of steps: when it differs from the record's, only those are replayed."""
    independent: bool = False
    """Whether its siblings stay valid when it has to be done anew, as the items of a map do."""


class Steps:
    """Runs steps, and tells the listeners of each."""

    def __init__(self, events: Events) -> None:
        self._events = events
        self._keys = Keys()

    def revision(self) -> str:
        return ""

    def earlier_events(self) -> list[Event]:
        return []

    async def run(
        self, step: Step, perform: Callable[[], Awaitable[T]], returns: TypeAdapter[T]
    ) -> T:
        parent = current_step.get()
        token = current_step.set(self._keys.next(parent, step.kind, step.inputs))
        started = time.monotonic()
        try:
            self._events.emit(StepStarted(step.kind, step.label, step.inputs, parent))
            result = await perform()
        except BaseException as error:
            reason = str(error) or type(error).__name__
            self._events.emit(StepFinished(None, reason, time.monotonic() - started))
            raise
        else:
            stored = returns.dump_python(result, mode="json", by_alias=True, round_trip=True)
            self._events.emit(StepFinished(stored, None, time.monotonic() - started))
            return result
        finally:
            current_step.reset(token)
