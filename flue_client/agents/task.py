"""One `skill` or `prompt` call: its options, and the step that runs the loop for it."""

from __future__ import annotations

import hashlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypedDict, get_args

from flue_client.agents.calls import can_open_files
from flue_client.agents.conversation import Conversation
from flue_client.agents.instructions import as_json_values, data_block, system_prompt
from flue_client.agents.limits import CALL_SECONDS, MAX_TURNS, Limits
from flue_client.agents.loop import Loop, Setup
from flue_client.agents.results import Accepted, expected
from flue_client.core.errors import ConfigError, nearest
from flue_client.engine.steps import Step
from flue_client.events import Event
from flue_client.models.base import Block, Effort, text_block
from flue_client.models.images import image_block
from flue_client.models.providers import full_name
from flue_client.tools.toolbox import DEFAULT_TOOLS, Toolbox, ToolSpec
from flue_client.workspace.workspace import Workspace

if TYPE_CHECKING:
    from flue_client.runtime.run import Run


class Options(TypedDict, total=False):
    """The options of `skill` and `prompt`. `None` means the default."""

    model: str | None
    effort: Effort | None
    instructions: str | None
    """Added to the system prompt."""
    tools: Sequence[ToolSpec] | None
    max_turns: int | None
    timeout: float | None
    images: Sequence[str | Path | bytes] | None
    """Files of the checkout, or the bytes of images."""


@dataclass(frozen=True)
class Task:
    kind: str
    label: str
    text: str
    args: object = None
    result: Any = None
    options: Options = field(default_factory=lambda: Options())
    inputs: dict[str, Any] = field(default_factory=dict)
    """Further inputs of its step, or others in place of the usual ones."""
    verbatim: bool = False
    """Whether a message that asks for text goes to the model with nothing added."""

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip():
            raise ConfigError(f"{self.kind}() needs some text, and got {self.text!r}.")
        for name in self.options.keys() - Options.__annotations__.keys():
            hint = nearest(name, ["args", "result", *Options.__annotations__])
            raise ConfigError(f"{self.kind}() has no option {name!r}{hint}")
        check_effort(self.options.get("effort"))
        for name in ("max_turns", "timeout"):
            check_positive(name, self.options.get(name))


def check_effort(effort: object) -> None:
    if effort not in (None, *get_args(Effort)):
        raise ConfigError(f"There is no effort {effort!r}{nearest(str(effort), get_args(Effort))}")


def check_positive(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, int | float) and value > 0):
        raise ConfigError(f"{name} must be a number above 0, not {value!r}.")


class Keeper(Protocol):
    """Holds a conversation that outlives the call."""

    def begin(self, earlier: list[Event]) -> list[Event]:
        """The model is needed. Returns the events of an interrupted attempt to go on from."""

    def keep(self, event: Event) -> None: ...


@dataclass
class Tasks:
    """Runs tasks on one workspace."""

    run: Run
    workspace: Workspace

    def __post_init__(self) -> None:
        self.toolbox = Toolbox(self.run, self.workspace)

    async def setup(self, options: Options) -> Setup:
        specs = options.get("tools")
        setup = Setup(
            model=full_name(options.get("model") or self.run.settings.model),
            system=system_prompt(self.run.agents_md),
            instructions=(options.get("instructions") or "").strip(),
            effort=options.get("effort"),
        )
        return await self.equip(setup, DEFAULT_TOOLS if specs is None else specs, options)

    async def equip(self, setup: Setup, specs: Sequence[ToolSpec], options: Options) -> Setup:
        if not (isinstance(specs, list | tuple) and "task" in specs):
            return replace(setup, tools=await self.toolbox.resolve(specs))
        from flue_client.tools.task import with_task_tool

        others = await self.toolbox.resolve([spec for spec in specs if spec != "task"])
        return with_task_tool(self, replace(setup, tools=others), options)

    async def perform(
        self,
        task: Task,
        *,
        setup: Callable[[], Awaitable[Setup]] | None = None,
        conversation: Conversation | None = None,
        keeper: Keeper | None = None,
    ) -> Any:
        """In a fresh conversation and with the task's own options, unless others are given."""
        first = await (setup() if setup else self.setup(task.options))
        wanted = expected(task.result)
        arguments = None if task.args is None else as_json_values(task.args, "args")
        images = task.options.get("images") or ()

        async def unchanging() -> Setup:
            return first

        async def work() -> Accepted:
            earlier = self.workspace.steps.earlier_events()
            earlier = keeper.begin(earlier) if keeper else earlier
            # What differs from item to item comes last, after the part that can be cached.
            bare = task.verbatim and wanted.is_text
            blocks = [text_block(task.text if bare else f"{task.text}\n\n{wanted.request}")]
            blocks += [await self._image(image) for image in images]
            if arguments is not None:
                files = self.workspace if can_open_files(first.tools) else None
                blocks.append(text_block(await data_block(arguments, files)))
            limits = Limits(
                self.run.budget,
                task.options.get("max_turns") or MAX_TURNS,
                task.options.get("timeout") or CALL_SECONDS,
            )
            history = conversation or Conversation()
            loop = Loop(
                self.run.models,
                self.workspace,
                history,
                setup or unchanging,
                blocks,
                wanted,
                limits,
                keeper.keep if keeper else None,
            )
            return await loop.run(earlier)

        inputs = {
            "text": task.text,
            "args": arguments,
            "result": wanted.schema,
            "instructions": first.instructions,
            "tools": [tool.name for tool in first.tools],
            "images": [_image_name(image) for image in images],
            **task.inputs,
        }
        reads_images = not all(isinstance(image, bytes) for image in images)
        uses_checkout = (first.in_sandbox and bool(first.tools)) or reads_images
        step = Step(task.kind, task.label, inputs, uses_checkout, converses=True)
        return (await self.workspace.steps.run(step, work, wanted.stored)).value

    async def _image(self, image: str | Path | bytes) -> Block:
        if isinstance(image, bytes):
            return image_block(image, "An item of images")
        try:
            return image_block(await self.workspace.sandbox.read(image), str(image))
        except OSError as error:
            raise ConfigError(f"The image {image} cannot be read: {error.strerror}.") from None


def _image_name(image: str | Path | bytes) -> str:
    return hashlib.sha256(image).hexdigest() if isinstance(image, bytes) else str(image)
