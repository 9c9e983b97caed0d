"""`flue list`: show workflows, agents and skills."""

from __future__ import annotations

import contextlib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from flue_client.cli import options
from flue_client.core.terminal import one_line, plain

if TYPE_CHECKING:
    from flue_client.runtime.catalog import Catalog


@click.command("list")
@options.repo
@options.as_json
def command(repo: Path | None, as_json: bool) -> int:
    """Show this repository's workflows, agents and skills."""
    from flue_client.project.layout import find_root
    from flue_client.runtime.catalog import read_catalog

    root = find_root(repo)
    with contextlib.redirect_stdout(sys.stderr):  # A workflow may print as it is loaded.
        catalog = read_catalog(root)
    if as_json:
        click.echo(json.dumps(catalog, ensure_ascii=False))
    elif any(catalog.values()):
        click.echo(plain(_tables(catalog)))
    else:
        click.echo(f"There is no workflow, agent or skill in {root}; try `flue init`.", err=True)
    return 0


def _tables(catalog: Catalog) -> str:
    width = min(max(len(entry["name"]) for each in catalog.values() for entry in each), 32)
    lines = []
    for kind, entries in catalog.items():
        lines += ["", kind.capitalize()] if entries else []
        for entry in entries:
            first, *details = _facts(entry)
            lines.append(f"  {entry['name']:<{width}}  {first}".rstrip())
            lines += [f"  {'':<{width}}  {detail}" for detail in details]
    return "\n".join(lines[1:])


def _facts(entry: dict[str, Any]) -> list[str]:
    if entry["error"]:
        return [f"Broken: {entry['error']}"]
    facts = [one_line(entry["description"])]
    if arguments := entry.get("arguments"):
        words = {f"--{name.replace('_', '-')}": it["required"] for name, it in arguments.items()}
        listed = (word if required else f"[{word}]" for word, required in words.items())
        facts.append(f"takes {' '.join(listed)}")
    if triggers := entry.get("triggers"):
        facts.append(f"on {'; '.join(triggers)}")
    return facts
