"""Anthropic's Message Batches API."""

import json
import time
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast

import httpx2
from pydantic_core import to_json

from flue_client.core.usage import Usage, usage_from
from flue_client.models.base import ConnectionLost, ModelReply, ModelRequest, TransientError
from flue_client.models.failures import NotFound, http_error
from flue_client.models.messages_api import (
    STATUS_OF_TYPE,
    MessagesApi,
    finish_reply,
    request_body,
    translating_errors,
)
from flue_client.models.service import Models

MOST_ENTRIES = 100_000
MOST_BYTES = 250_000_000
_PATH = "/v1/messages/batches"
_NAME = "Message Batches"
_CLOCK_SKEW = 60


@dataclass(frozen=True)
class BatchResult:
    """The `result` of one entry."""

    result: dict[str, Any]

    @property
    def charge(self) -> tuple[str, Usage] | None:
        message = self.result.get("message")
        return (f"anthropic/{message['model']}", usage_from(message["usage"])) if message else None

    def reply(self, model: str) -> ModelReply:
        match self.result:
            case {"type": "succeeded", "message": message}:
                reply = ModelReply(usage=usage_from(message["usage"]))
                finish_reply(reply, message["content"], message)
                return reply
            case {"type": "errored", "error": {"error": error}}:
                raise http_error(model, STATUS_OF_TYPE.get(error["type"], 500), error["message"])
        raise TransientError(f"The request to {model} was {self.result['type']} in its batch.")


class BatchApi:
    """Creates batches, polls them and fetches their results, with retries."""

    def __init__(self, models: Models) -> None:
        self._models = models
        self._provider = cast(MessagesApi, models.provider("anthropic"))

    async def create(
        self, requests: dict[str, ModelRequest], *, known: Container[str]
    ) -> tuple[str, list[str]]:
        """Sends as many as fit. Returns the batch's id and its entries."""
        entries, began, unsure = _entries(requests), time.time(), False
        body = b'{"requests":[%b]}' % b",".join(entries.values())

        async def attempt() -> str:
            nonlocal unsure
            if unsure and (made := await self._find_lost(len(entries), began, known)):
                return made
            try:
                return str((await self._ask("post", _PATH, content=body))["id"])
            except ConnectionLost:
                unsure = True
                raise

        return await self._models.retrying(attempt), list(entries)

    async def has_ended(self, batch: str) -> bool:
        try:
            state = await self._models.retrying(lambda: self._ask("get", f"{_PATH}/{batch}"))
        except NotFound:
            return True
        return bool(state["processing_status"] == "ended")

    async def outcomes(self, batch: str) -> dict[str, BatchResult]:
        """The results by entry. A batch that was deleted, or is past its 29 days, has none."""

        async def attempt() -> dict[str, BatchResult]:
            with translating_errors(_NAME):
                path = f"{_PATH}/{batch}/results"
                answer = await self._provider.call("get", path, cast_to=httpx2.Response)
                lines = map(json.loads, answer.content.splitlines())
                return {line["custom_id"]: BatchResult(line["result"]) for line in lines}

        try:
            return await self._models.retrying(attempt)
        except NotFound:
            return {}

    async def _find_lost(self, size: int, since: float, known: Container[str]) -> str | None:
        """Find a batch whose id never reached us. A wrong one only costs time: no entry fits."""
        for batch in (await self._ask("get", _PATH))["data"]:
            new = datetime.fromisoformat(batch["created_at"]).timestamp() > since - _CLOCK_SKEW
            if new and batch["id"] not in known and sum(batch["request_counts"].values()) == size:
                return str(batch["id"])
        return None

    async def _ask(self, method: str, path: str, **options: Any) -> Any:
        with translating_errors(_NAME):
            return await self._provider.call(method, path, cast_to=object, **options)


def _entries(requests: dict[str, ModelRequest]) -> dict[str, bytes]:
    """As many entries as fit. They run in any order, so only what they share is cached."""
    first_texts = Counter(map(_first_text, requests.values()))
    entries: dict[str, bytes] = {}
    size = 0
    for name, request in requests.items():
        marks = [(0, 0)] if first_texts[_first_text(request)] > 1 else []
        entry = to_json({"custom_id": name, "params": request_body(request, marks, ttl="1h")})
        size += len(entry)
        if entries and (size > MOST_BYTES or len(entries) == MOST_ENTRIES):
            break
        entries[name] = entry
    return entries


def _first_text(request: ModelRequest) -> object:
    return request.messages[0]["content"][0].get("text")
