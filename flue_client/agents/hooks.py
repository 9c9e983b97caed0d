"""What an agent's function calls to say what the next request is made with."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from flue_client.core.errors import ConfigError, nearest

if TYPE_CHECKING:
    from flue_client.agents.conversation import Conversation
    from flue_client.agents.definition import Agent
    from flue_client.models.base import Effort
    from flue_client.tools.toolbox import ToolSpec

T = TypeVar("T")


@dataclass
class HookCalls:
    """What the hooks asked for during one call of an agent's function."""

    conversation: Conversation
    models: list[tuple[str, Effort | None]] = field(default_factory=list)
    tools: list[ToolSpec] = field(default_factory=list)
    sandbox_tools: list[str] = field(default_factory=list)
    skills: list[str] = field(default_factory=list)
    subagents: list[tuple[Agent | str, dict[str, Any]]] = field(default_factory=list)


_used: ContextVar[HookCalls | None] = ContextVar("used", default=None)


@contextmanager
def collecting(conversation: Conversation) -> Iterator[HookCalls]:
    token = _used.set(used := HookCalls(conversation))
    try:
        yield used
    finally:
        _used.reset(token)


def use_model(model: str, *, effort: Effort | None = None) -> None:
    """Name the model, as `provider/id`. An agent does so exactly once."""
    used = _current("use_model")
    if not isinstance(model, str):
        raise ConfigError(f"use_model() takes a name such as provider/id, not {model!r}.")
    used.models.append((model, effort))


def use_tool(*tools: ToolSpec) -> None:
    """Offer Python functions, or the built-in `task`, `web_search` and `web_fetch`."""
    _current("use_tool").tools += tools


def use_mcp(server: ToolSpec) -> None:
    """Offer the tools of an `MCPServer`."""
    _current("use_mcp").tools.append(server)


def use_sandbox(*tools: str) -> None:
    """Offer the shell and file tools, or only those named, on the checkout in its sandbox."""
    from flue_client.tools.toolbox import DEFAULT_TOOLS

    used = _current("use_sandbox")
    for name in tools:
        if name not in DEFAULT_TOOLS:
            hint = nearest(str(name), DEFAULT_TOOLS)
            raise ConfigError(f"use_sandbox() has no tool {name!r}{hint}")
    used.sandbox_tools += tools or DEFAULT_TOOLS


def use_skill(name: str) -> None:
    """Add a skill from .agents/skills/ to the instructions."""
    _current("use_skill").skills.append(name)


def use_subagent(agent: Agent | str, /, **data: Any) -> None:
    """Offer a tool that hands a task to another agent, which starts afresh from `data`."""
    _current("use_subagent").subagents.append((agent, data))


def use_persistent_state(name: str, initial: T) -> tuple[T, Callable[[T | Callable[[T], T]], None]]:
    """A JSON value that is kept with the conversation, and a setter for tools to call.

    The setter takes the new value, or a function from the latest value to the new one.
    """
    conversation = _current("use_persistent_state").conversation
    if not isinstance(name, str):
        raise ConfigError(f"use_persistent_state() takes a name first, not {name!r}.")
    initial = _storable(name, initial)

    def latest() -> T:
        values = conversation.state | conversation.unsaved_state
        return copy.deepcopy(values.get(name, initial))  # type: ignore[no-any-return]

    def set_value(value: T | Callable[[T], T]) -> None:
        if _used.get() or not conversation.in_tool:
            raise ConfigError(f"The state {name!r} can be set only by one of the agent's tools.")
        new = value(latest()) if callable(value) else value
        conversation.unsaved_state[name] = _storable(name, new)

    return latest(), set_value


def _storable(name: str, value: T) -> T:
    """A copy of `value`, if a later run would get the same back."""
    try:
        stored: T = json.loads(json.dumps(value, allow_nan=False))
        if stored == value:
            return stored
        problem = "tuples, and keys that are not text, would come back changed"
    except (TypeError, ValueError, RecursionError) as error:
        problem = str(error)
    raise ConfigError(f"The state {name!r} holds JSON values only: {problem}.")


def _current(hook: str) -> HookCalls:
    if used := _used.get():
        return used
    raise ConfigError(
        f"{hook}() works only while flue runs an @agent function: "
        "not in a tool, a workflow or at the top of a file."
    )
