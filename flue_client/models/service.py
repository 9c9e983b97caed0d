"""A run's way to its models: retries, pacing and billing, the same for every provider."""

import asyncio
import os
import random
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar

from flue_client.errors import ModelError
from flue_client.events import Events, ModelRequested, ModelUsed, Note, TextDelta
from flue_client.models.base import Provider, Reply, Request, TransientError
from flue_client.models.pricing import priced
from flue_client.models.providers import open_provider

ATTEMPTS = 8
LONGEST_BACKOFF = 30.0
LONGEST_RETRY_AFTER = 300.0

Route = Callable[[Request], Awaitable[Reply]]
detour: ContextVar[Route | None] = ContextVar("detour", default=None)
"""Takes the requests of the current task in place of the provider, as a batch does."""


class Models:
    def __init__(self, events: Events, opener: Callable[[str], Provider] = open_provider) -> None:
        self._events = events
        self._open = opener
        self._providers: dict[str, Provider] = {}
        self._quiet_until = 0.0
        self._prefixes: dict[int, asyncio.Event] = {}

    def provider(self, model: str) -> Provider:
        name = model.partition("/")[0]
        if name not in self._providers:
            self._providers[name] = self._open(name)
        return self._providers[name]

    async def close(self) -> None:
        for provider in self._providers.values():
            await provider.close()

    async def complete(self, request: Request) -> Reply:
        """A whole reply. Faults that may pass are retried."""
        if route := detour.get():
            return await route(request)
        cached = await self._await_shared_prefix(request)
        attempt = 0
        try:
            while True:
                attempt += 1
                try:
                    return await self._attempt(request, cached)
                except TransientError as error:
                    await self._back_off(error, attempt)
        finally:
            cached.set()

    async def _await_shared_prefix(self, request: Request) -> asyncio.Event:
        """A prefix is in the cache once a reply begins, so one request goes ahead of its like."""
        ours = asyncio.Event()
        if len(request.messages) == 1:
            task = request.messages[0]["content"]
            shared = task[0].get("text") if len(task) > 1 else None
            tools = (tool["name"] for tool in request.tools)
            first = self._prefixes.setdefault(
                hash((request.model, shared, *request.system, *tools)), ours
            )
            if first is not ours:
                await first.wait()
        return ours

    async def _attempt(self, request: Request, begun: asyncio.Event) -> Reply:
        def progress(text: str) -> None:
            begun.set()
            if text:
                self._events.emit(TextDelta(text))

        while (pause := self._quiet_until - time.monotonic()) > 0:
            await asyncio.sleep(pause * random.uniform(1, 1.25))
        self._events.emit(ModelRequested(request.model))
        reply = Reply()
        try:
            await self.provider(request.model).send(request, reply, progress)
        finally:
            if reply.usage.requests:
                self._events.emit(ModelUsed(request.model, priced(request.model, reply.usage)))
        if reply.stop_reason in (None, "server_timeout", "schema_enforcement_failed"):
            reason = reply.stop_reason or "the stream was cut"
            raise TransientError(f"{request.model} did not finish its reply ({reason}).")
        return reply

    async def _back_off(self, error: TransientError, attempt: int) -> None:
        if attempt == ATTEMPTS:
            raise ModelError(f"After {ATTEMPTS} attempts: {error}") from None
        if (error.wait or 0) > LONGEST_RETRY_AFTER:
            raise ModelError(f"{error} (it asks to wait {error.wait:.0f} s)") from None
        first = float(os.environ.get("FLUE_RETRY_DELAY") or 0.5)
        backoff = min(first * 2 ** (attempt - 1), LONGEST_BACKOFF) * random.uniform(0.75, 1)
        delay = max(backoff, error.wait or 0)
        self._events.emit(Note(f"Trying again in {delay:.1f} s: {error}", warning=True))
        if error.throttled:
            self._quiet_until = max(self._quiet_until, time.monotonic() + delay)
        else:
            await asyncio.sleep(delay)
