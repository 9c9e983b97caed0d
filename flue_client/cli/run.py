"""`flue run`: run a workflow, or send an agent one message."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from flue_client.cli import options
from flue_client.core.errors import ConfigError
from flue_client.project.layout import canonical, find_workflow

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo

    from flue_client.agents.definition import Agent
    from flue_client.cli.console import Console
    from flue_client.project.workflow import Workflow
    from flue_client.runtime.options import RunOptions

_LATEST = "latest"
_PREFIX = "argument_"


class _TwoPassCommand(click.Command):
    """A command that keeps its words, to parse them again with the workflow's own options."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["words"] = list(args)
        return super().parse_args(ctx, args)


@click.command(
    "run",
    cls=_TwoPassCommand,
    add_help_option=False,
    context_settings={"ignore_unknown_options": True, "allow_extra_args": True},
)
@click.argument("name", required=False, metavar="NAME")
@click.option("--args", metavar="JSON", help="The arguments, as one JSON object.")
@options.model
@options.sandbox
@options.workspace
@options.max_cost
@click.option("--dry-run", is_flag=True, help="Change nothing, and show what would change.")
@click.option(
    "--resume",
    is_flag=False,
    flag_value=_LATEST,
    metavar="[RUN]",
    help="Go on with a run; by default, this workflow's latest.",
)
@click.option("--event", type=Path, metavar="FILE", help="A GitHub event to run on.")
@options.repo
@options.as_json
@click.option("-h", "--help", is_flag=True, help="Show this, or a workflow's own options.")
@click.pass_context
def command(context: click.Context, /, **flags: Any) -> int:
    """Run a workflow, or send an agent one message.

    Its arguments are options too: see `flue run NAME --help`.
    """
    if not flags["name"]:
        if not flags["help"]:
            raise click.UsageError("Name a workflow; `flue list` shows them.")
        click.echo(context.get_help())
        return 0
    if flags["name"].startswith("-"):
        raise click.UsageError(f"Name the workflow before its option {flags['name']}.")
    if flags["resume"] == "":
        raise click.UsageError("--resume got an empty id; give one, or none for the latest run.")
    from flue_client.cli.console import Console

    console = Console(as_json=flags["as_json"])
    return console.run(_run(context, console, flags))


async def _run(context: click.Context, console: Console, flags: dict[str, Any]) -> object:
    from flue_client.project.workflow import load_workflow
    from flue_client.runtime.options import RunOptions
    from flue_client.runtime.runner import execute, open_project
    from flue_client.runtime.supervisor import Help

    async with open_project(RunOptions(repo=flags["repo"]), console.events) as root:
        if not isinstance(found := find_workflow_or_agent(root, flags["name"]), Path):
            return await _send(found, root, context, console)
        workflow = load_workflow(found, root)
        own = [_option(name, field) for name, field in workflow.arguments.items()]
        context = _read_again(context, own, workflow.description)
        flags = context.params
        if flags["help"]:
            return Help(context.get_help())
        given = _arguments(workflow, flags)
        await execute(workflow, given, _chosen(flags, console), console.events)
        return None


def find_workflow_or_agent(root: Path, name: str) -> Path | Agent:
    try:
        return find_workflow(root, name)
    except ConfigError as missing:
        from flue_client.agents.definition import agent_instead

        return agent_instead(root, name, missing)


async def _send(agent: Agent, root: Path, context: click.Context, console: Console) -> object:
    from flue_client.runtime.runner import send_message
    from flue_client.runtime.supervisor import Help

    own = [
        click.Option(
            ["-m", "--message"], metavar="TEXT", help="The message; - reads it from stdin."
        ),
        click.Option(["--id"], metavar="ID", help="Keep the conversation under this name."),
    ]
    context = _read_again(context, own, agent.description)
    flags = context.params
    if flags["help"]:
        return Help(context.get_help())
    if flags["event"]:
        raise ConfigError(f"{agent.name} is an agent, and only workflows take --event.")
    if (message := flags["message"]) == "-":
        message = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")
    data = options.json_object(flags["args"]) or None
    values = {"message": message, "id": flags["id"], "data": data}
    given = {name: value for name, value in values.items() if value is not None}
    await send_message(agent, root, given, _chosen(flags, console), console.events)
    return None


def _chosen(flags: dict[str, Any], console: Console) -> RunOptions:
    from flue_client.runtime.options import RunOptions

    passed_on = ("repo", "model", "sandbox", "workspace", "max_cost", "dry_run", "event")
    return RunOptions(
        **{name: flags[name] for name in passed_on},
        resume=flags["resume"] == _LATEST or flags["resume"] or False,
        ask=console.ask,
    )


def _read_again(first: click.Context, own: list[click.Option], about: str) -> click.Context:
    taken = {word for parameter in command.params for word in parameter.opts}
    parameters = [option for option in own if taken.isdisjoint(option.opts)] + command.params
    whole = click.Command("run", params=parameters, help=about, add_help_option=False)
    words = first.meta["words"]
    return whole.make_context("run", words, first.parent, token_normalize_func=canonical)


def _option(name: str, field: FieldInfo) -> click.Option:
    word, kind = canonical(name), field.annotation
    note = (
        "required"
        if field.is_required()
        else f"default: {field.get_default(call_default_factory=True)}"
    )
    text = f"{field.description or ''} [{note}]".strip()
    if kind in (bool, bool | None):
        return click.Option([f"--{word}/--no-{word}", _PREFIX + name], default=None, help=text)
    metavar = kind.__name__.upper() if isinstance(kind, type) else "VALUE"
    return click.Option([f"--{word}", _PREFIX + name], multiple=True, metavar=metavar, help=text)


def _arguments(workflow: Workflow, flags: dict[str, Any]) -> dict[str, Any]:
    given = options.json_object(flags["args"])
    for name in workflow.arguments:
        value = flags.get(_PREFIX + name)
        if value not in (None, ()):
            given[name] = workflow.from_text(name, value) if isinstance(value, tuple) else value
    return given
