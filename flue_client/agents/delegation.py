"""Delegation: the same loop on a fresh conversation, in the same sandbox, budget and record."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import TYPE_CHECKING

from flue_client.agents.conversation import Conversation
from flue_client.agents.loop import RequestSetup, SetupSource
from flue_client.agents.task import Options, Task
from flue_client.core.errors import ConfigError, GaveUp, LimitError, ResultError
from flue_client.core.terminal import one_line
from flue_client.models.budget import BudgetSpent
from flue_client.tools.base import Tool, ToolError, function_tool

if TYPE_CHECKING:
    from flue_client.agents.definition import Agent

Perform = Callable[[Task, SetupSource, Conversation], Awaitable[object]]

MAX_DEPTH = 2
_FRESH = "It sees nothing of this conversation, so say all that it needs. You get its last message."
_depth: ContextVar[int] = ContextVar("depth", default=0)


def with_task_tool(perform: Perform, setup: RequestSetup, options: Options) -> RequestSetup:
    """Add the tool `task`. Its helper has this very setup: no tool more, and a cached prefix."""
    if any(tool.name == "task" for tool in setup.tools):
        raise ConfigError("Two tools are named 'task'; rename one.")

    async def same() -> RequestSetup:
        return equipped

    async def delegate(prompt: str) -> str:
        return await _delegate(perform, one_line(prompt), prompt, options, lambda _: same)

    tool = _tool("task", f"Hand a piece of work to a helper with your tools. {_FRESH}", delegate)
    tool = replace(tool, read_only=all(other.read_only for other in setup.tools))
    equipped = replace(setup, tools=[*setup.tools, tool])
    return equipped


def subagent_tool(
    perform: Perform,
    agent: Agent,
    setup_for: Callable[[Conversation], SetupSource],
    options: Options,
) -> Tool:
    async def delegate(prompt: str) -> str:
        label = one_line(f"{agent.name}: {prompt}")
        return await _delegate(perform, label, prompt, options, setup_for)

    parts = ("Hand a task to this agent.", agent.description, _FRESH)
    return _tool(agent.function.__name__, " ".join(filter(None, parts)), delegate)


def _tool(name: str, description: str, delegate: Callable[[str], Awaitable[str]]) -> Tool:
    delegate.__name__, delegate.__doc__ = name, description
    return replace(function_tool(delegate), resumes=True)


async def _delegate(
    perform: Perform,
    label: str,
    prompt: str,
    options: Options,
    setup_for: Callable[[Conversation], SetupSource],
) -> str:
    if _depth.get() >= MAX_DEPTH:
        raise ToolError("This work has been handed on as often as it may be. Do it yourself.")
    if not prompt.strip():
        raise ToolError("Say in the prompt what is to be done.")
    limits: Options = {"max_turns": options.get("max_turns"), "timeout": options.get("timeout")}
    task = Task("task", label, prompt, options=limits)
    conversation = Conversation()
    token = _depth.set(_depth.get() + 1)
    try:
        return str(await perform(task, setup_for(conversation), conversation))
    except BudgetSpent:
        raise
    except (GaveUp, LimitError, ResultError) as error:
        raise ToolError(f"The helper did not get it done. {error}") from None
    finally:
        _depth.reset(token)
