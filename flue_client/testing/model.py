"""A scripted model that speaks Anthropic's protocol over real HTTP, as strictly as the service."""

import itertools
import json
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from flue_client.models.base import Block
from flue_client.testing import rules
from flue_client.testing.http import FakeServer, Request, Response, json_response
from flue_client.testing.turns import Asked, Fault, Move, Scripted, Turn

API_KEY = "sk-ant-made-up-key-for-tests"
MAX_REQUEST_BYTES = 32_000_000
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class FakeModel(FakeServer):
    """Use it in a `with` block, with `env` added to the runner's environment."""

    def __init__(self, *turns: Scripted, window: int = 1_000_000) -> None:
        self.window = window
        self.requests: list[Asked] = []
        self.refused: list[str] = []
        """Why requests were refused, unscripted ones included."""
        self.billed: list[dict[str, Any]] = []
        """The `usage` of each reply."""
        self.otherwise: Callable[[Asked], Move] | None = None
        """Answers the requests that no script has a turn for."""
        self._scripts: dict[str, deque[Scripted]] = {"": deque(turns)}
        self._cache: set[str] = set()
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._closed = threading.Event()

    @property
    def env(self) -> dict[str, str]:
        return {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": API_KEY,
            "FLUE_RETRY_DELAY": "0.001",
        }

    def script(self, *turns: Scripted, when: str = "") -> None:
        """Queue turns, for the conversations whose first message contains `when`."""
        self._scripts.setdefault(when, deque()).extend(turns)

    def __exit__(self, *exc_info: object) -> None:
        self._closed.set()
        super().__exit__(*exc_info)

    def handle(self, request: Request) -> Response:
        outcome = self.admit(request) or self.respond(request.json())
        if isinstance(outcome, Fault):
            return error_response(outcome)
        message, turn = outcome
        if not request.json().get("stream"):
            return json_response(message)
        return Response(200, self.stream(message, turn), {"Content-Type": "text/event-stream"})

    def admit(self, request: Request) -> Fault | None:
        if (request.method, request.path) != ("POST", "/v1/messages"):
            return self.refuse(404, f"Not found: {request.method} {request.path}")
        key = request.headers["x-api-key"] or request.headers["Authorization"] or ""
        if key.removeprefix("Bearer ") not in (API_KEY, "ollama"):
            return self.refuse(401, "invalid x-api-key")
        if not request.headers["anthropic-version"]:
            return self.refuse(400, "anthropic-version: header is required")
        if len(request.body) > MAX_REQUEST_BYTES:
            return self.refuse(413, "Request exceeds the maximum size")
        return None

    def refuse(self, status: int, message: str) -> Fault:
        self.refused.append(message)
        return Fault(status, message)

    def respond(self, body: dict[str, Any]) -> Fault | tuple[dict[str, Any], Turn]:
        """Check a Messages request, and make the message that the script has for it."""
        if not body.get("messages") or "model" not in body:
            return self.refuse(400, "model and messages are required")
        if body["model"].startswith("claude") and not rules.MODELS.fullmatch(body["model"]):
            return self.refuse(404, f"model: {body['model']}")
        parts = rules.prefixes(body)
        for objection in rules.objections(body, parts):
            return self.refuse(400, objection)
        if parts[-1].tokens > self.window:
            return Fault(400, f"prompt is too long: {parts[-1].tokens} tokens > {self.window}")
        move = self._next_move(Asked(body))
        if isinstance(move, Fault):
            return move
        turn = move if isinstance(move, Turn) else Turn(move)
        counts, entries = rules.bill(body, parts, self._cache)
        self._closed.wait(turn.delay)
        self._cache |= entries
        return self._message(body["model"], turn, counts, signature=parts[-1].digest), turn

    def _next_move(self, asked: Asked) -> Move:
        with self._lock:
            self.requests.append(asked)
            task = asked.task
            ready = [when for when, turns in self._scripts.items() if turns and when in task]
            move = self._scripts[max(ready, key=len)].popleft() if ready else self.otherwise
        if move is None:
            return self.refuse(400, f"No turn is scripted for: {task[:200]}")
        return move(asked) if callable(move) else move

    def _message(
        self, model: str, turn: Turn, counts: dict[str, int], signature: str
    ) -> dict[str, Any]:
        content = [
            {"id": f"toolu_{next(self._ids):06}", **block} if "input" in block else block
            for block in turn.blocks
        ]
        calls = any(block["type"] == "tool_use" for block in content)
        usage = {**counts, "output_tokens": len(json.dumps(content)) // 4, **turn.usage}
        self.billed.append(usage)
        if rules.thinks(model):
            content.insert(0, {"type": "thinking", "thinking": "", "signature": signature})
        refused = turn.stop_reason == "refusal"
        return {
            "id": f"msg_{next(self._ids):06}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": content,
            "stop_reason": turn.stop_reason or ("tool_use" if calls else "end_turn"),
            "stop_sequence": None,
            "stop_details": {"type": "refusal", "category": "cyber"} if refused else None,
            "usage": usage,
        }

    def stream(self, message: dict[str, Any], turn: Turn) -> Iterator[bytes]:
        ending = {name: message[name] for name in ("stop_reason", "stop_sequence", "stop_details")}
        usage = {**message["usage"], "output_tokens": 1}
        opening = {**message, **dict.fromkeys(ending), "content": [], "usage": usage}
        events = [_event("message_start", message=opening), _event("ping")]
        for index, block in enumerate(message["content"]):
            events += _block_events(index, block, cut=message["stop_reason"] == "max_tokens")
        yield b"".join(events)
        match turn.breaks:
            case "error":
                yield _event("error", error={"type": "overloaded_error", "message": "Overloaded"})
            case "drop":
                raise ConnectionAbortedError
            case "silence":
                self._closed.wait()
            case None:
                last = _event("message_delta", delta=ending, usage=message["usage"])
                yield last + _event("message_stop")


def error_response(fault: Fault) -> Response:
    error = {"type": _ERROR_TYPES.get(fault.status, "api_error"), "message": fault.message}
    details = {"details": {"error_code": fault.code}} if fault.code else {}
    return json_response({"type": "error", "error": error | details}, fault.status, fault.headers)


def _block_events(index: int, block: Block, *, cut: bool) -> Iterator[bytes]:
    empty: Block = {}
    deltas: list[Block] = []
    if block["type"] == "text":
        empty = {"text": ""}
        deltas = [{"type": "text_delta", "text": half} for half in _halves(block["text"])]
    elif block["type"] == "thinking":
        empty = {"signature": ""}
        deltas = [{"type": "signature_delta", "signature": block["signature"]}]
    elif "input" in block:
        empty = {"input": {}}
        halves = _halves(json.dumps(block["input"]))[: 1 if cut else 2]
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves]
    yield _event("content_block_start", index=index, content_block=block | empty)
    for delta in deltas:
        yield _event("content_block_delta", index=index, delta=delta)
    yield _event("content_block_stop", index=index)


def _halves(text: str) -> list[str]:
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _event(kind: str, **fields: Any) -> bytes:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()
