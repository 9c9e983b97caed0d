"""The Message Batches API of the scripted model."""

import json
import re
import threading
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Protocol

from flue_client.testing.http import Request, Response, json_response
from flue_client.testing.turns import Fault, Json, Turn

PATH = "/v1/messages/batches"
_CUSTOM_ID = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_COUNTS = ("processing", "succeeded", "errored", "canceled", "expired")


class _ScriptedModel(Protocol):
    """The part of `FakeModel` that answers a batch's entries."""

    url: str

    def next_id(self) -> str: ...
    def refuse(self, status: int, message: str) -> Fault: ...
    def respond(self, body: Json) -> Fault | tuple[Json, Turn]: ...
    def error_body(self, fault: Fault) -> Json: ...


@dataclass
class FakeBatch:
    """One submitted batch, and its results once it has ended."""

    id: str
    entries: list[Json]
    created: datetime = field(default_factory=lambda: datetime.now(UTC))
    polls: int = 0
    results: list[Json] | None = None


class FakeBatches:
    """Serves the batch endpoints. A batch ends when it is polled the second time.

    A scripted `Fault` makes an entry fail, and a `Turn` that `breaks` makes it expire.
    """

    def __init__(self, model: _ScriptedModel) -> None:
        self.submitted: list[FakeBatch] = []
        self.held = False
        """While this is set, no batch ends."""
        self.answers_to_lose = 0
        """How many batches are made without their maker hearing of it."""
        self._model = model
        self._lock = threading.Lock()

    @property
    def sizes(self) -> list[int]:
        return [len(batch.entries) for batch in self.submitted]

    def handle(self, request: Request) -> Response | Fault:
        with self._lock:
            batches = {batch.id: batch for batch in self.submitted}
            match request.method, request.path.removeprefix(PATH).split("/")[1:]:
                case "POST", [] if request.headers.get_content_type() == "application/json":
                    return self._create(request.json().get("requests"))
                case "GET", []:
                    newest = [self._shown(batch) for batch in reversed(self.submitted[-20:])]
                    return json_response({"data": newest, "has_more": len(self.submitted) > 20})
                case "GET", [name] if name in batches:
                    self._poll(batches[name])
                    return json_response(self._shown(batches[name]))
                case "GET", [name, "results"] if name in batches:
                    if (results := batches[name].results) is None:
                        return self._model.refuse(400, "The batch has not ended.")
                    lines = "".join(f"{json.dumps(line)}\n" for line in reversed(results))
                    return Response(200, lines.encode(), {"Content-Type": "application/binary"})
        return Fault(404, f"Not found: {request.method} {request.path}")

    def _create(self, entries: list[Json] | None) -> Response | Fault:
        if not entries or len(entries) > 100_000:
            return self._model.refuse(400, "requests: must hold 1 to 100,000 items")
        names = {entry.get("custom_id", "") for entry in entries}
        if len(names) < len(entries) or not all(map(_CUSTOM_ID.fullmatch, names)):
            return self._model.refuse(
                400, f"custom_id: must be unique and match {_CUSTOM_ID.pattern}"
            )
        if any("params" not in entry or entry["params"].get("stream") for entry in entries):
            return self._model.refuse(400, "params: required, and streaming is not supported")
        self.submitted.append(batch := FakeBatch(f"msgbatch_{self._model.next_id()}", entries))
        if self.answers_to_lose:
            self.answers_to_lose -= 1
            raise ConnectionAbortedError
        return json_response(self._shown(batch))

    def _poll(self, batch: FakeBatch) -> None:
        batch.polls += 1
        if batch.results is None and batch.polls > 1 and not self.held:
            batch.results = [
                {"custom_id": entry["custom_id"], "result": self._result(entry["params"])}
                for entry in batch.entries
            ]

    def _result(self, params: Json) -> Json:
        outcome = self._model.respond(params)
        if isinstance(outcome, Fault):
            return {"type": "errored", "error": self._model.error_body(outcome)}
        message, turn = outcome
        return {"type": "expired"} if turn.breaks else {"type": "succeeded", "message": message}

    def _shown(self, batch: FakeBatch) -> Json:
        counts = Counter(line["result"]["type"] for line in batch.results or ())
        counts["processing"] = 0 if batch.results else len(batch.entries)
        return {
            "id": batch.id,
            "type": "message_batch",
            "processing_status": "ended" if batch.results else "in_progress",
            "request_counts": {name: counts[name] for name in _COUNTS},
            "created_at": batch.created.isoformat(),
            "expires_at": (batch.created + timedelta(days=1)).isoformat(),
            "results_url": f"{self._model.url}{PATH}/{batch.id}/results" if batch.results else None,
        }
