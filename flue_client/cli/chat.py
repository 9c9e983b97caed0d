"""`flue chat`: talk to an agent at the terminal."""

from pathlib import Path

import click

from flue_client.cli import options


@click.command("chat")
@click.argument("name", required=False, metavar="[AGENT]")
@click.option("--id", metavar="ID", help="Keep the conversation under this name.")
@click.option("--args", metavar="JSON", help="The agent's initial data, as one JSON object.")
@click.option("--model", metavar="PROVIDER/ID", help="The model, in place of the agent's own.")
@options.sandbox
@options.workspace
@options.max_cost
@click.option("--dry-run", is_flag=True, help="Change nothing, and show what would change.")
@options.repo
def command(
    name: str | None,
    id: str | None,
    args: str | None,
    model: str | None,
    sandbox: str | None,
    workspace: str | None,
    max_cost: str | None,
    dry_run: bool,
    repo: Path | None,
) -> int:
    """Talk to an agent; with no name, to a coding agent on this checkout."""
    from flue_client.cli.talk import talk
    from flue_client.runtime.options import RunOptions

    chosen = RunOptions(
        repo=repo,
        model=model,
        sandbox=sandbox,
        max_cost=max_cost,
        dry_run=dry_run,
        workspace=workspace,
    )
    return talk(name, id, options.json_object(args), chosen)
