"""A conversation that keeps its context from call to call and, given an id, from run to run."""

from __future__ import annotations

import copy
import functools
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack, overload

from flue_client.agents.agent_setup import AgentSetupSource, resolve_agent
from flue_client.agents.conversation import Conversation
from flue_client.agents.definition import Agent
from flue_client.agents.instructions import as_json_values, skill_instructions
from flue_client.agents.streaming import stream
from flue_client.agents.task import Options, Task
from flue_client.agents.task_runner import TaskRunner
from flue_client.agents.transcript import Transcript, Transcripts
from flue_client.core.errors import ConfigError
from flue_client.core.formatting import counted
from flue_client.core.keys import digest
from flue_client.core.messages import Message
from flue_client.core.terminal import one_line
from flue_client.engine.steps import Step, adapter
from flue_client.events import Event, Note, current_step

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")

_holding: ContextVar[tuple[list[Transcript], ...]] = ContextVar("holding", default=())


class Session:
    """What `flue.session()` returns. It takes one call at a time, and the others wait."""

    def __init__(
        self,
        tasks: TaskRunner,
        transcripts: Transcripts,
        id: str | int | None,
        agent: Agent | Callable[..., str] | str | None,
        data: Mapping[str, Any] | None,
    ) -> None:
        if not isinstance(id, str | int | None):
            raise ConfigError(f"A session's id is text or a whole number, not {id!r}.")
        self.id = None if id is None else str(id)
        self._tasks, self._steps, self._events = tasks, tasks.steps, tasks.workspace.events
        self._agent = None if agent is None else resolve_agent(tasks.context, agent)
        self._data = self._events.secrets.redact(as_json_values(data or {}, "data"))
        if not isinstance(self._data, dict) or (self._data and not self._agent):
            raise ConfigError("data is a dict of arguments for the function of a session's agent.")
        self._agent_name = self._agent.name if self._agent else None
        self._transcript = transcripts.open(self._agent_name, self.id)
        self._announced = self.id is None

    @overload
    async def prompt(
        self, text: str, *, args: object = None, result: None = None, **options: Unpack[Options]
    ) -> str: ...

    @overload
    async def prompt(
        self, text: str, *, args: object = None, result: TypeForm[T], **options: Unpack[Options]
    ) -> T: ...

    async def prompt(
        self, text: str, *, args: object = None, result: Any = None, **options: Unpack[Options]
    ) -> Any:
        """Send a message, and get the reply."""
        return await self._send(Task("prompt", one_line(str(text)), text, args, result, options))

    @overload
    async def skill(
        self, name: str, *, args: object = None, result: None = None, **options: Unpack[Options]
    ) -> str: ...

    @overload
    async def skill(
        self, name: str, *, args: object = None, result: TypeForm[T], **options: Unpack[Options]
    ) -> T: ...

    async def skill(
        self, name: str, *, args: object = None, result: Any = None, **options: Unpack[Options]
    ) -> Any:
        """Have the model follow a skill from .agents/skills/, in this conversation."""
        text = skill_instructions(self._tasks.context.skills.get(name))
        return await self._send(Task("skill", name, text, args, result, options))

    def stream(
        self, text: str, *, args: object = None, result: Any = None, **options: Unpack[Options]
    ) -> AsyncGenerator[Event, None]:
        """Like `prompt`, but yields events as they happen. Leaving it cancels the work.

        They are `TextDelta`, `ToolStarted`, `ToolFinished`, `ModelUsed`, `Note` and, last,
        `StepFinished` with the result as JSON values. A failure is raised.
        """
        send = functools.partial(self.prompt, text, args=args, result=result, **options)
        return stream(self._events, "prompt", send)

    async def history(self) -> list[Message]:
        """The messages so far, in the form of Anthropic's Messages API."""

        async def read() -> list[Message]:
            return copy.deepcopy(self._transcript.conversation().messages)

        async with self._turn():
            return await self._steps.run(self._step("history"), read, adapter(list[dict[str, Any]]))

    async def clear(self) -> None:
        """Delete the messages, the agent's state and the initial data."""

        async def delete() -> None:
            self._transcript.clear()

        async with self._turn():
            await self._steps.run(self._step("clear"), delete, adapter(None))

    async def check(self) -> None:
        """Raise now what the agent's function or its initial data would raise in the next call."""
        async with self._turn():
            conversation, data = self._transcript.conversation(), self._initial_data()
            if setup := self._agent_setup(conversation, data, {}):
                await setup()
            self._announce(data)

    async def _send(self, task: Task) -> Any:
        async with self._turn():
            conversation, data = self._transcript.conversation(), self._initial_data()
            task = replace(task, inputs=self._inputs())
            if setup := self._agent_setup(conversation, data, task.options):
                task = _for_agent(task, setup.agent, self._data)
            self._announce(data)
            with _TranscriptWriter(self._transcript, data) as writer:
                return await self._tasks.perform(task, setup, conversation, writer)

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        if any(self._transcript in holding for holding in _holding.get()):
            raise ConfigError("A tool cannot use the session that is waiting for that tool.")
        async with self._transcript.held():
            # Emptied at the end, since a task that a tool starts keeps a copy of the context.
            holding = [self._transcript]
            token = _holding.set((*_holding.get(), holding))
            try:
                yield
            finally:
                holding.clear()
                _holding.reset(token)

    def _agent_setup(
        self, conversation: Conversation, data: dict[str, Any], options: Options
    ) -> AgentSetupSource | None:
        if not self._agent:
            return None
        id = self._transcript.run_id if self.id is None else self.id
        return AgentSetupSource(self._tasks, self._agent, id, data, conversation, options)

    def _initial_data(self) -> dict[str, Any]:
        calls = self._transcript.calls
        return (calls[0].data or {}) if calls else self._data

    def _announce(self, data: dict[str, Any]) -> None:
        if self._announced:
            return
        self._announced = True
        subject, count = f"the conversation {one_line(repr(self.id))}", len(self._transcript.calls)
        earlier = counted(count, "earlier message")
        text = f"Continuing {subject} ({earlier})." if count else f"Beginning {subject} anew."
        self._events.emit(Note(text))
        if self._data and self._data != data:
            self._events.emit(Note("It keeps the data that it began with.", warning=True))

    def _inputs(self) -> dict[str, Any]:
        return {"session": self.id, "agent": self._agent_name, "after": self._transcript.position}

    def _step(self, kind: str) -> Step:
        return Step(kind, one_line(self.id or "session"), self._inputs())


@dataclass
class _TranscriptWriter:
    """Puts one call into the transcript, unless the call is replayed."""

    transcript: Transcript
    data: dict[str, Any]
    step: str | None = None
    events: list[Event] = field(default_factory=list)
    """As the run's record has them."""

    def begin(self, earlier: list[Event]) -> list[Event]:
        going_on = self.transcript.begin(self.data, earlier)
        self.step, self.events = current_step.get(), list(earlier)
        return going_on

    def write(self, event: Event) -> None:
        self.events.append(event)
        self.transcript.write(event)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self.step:
            self.transcript.end(self.step, self.events, failed=isinstance(error, Exception))


def _for_agent(task: Task, agent: Agent, data: dict[str, Any]) -> Task:
    """Key the task by the agent's code, since what that returns may change from hour to hour."""
    added = task.options.get("instructions")
    inputs = {"code": digest(agent.source), "data": data, "instructions": added, "tools": None}
    return replace(task, inputs=task.inputs | inputs, verbatim=True)
