"""One step's events as an asynchronous iterator."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field

from flue_client import events
from flue_client.events import Event, Events, current_step

_streaming: ContextVar[object] = ContextVar("streaming", default=None)


async def stream(
    source: Events, kind: str, perform: Callable[[], Awaitable[object]]
) -> AsyncGenerator[Event, None]:
    """The events of the step of this `kind` that `perform` runs. Closing it cancels the step."""
    queue: asyncio.Queue[Event | None] = asyncio.Queue()
    loop, step_filter = asyncio.get_running_loop(), _StepFilter(kind)

    def offer(event: Event) -> None:
        if _streaming.get() is queue and step_filter.wants(event):
            loop.call_soon_threadsafe(queue.put_nowait, event)  # Tools may print from a thread.

    async def listening() -> None:
        _streaming.set(queue)
        with source.listening(offer):
            await perform()

    work = asyncio.create_task(listening())
    work.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        while event := await queue.get():
            yield event
        work.result()
    finally:
        work.cancel()
        await asyncio.gather(work, return_exceptions=True)


@dataclass
class _StepFilter:
    """Picks one step's events, without its inner steps or what only keeps the history in order."""

    kind: str
    step: str | None = None
    parent: str | None = field(default_factory=current_step.get)
    calls: set[str] = field(default_factory=set)

    def wants(self, event: Event) -> bool:
        match event:
            case events.StepStarted(kind=self.kind, parent=self.parent):
                self.step = event.step
            case _ if self.step is None or event.step != self.step:
                pass
            case events.ToolStarted():
                self.calls.add(event.call_id)
                return True
            case events.ToolFinished():
                return event.call_id in self.calls
            case events.StepFinished():
                return event.error is None
            case events.TextDelta() | events.ModelUsed() | events.Note():
                return True
        return False
