"""Writes docs/commands.md from the commands' own help."""

from pathlib import Path

from click.testing import CliRunner

from flue_client.cli import COMMANDS, flue

PAGE = Path(__file__).parents[2] / "docs/commands.md"


def reference():
    parts = ["# Commands\n\nEach works from any folder of a checkout. This is their `--help`.\n"]
    for name in COMMANDS:
        shown = CliRunner().invoke(flue, [name, "--help"], prog_name="flue", terminal_width=96)
        parts.append(f"## flue {name}\n\n```text\n{shown.output}```\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference())
