"""A map's thousands of steps would bury everything else, so a job shows each map as one step."""

from dataclasses import dataclass, replace

from flue_client import events
from flue_client.core.terminal import one_line

PROGRESS_LINES = 10


@dataclass(frozen=True)
class ItemFailed(events.Event):
    label: str
    error: str


@dataclass
class _Tally:
    total: int
    finished: int = 0
    failed: int = 0


class MapFolder:
    def __init__(self) -> None:
        self._tallies: dict[str | None, _Tally] = {}
        self._inside: dict[str | None, tuple[str | None, events.StepStarted]] = {}
        """Each open step in a map, with the outermost map around it."""

    def fold(self, event: events.Event) -> list[events.Event]:
        """What to show in the event's place."""
        if isinstance(event, events.StepStarted):
            if event.parent in self._tallies:
                self._inside[event.step] = event.parent, event
            elif event.parent in self._inside:
                self._inside[event.step] = self._inside[event.parent][0], event
        if event.step not in self._inside:
            if isinstance(event, events.MapStarted):
                self._tallies[event.step] = _Tally(event.total)
            return [event]
        whole, start = self._inside[event.step]
        match event:
            case events.StepStarted() | events.ToolStarted() | events.ToolFinished():
                return []
            case events.StepFinished():
                del self._inside[event.step]
                return self._count(whole, start.label, event) if start.parent == whole else []
        return [replace(event, step=whole)]

    def _count(self, whole: str | None, label: str, end: events.StepFinished) -> list[events.Event]:
        tally = self._tallies[whole]
        shown: list[events.Event] = []
        tally.finished += 1
        if end.error and end.error_type != "CancelledError":
            tally.failed += 1
            shown.append(ItemFailed(label, one_line(end.error, 200), step=whole))
        if tally.finished * PROGRESS_LINES % tally.total < PROGRESS_LINES:
            text = f"{tally.finished:,} of {tally.total:,} items, {tally.failed:,} failed"
            shown.append(events.Note(text, step=whole))
        return shown
