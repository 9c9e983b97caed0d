"""`flue undo`: take a run's changes out of the checkout."""

from pathlib import Path

import click

from flue_client.cli import options


@click.command("undo")
@click.argument("run", required=False)
@options.repo
def command(run: str | None, repo: Path | None) -> int:
    """Take a run's changes out of your checkout; by default, those applied last.

    If you have worked on them since, nothing is undone.
    """
    from flue_client.cli.changing import change_checkout
    from flue_client.runtime.applying import undo_run

    return change_checkout(undo_run, run, repo)
