"""`flue demo`: triage a sample repository offline."""

import click

from flue_client.cli import options
from flue_client.core.terminal import plain


@click.command("demo")
@click.option("--model", metavar="PROVIDER/ID", help="A real model, in place of scripted turns.")
@options.sandbox
@options.max_cost
def command(model: str | None, sandbox: str | None, max_cost: str | None) -> int:
    """Triage a sample repository, with no key or account."""
    from flue_client.cli.console import Console
    from flue_client.demo import run_demo
    from flue_client.runtime.options import RunOptions
    from flue_client.runtime.supervisor import Help

    console = Console(resumable=False)  # The record goes with the sample.
    chosen = RunOptions(model=model, sandbox=sandbox, max_cost=max_cost, ask=console.ask)

    async def show() -> Help:
        left = plain(await run_demo(chosen, console.events))
        return Help(f"{left}\n\nTo add this workflow to a repository, run `flue init` in it.")

    return console.run(show())
