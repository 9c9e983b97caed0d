"""The display on a terminal: finished steps scroll by, and open ones are redrawn below them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from flue_client import events
from flue_client.report.lines import LineDisplay, spent, title, tool_call
from flue_client.report.steps import MapProgress

MOST_ROWS = 8
BAR_WIDTH = 30


@contextmanager
def live_display(screen: TextIO, *, resumable: bool = True) -> Iterator[events.Listener]:
    display = _LiveDisplay(Console(file=screen, highlight=False), resumable)
    try:
        yield display
    finally:
        display.live.stop()


class _LiveDisplay:
    """A listener that prints finished steps and redraws the open ones."""

    def __init__(self, console: Console, resumable: bool) -> None:
        self._lines = LineDisplay(
            lambda line, style: console.print(Text(line, style), soft_wrap=True),
            progress=False,
            resumable=resumable,
        )
        self._spinner = Spinner("dots", style="cyan")
        self.live = Live(
            console=console,
            get_renderable=self._render,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.StepStarted):
            self.live.start()
        elif isinstance(event, events.RunFinished):
            self.live.stop()
        self._lines(event)

    def _render(self) -> Group:
        now, rows = time.monotonic(), []
        # Drawn by another thread, so from a copy.
        shown = [step for step in list(self._lines.steps.open.values()) if not step.outermost_map]
        for step in shown[:MOST_ROWS]:
            facts = f" ({spent(now - step.seen_at, step.usage)})", "dim"
            rows.append(Text.assemble(str(self._spinner.render(now)), " ", title(step), facts))
            if step.progress:
                rows.append(_bar(step.progress))
            match step.activity:
                case events.ToolStarted() as call:
                    rows.append(Text(f"    {tool_call(call)}", "dim"))
                case events.ModelRequested():
                    rows.append(Text("    thinking", "dim"))
        for row in rows:
            row.no_wrap, row.overflow = True, "ellipsis"
        return Group(*rows)


def _bar(progress: MapProgress) -> Text:
    filled = BAR_WIDTH * progress.finished // max(progress.total, 1)
    parts = ("█" * filled, "cyan"), ("░" * (BAR_WIDTH - filled), "dim")
    return Text.assemble("    ", *parts, f" {progress}")
