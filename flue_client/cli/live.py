"""On a terminal: finished steps scroll by, and those under way are redrawn below them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from flue_client import events
from flue_client.report.lines import Lines, Tally, spent, tool_call

MOST_ROWS = 8
BAR_WIDTH = 30


@contextmanager
def live_display(screen: TextIO, *, resumable: bool = True) -> Iterator[events.Listener]:
    display = _Display(Console(file=screen, highlight=False), resumable)
    try:
        yield display
    finally:
        display.live.stop()


class _Display:
    def __init__(self, console: Console, resumable: bool) -> None:
        self._lines = Lines(
            lambda line, style: console.print(Text(line, style), soft_wrap=True),
            progress=False,
            resumable=resumable,
        )
        self._since: dict[str | None, float] = {}
        self._doing: dict[str | None, str] = {}
        self._spinner = Spinner("dots", style="cyan")
        self.live = Live(
            console=console,
            get_renderable=self._render,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.StepStarted():
                self._since[event.step] = time.monotonic()
                self.live.start()
            case events.ToolStarted():
                self._doing[event.step] = tool_call(event)
            case events.ModelRequested():
                self._doing[event.step] = "thinking"
            case events.StepFinished():
                self._since.pop(event.step, None)
                self._doing.pop(event.step, None)
            case events.RunFinished():
                self.live.stop()
        self._lines(event)

    def _render(self) -> Group:
        now, rows = time.monotonic(), []
        # Drawn by another thread, so from a copy.
        shown = [each for each in list(self._lines.open_steps.items()) if not each[1].quiet]
        for key, step in shown[:MOST_ROWS]:
            facts = spent(now - self._since.get(key, now), step.usage)
            row = Text.assemble(
                str(self._spinner.render(now)), " ", step.title, (f" ({facts})", "dim")
            )
            rows.append(row)
            if step.tally:
                rows.append(_bar(step.tally))
            if doing := self._doing.get(key):
                rows.append(Text(f"    {doing}", "dim"))
        for row in rows:
            row.no_wrap, row.overflow = True, "ellipsis"
        return Group(*rows)


def _bar(tally: Tally) -> Text:
    filled = BAR_WIDTH * tally.finished // max(tally.total, 1)
    parts = ("█" * filled, "cyan"), ("░" * (BAR_WIDTH - filled), "dim")
    return Text.assemble("    ", *parts, f" {tally}")
