"""A call's timeout, which can be paused while the call or one of its subagents waits in a queue."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar

from flue_client.agents.limits import CallLimits
from flue_client.core.errors import LimitError


class _PausableTimeout:
    """One call's timeout, whose clock stands still while anybody holds it paused."""

    def __init__(self, limits: CallLimits, timeout: asyncio.Timeout) -> None:
        self._limits = limits
        self._timeout = timeout
        self._holders = 0
        self._due = self._paused_at = 0.0

    @contextmanager
    def paused(self) -> Iterator[None]:
        if not self._holders:
            self._due, self._paused_at = self._timeout.when() or 0, time.monotonic()
            self._set(None)
        self._holders += 1
        try:
            yield
        finally:
            self._holders -= 1
            if not self._holders:
                self._limits.exclude_time(waited := time.monotonic() - self._paused_at)
                self._set(self._due + waited)

    def _set(self, when: float | None) -> None:
        with suppress(RuntimeError):  # The call is over, or has just run out of time.
            self._timeout.reschedule(when)


_running: ContextVar[tuple[_PausableTimeout, ...]] = ContextVar("timeouts", default=())


@asynccontextmanager
async def call_timeout(limits: CallLimits) -> AsyncIterator[None]:
    timeout = asyncio.timeout(limits.seconds)
    token = _running.set((*_running.get(), _PausableTimeout(limits, timeout)))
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
def timeouts_paused() -> Iterator[None]:
    with ExitStack() as stack:
        for timeout in _running.get():
            stack.enter_context(timeout.paused())
        yield
