"""Catches a forgotten `await`, which Python only warns about, and only some of the time."""

import asyncio
import functools
import inspect
import sys
import weakref
from collections import Counter
from collections.abc import Callable, Coroutine, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from flue_client.core.errors import FlueError
from flue_client.project.layout import shown

T = TypeVar("T")


class UnawaitedCall(Coroutine[Any, Any, Any]):
    """What a client method returns: a coroutine that reports whether anybody took it up."""

    def __init__(self, start: Callable[[], Coroutine[Any, Any, Any]], taken: Callable[[], object]):
        self._start = start
        self._taken = taken

    @functools.cached_property
    def _coroutine(self) -> Coroutine[Any, Any, Any]:
        self._taken()
        return self._start()

    def __await__(self) -> Generator[Any, None, Any]:
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *arguments: Any) -> Any:
        return self._coroutine.throw(*arguments)

    def close(self) -> None:
        self._coroutine.close()


class Awaits:
    """Tracks the calls on a run's clients, to find those that nobody awaits."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._pending: dict[object, tuple[str, str, int]] = {}
        self._dropped: list[object] = []
        self._busy: Counter[asyncio.Task[Any]] = Counter()

    def watch(self, client: T) -> T:
        """Wrap the public coroutine methods of `client`."""
        for name, _ in inspect.getmembers_static(type(client), inspect.iscoroutinefunction):
            if not name.startswith("_"):
                setattr(client, name, self._watched(getattr(client, name)))
        return client

    def check(self, *, at_end: bool = False) -> None:
        """Raise if a call was thrown away, or, at the end, if one never began."""
        for ticket in self._pending if at_end else self._dropped:
            name, file, line = self._pending[ticket]
            where = f"{shown(Path(file), self._root)}:{line}"
            message = f"{where}: {name}() was never awaited; put `await` before the call."
            raise FlueError(message) from None

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Replace the obscure error from using an unawaited call with one that names it."""
        try:
            yield
        except Exception as error:
            if UnawaitedCall.__name__ in str(error):
                self.check(at_end=True)
            raise
        self.check(at_end=True)

    async def cancel_stragglers(self) -> None:
        """Cancel the calls still under way, which would go on spending after a failure."""
        if tasks := {*self._busy} - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _tracked(self, call: Coroutine[Any, Any, T]) -> T:
        task = Counter(filter(None, [asyncio.current_task()]))
        self._busy.update(task)
        try:
            return await call
        finally:
            self._busy -= task

    def _watched(self, method: Callable[..., Coroutine[Any, Any, Any]]) -> Callable[..., Any]:
        @functools.wraps(method)
        def call(*arguments: Any, **options: Any) -> UnawaitedCall:
            self.check()
            caller, ticket = sys._getframe(1), object()
            self._pending[ticket] = method.__name__, caller.f_code.co_filename, caller.f_lineno

            def taken() -> None:
                on_drop.detach()
                del self._pending[ticket]

            pending = UnawaitedCall(lambda: self._tracked(method(*arguments, **options)), taken)
            on_drop = weakref.finalize(pending, self._dropped.append, ticket)
            return pending

        return call
