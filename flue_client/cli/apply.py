"""`flue apply`: bring a recorded run's changes into the checkout."""

from pathlib import Path

import click

from flue_client.cli import options


@click.command("apply")
@click.argument("run", required=False)
@options.repo
def command(run: str | None, repo: Path | None) -> int:
    """Bring a run's changes into your checkout; by default, the latest run's.

    It is for a dry, failed or `commit` run. On a clash with your own work, nothing is applied.
    """
    from flue_client.cli.changing import change_checkout
    from flue_client.runtime.applying import apply_run

    return change_checkout(apply_run, run, repo)
