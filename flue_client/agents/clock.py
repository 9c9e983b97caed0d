"""A call's timeout, which stands still while the call or one of its helpers waits for a batch."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar

from flue_client.agents.limits import Limits
from flue_client.core.errors import LimitError


class _Clock:
    def __init__(self, limits: Limits, timeout: asyncio.Timeout) -> None:
        self._limits = limits
        self._timeout = timeout
        self._holders = 0
        self._due = self._stopped_at = 0.0

    @contextmanager
    def stopped(self) -> Iterator[None]:
        if not self._holders:
            self._due, self._stopped_at = self._timeout.when() or 0, time.monotonic()
            self._set(None)
        self._holders += 1
        try:
            yield
        finally:
            self._holders -= 1
            if not self._holders:
                self._limits.excuse(waited := time.monotonic() - self._stopped_at)
                self._set(self._due + waited)

    def _set(self, when: float | None) -> None:
        with suppress(RuntimeError):  # The call is over, or has just run out of time.
            self._timeout.reschedule(when)


_running: ContextVar[tuple[_Clock, ...]] = ContextVar("clocks", default=())


@asynccontextmanager
async def on_the_clock(limits: Limits) -> AsyncIterator[None]:
    timeout = asyncio.timeout(limits.seconds)
    token = _running.set((*_running.get(), _Clock(limits, timeout)))
    try:
        async with timeout:
            yield
    except TimeoutError:
        if not timeout.expired():
            raise
        seconds = f"{limits.seconds:g}"
        raise LimitError(f"The model did not finish in {seconds} s; see timeout.") from None
    finally:
        _running.reset(token)


@contextmanager
def off_the_clock() -> Iterator[None]:
    with ExitStack() as stack:
        for clock in _running.get():
            stack.enter_context(clock.stopped())
        yield
