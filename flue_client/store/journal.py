"""Events as lines of JSON: a header with the format's version, then one line an event."""

import json
import time
from collections.abc import Iterable, Iterator
from typing import Any

from flue_client import events
from flue_client.core.errors import ConfigError
from flue_client.events import Event, ModelRequested, Stopped
from flue_client.store.logs import Store
from flue_client.store.schema import FORMAT, NOT_STORED, from_entry, to_entry

_BEGINNINGS = (events.StepStarted, events.ToolStarted, events.WriteStarted, ModelRequested)
_encode = json.JSONEncoder(separators=(",", ":")).encode


class Journal:
    """A listener that appends events to a log, whose lock the caller holds."""

    def __init__(self, store: Store, log: str) -> None:
        self._store = store
        self._log = log
        self._begun = any(store.read(log))
        self._fault: Stopped | None = None

    def __call__(self, event: Event) -> None:
        if self._fault:
            # Nothing new may begin unrecorded, but what is under way may end.
            if isinstance(event, _BEGINNINGS):
                raise self._fault
        elif not isinstance(event, NOT_STORED):
            self._append(to_entry(round(time.time(), 3), event))

    def put_blob(self, name: str, data: bytes) -> None:
        try:
            self._store.put_blob(self._log, name, data)
        except OSError as error:
            raise self._stop(error) from None

    def blob(self, name: str) -> bytes | None:
        return self._store.blob(self._log, name)

    def _append(self, entry: dict[str, Any]) -> None:
        try:
            if not self._begun:
                self._store.append(self._log, _encode({"format": FORMAT}).encode())
                self._begun = True
            self._store.append(self._log, _encode(entry).encode())
        except OSError as error:
            raise self._stop(error) from None

    def _stop(self, error: OSError) -> Stopped:
        self._fault = Stopped(
            f"The record {self._log} cannot be written ({error.strerror or error}); "
            "free some space or set FLUE_HOME, then resume."
        )
        return self._fault


def read_journal(lines: Iterable[bytes], name: str) -> Iterator[tuple[float, Event]]:
    """Each event, with the time at which it happened."""
    for number, line in enumerate(lines, start=1):
        try:
            entry = json.loads(line)
            if number > 1:
                yield from_entry(entry)
            elif entry["format"] > FORMAT:
                raise ConfigError(
                    f"{name} has format {entry['format']}, and this flue reads up to {FORMAT}; "
                    "upgrade flue."
                )
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise ConfigError(f"{name} is not a record, or is damaged at line {number}.") from None
