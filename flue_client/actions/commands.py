"""How a step talks to the Actions runner: commands in its output, and files that it appends to."""

import os
import secrets

from flue_client.core.terminal import plain


def command(name: str, data: str = "") -> str:
    """A command's line. Its data can neither end the line nor start another command."""
    escaped = plain(data).replace("%", "%25").replace("\n", "%0A")
    return f"::{name}::{escaped}"


def set_outputs(**outputs: str) -> None:
    end = secrets.token_hex(16)
    lines = (f"{name}<<{end}\n{value}\n{end}\n" for name, value in outputs.items())
    _append("GITHUB_OUTPUT", "".join(lines))


def append_summary(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", markdown)


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with open(path, "a", encoding="utf-8", errors="replace") as file:
            file.write(text)
