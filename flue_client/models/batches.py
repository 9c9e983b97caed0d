"""Model requests at half price: each round of waiting requests becomes one batch."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from flue_client.core.errors import ConfigError, LimitError, ModelError
from flue_client.core.formatting import counted
from flue_client.core.keys import digest
from flue_client.core.messages import estimate_tokens, text_block
from flue_client.core.usage import Usage
from flue_client.events import (
    BatchBilled,
    BatchEntryUsed,
    BatchSubmitted,
    Event,
    Events,
    ModelRequested,
    ModelUsed,
    Note,
    Stopped,
    current_step,
)
from flue_client.models.base import ModelReply, ModelRequest, TransientError
from flue_client.models.batch_api import BatchApi, BatchResult
from flue_client.models.budget import Budget
from flue_client.models.deadline import job_deadline
from flue_client.models.pricing import priced
from flue_client.models.service import Models, check_finished, pauses

ATTEMPTS = 4
QUIET_SECONDS = 0.05
# An item that holds a slot may be waiting for one that waits for the batch.
LINGER_SECONDS = 20.0
FIRST_GUESS_OF_OUTPUT_TOKENS = 4000

WhileWaiting = Callable[[], AbstractAsyncContextManager[None]]


class OutOfTime(LimitError, Stopped):
    """The job ends before the batch does."""


class Batches:
    """Gathers requests into batches. A run has one, so that its maps share rounds and budget."""

    def __init__(
        self,
        models: Models,
        events: Events,
        budget: Budget,
        earlier: Iterable[Event],
        *,
        job_minutes: int,
        scripted: bool,
    ) -> None:
        """`earlier` has the events of earlier attempts, whose batches need not be sent again."""
        self.working: set[object] = set()
        """The slots of the map items that may yet add a request to this round."""
        self._models = models
        self._events = events
        self._budget = budget
        self._scripted = scripted
        self._deadline = job_deadline(job_minutes)
        self._output_tokens = FIRST_GUESS_OF_OUTPUT_TOKENS
        self._maps = 0
        self._rounds: asyncio.Task[None] | None = None
        self._waiting: dict[str, tuple[ModelRequest, str | None, asyncio.Future[None]]] = {}
        self._outcomes: dict[str, BatchResult | Exception] = {}
        self._unused: dict[str, BatchSubmitted] = {}
        """The batch of each entry that is paid for, and whose outcome no step has taken."""
        self._known: set[str] = set()
        self._billed: set[str] = set()
        for event in earlier:
            self._remember(event)

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Surrounds a map. When the last one ends, nothing waits for a batch any more."""
        self._maps += 1
        try:
            yield
        finally:
            self._maps -= 1
            if not self._maps and (rounds := self._rounds):
                self._rounds = None
                for _, _, arrival in self._waiting.values():
                    arrival.cancel()
                rounds.cancel()
                await asyncio.wait([rounds])

    async def complete(self, request: ModelRequest, while_waiting: WhileWaiting) -> ModelReply:
        """Get the reply from a batch. Each wait for one happens inside `while_waiting()`."""
        if not request.model.startswith("anthropic/"):
            raise ConfigError(f"batch=True needs an anthropic/ model, not {request.model}.")
        if self._scripted:  # A test's script answers at once.
            return await self._models.stream(request)
        # The same in every attempt at the run, which is how a resume finds its reply.
        entry = digest(current_step.get(), vars(request))
        for _ in range(ATTEMPTS):
            async with while_waiting():
                if entry not in self._outcomes:
                    await self._wait(entry, request)
            outcome = self._outcomes.pop(entry)
            if isinstance(outcome, Exception):
                raise outcome
            self._announce(BatchEntryUsed(entry, step=None))
            try:
                return check_finished(request, outcome.reply(request.model))
            except TransientError as error:
                fault = error
        raise ModelError(f"After {ATTEMPTS} batches: {fault}")

    async def _wait(self, entry: str, request: ModelRequest) -> None:
        arrival = asyncio.get_running_loop().create_future()
        self._waiting[entry] = request, current_step.get(), arrival
        if not self._rounds or self._rounds.done():
            self._rounds = asyncio.create_task(self._serve())
        try:
            await arrival
        finally:
            del self._waiting[entry]

    async def _serve(self) -> None:
        current_step.set(None)
        while entries := await self._gathered():
            try:
                paid = next((self._unused[e] for e in entries if e in self._unused), None)
                await self._collect(paid or await self._submit(entries))
            except Exception as error:
                self._deliver({entry: error for entry in entries if entry in self._waiting})

    async def _gathered(self) -> list[str]:
        """The waiting entries, once no more are likely to come."""
        count, since = -1, 0.0
        while count != len(self._waiting) or (
            self.working and time.monotonic() - since < LINGER_SECONDS
        ):
            if count != len(self._waiting):
                count, since = len(self._waiting), time.monotonic()
            await asyncio.sleep(QUIET_SECONDS)
        return [entry for entry, (_, _, arrival) in self._waiting.items() if not arrival.done()]

    async def _submit(self, entries: list[str]) -> BatchSubmitted:
        requests = self._affordable(entries)
        steps = {entry: self._waiting[entry][1] for entry in requests}
        self._events.emit(ModelRequested(next(iter(requests.values())).model))

        async def create() -> BatchSubmitted:
            batch, sent = await self._api.create(requests, known=self._known)
            event = BatchSubmitted(batch, {entry: steps[entry] for entry in sent})
            self._announce(event)
            return event

        creating = asyncio.ensure_future(create())
        try:
            return await asyncio.shield(creating)
        finally:
            # An interrupted run still has to learn the id of what it is paying for.
            await asyncio.wait([creating], timeout=5)
            creating.cancel()

    def _affordable(self, entries: list[str]) -> dict[str, ModelRequest]:
        """The requests that the budget allows, at least one. Longer conversations come first."""
        chosen: dict[str, ModelRequest] = {}
        total = Usage()
        for entry in sorted(entries, key=lambda entry: -len(self._waiting[entry][0].messages)):
            request = self._waiting[entry][0]
            blocks = [block for message in request.messages for block in message["content"]]
            size = estimate_tokens([text_block(str([request.system, request.tools])), *blocks])
            total += priced(request.model, Usage(1, size, self._output_tokens), batch=True)
            if chosen and not self._budget.affords(total):
                break
            chosen[entry] = request
        return chosen

    async def _collect(self, batch: BatchSubmitted) -> None:
        self._events.emit(
            Note(f"Waiting for {batch.id} ({counted(len(batch.entries), 'request')}).")
        )
        waits = pauses()
        while not await self._api.has_ended(batch.id):
            if (left := self._deadline - time.time()) <= 0:
                raise OutOfTime(
                    f"The job is nearly out of time, and {batch.id} is still being processed; "
                    "re-run the job later, and it picks the batch up."
                )
            await asyncio.sleep(min(next(waits), left))
        found = await self._api.outcomes(batch.id)
        outcomes = {
            entry: found.get(entry, BatchResult({"type": "lost"})) for entry in batch.entries
        }
        self._bill(batch, outcomes)
        self._deliver({e: each for e, each in outcomes.items() if self._unused.get(e) is batch})

    def _bill(self, batch: BatchSubmitted, outcomes: dict[str, BatchResult]) -> None:
        charges = {entry: charge for entry, each in outcomes.items() if (charge := each.charge)}
        if batch.id not in self._billed:
            for entry, (model, usage) in charges.items():
                cost = priced(model, usage, batch=True)
                self._events.emit(ModelUsed(model, cost, step=batch.entries[entry]))
            self._announce(BatchBilled(batch.id))
        if charges:
            written = sum(usage.output_tokens for _, usage in charges.values())
            self._output_tokens = 2 * written // len(charges)

    def _deliver(self, outcomes: Mapping[str, BatchResult | Exception]) -> None:
        self._outcomes.update(outcomes)
        for entry, (_, _, arrival) in self._waiting.items():
            if entry in outcomes and not arrival.done():
                arrival.set_result(None)

    @property
    def _api(self) -> BatchApi:
        return BatchApi(self._models)

    def _announce(self, event: Event) -> None:
        self._remember(event)
        self._events.emit(event)

    def _remember(self, event: Event) -> None:
        match event:
            case BatchSubmitted():
                self._known.add(event.id)
                self._unused |= dict.fromkeys(event.entries, event)
            case BatchBilled():
                self._billed.add(event.id)
            case BatchEntryUsed():
                self._unused.pop(event.entry, None)
