"""A session's conversation as a list of calls: in the store if it has an id, else in memory."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from flue_client.agents.conversation import CHANGES, Conversation, without_thinking
from flue_client.core.keys import Keys, digest
from flue_client.engine.history import History
from flue_client.events import (
    CallBegan,
    CallsWithdrawn,
    ConversationCleared,
    Event,
    Events,
    MessageAdded,
    SessionUsed,
    ToolFinished,
    current_step,
)
from flue_client.github_api.identity import RepositoryIdentity
from flue_client.store.journal import Journal, read_journal
from flue_client.store.logs import Store


@dataclass(frozen=True)
class TranscriptContext:
    """What the transcripts of one run share."""

    run_id: str
    events: Events
    store: Store
    history: History
    read_only: bool
    """Whether stored conversations stay as they are, as in a dry run or a replay."""


@dataclass
class SessionCall:
    """One message to the conversation, and all that came of it."""

    run_id: str
    step: str | None
    data: dict[str, Any] | None
    events: list[Event] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.run_id}/{self.step}"


class Transcripts:
    """The conversations of one run."""

    def __init__(self, context: TranscriptContext, root: Path, clone_of: Path | None) -> None:
        self._context = context
        self._root = root
        self._clone_of = clone_of
        self._named: dict[str, Transcript] = {}
        self._keys = Keys()

    def open(self, agent: str | None, id: str | None) -> Transcript:
        """Get a transcript. An id names one within a repository and an agent."""
        if id is None:
            return Transcript(self._context, self._keys.next(current_step.get(), agent), log=None)
        name = digest(agent, id, length=32)
        if name not in self._named:
            log = self._repository.conversation_log(name)
            self._named[name] = Transcript(self._context, name, log)
        return self._named[name]

    @cached_property
    def _repository(self) -> RepositoryIdentity:
        return RepositoryIdentity.of(self._root, self._clone_of)


class Transcript:
    """What a run knows of one conversation. Use it only inside `held()`."""

    def __init__(self, context: TranscriptContext, name: str, log: str | None) -> None:
        self.position = ""
        """A digest of the calls that this run has made so far, and of their replies."""
        self.run_id = context.run_id
        self._context = context
        self._name = name
        self._log = log
        self._is_shared = log is not None
        self._journal: Journal | None = None
        self._calls: list[SessionCall] = []
        self._cleared: set[str] = set()
        self._reached: set[str | None] = set()
        self._one_at_a_time = asyncio.Lock()
        self._recorded = [
            (step, used)
            for step in context.history.steps.values()
            for used in step.events[:1]
            if isinstance(used, SessionUsed) and used.session == name
        ]
        if log and context.read_only:
            self._read(log)
            self._log = None

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Lock the conversation against other callers, in this process and in others."""
        async with self._one_at_a_time, AsyncExitStack() as stack:
            if self._log:
                await stack.enter_async_context(self._context.store.lock(self._log))
                self._read(self._log)
                self._journal = Journal(self._context.store, self._log)
            self._catch_up()
            try:
                yield
            finally:
                self._catch_up()

    @property
    def calls(self) -> list[SessionCall]:
        """The calls so far, without those of an earlier attempt that this one has yet to reach."""
        calls = list(self._calls)
        while calls and calls[-1].run_id == self.run_id and calls[-1].step not in self._reached:
            calls.pop()
        return calls

    def conversation(self) -> Conversation:
        conversation = Conversation()
        for call in self.calls:
            for event in call.events:
                conversation.apply(event)
        return conversation

    def begin(self, data: dict[str, Any], earlier: list[Event]) -> list[Event]:
        """Start the current step's call, given the `earlier` events of an interrupted attempt.

        Returns those that it goes on from.
        """
        self._context.events.emit(SessionUsed(self._name, data))
        return self._add(current_step.get(), data, earlier)

    def end(self, step: str | None, events: list[Event], *, failed: bool) -> None:
        if failed and not _replies(events):
            # A message that the model cannot take would fail every later call as well.
            self.write(CallsWithdrawn(1))
        self._advance(step, events)

    def clear(self) -> None:
        self._context.events.emit(SessionUsed(self._name, {}))
        self._delete(current_step.get())

    def write(self, event: Event) -> None:
        if self._journal:
            self._journal(event)
        self._apply(event)

    def _catch_up(self) -> None:
        """Take in the replayed calls, also those inside a step that was replayed whole."""
        for recorded, used in self._recorded:
            step = recorded.key
            holds = self._context.history.steps.get(step) is recorded
            if step in self._reached or not (recorded.claimed and holds):
                continue
            if recorded.start.kind == "clear":
                self._delete(step)
                continue
            name, replies = self._call_name(step), _replies(recorded.events)
            stored = any(c.name == name and _replies(c.events) == replies for c in self._calls)
            # The store lacks it if the run has moved to another machine, say.
            if replies and not stored and name not in self._cleared:
                self._add(step, used.data, recorded.events)
            self._advance(step, recorded.events)

    def _add(self, step: str | None, data: dict[str, Any], events: list[Event]) -> list[Event]:
        standing = self.calls
        stale = self._calls[len(standing) :]
        if any(call.name == self._call_name(step) for call in standing):
            events = []  # Others have spoken since, so what it did stays where it is.
        elif self._is_shared and not (stale and _goes_on_from(stale[0], events)):
            events = _spliced(self.conversation(), events)
        if stale:
            self.write(CallsWithdrawn(len(stale), step=step))
        self._reached.add(step)
        self.write(CallBegan(self.run_id, None if standing else data, step=step))
        for event in events:
            if isinstance(event, CHANGES):
                self.write(event)
        return events

    def _delete(self, step: str | None) -> None:
        if (own := self._call_name(step)) not in self._cleared:
            names = {own, *self._cleared, *(call.name for call in self._calls)}
            if self._log:
                self._context.store.delete(self._log)
                self._journal = Journal(self._context.store, self._log)
            self.write(ConversationCleared(sorted(names), step=step))
        self._advance(step, [])

    def _advance(self, step: str | None, events: list[Event]) -> None:
        self._reached.add(step)
        self.position = digest(self.position, step, _replies(events))

    def _read(self, log: str) -> None:
        self._calls, self._cleared = [], set()
        for _, event in read_journal(self._context.store.read(log), log):
            self._apply(event)

    def _apply(self, event: Event) -> None:
        match event:
            case CallBegan():
                self._calls.append(SessionCall(event.run_id, event.step, event.data))
            case CallsWithdrawn():
                del self._calls[-event.count :]
            case ConversationCleared():
                self._calls, self._cleared = [], set(event.calls)
            case _ if self._calls:
                self._calls[-1].events.append(event)

    def _call_name(self, step: str | None) -> str:
        return SessionCall(self.run_id, step, None).name


def _replies(events: Sequence[Event]) -> list[object]:
    """What the model said."""
    messages = (event.message for event in events if isinstance(event, MessageAdded))
    return [without_thinking(message) for message in messages if message["role"] == "assistant"]


def _goes_on_from(call: SessionCall, events: list[Event]) -> bool:
    changes = [event for event in events if isinstance(event, CHANGES)]
    return bool(_replies(call.events)) and changes[: len(call.events)] == call.events


def _spliced(conversation: Conversation, events: list[Event]) -> list[Event]:
    """A call's events, made fit to follow another history than the one they came from."""
    spliced: list[Event] = []
    begun = False
    for event in events:
        if isinstance(event, MessageAdded):
            spliced += [] if begun else conversation.results_for_open_calls()
            spliced.append(replace(event, message=without_thinking(event.message)))
            begun = True
        elif begun or not isinstance(event, ToolFinished):
            spliced.append(event)
    return spliced
