"""Options that several commands take."""

from pathlib import Path

import click

repo = click.option(
    "--repo",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The checkout to work on, in place of the current one.",
)
model = click.option("--model", metavar="PROVIDER/ID", help="The model for calls that name none.")
sandbox = click.option("--sandbox", metavar="KIND", help="auto, none or docker:IMAGE.")
max_cost = click.option("--max-cost", metavar="USD", help="The budget of the whole run.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
