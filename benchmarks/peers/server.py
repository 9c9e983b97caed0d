"""A model that answers at once, and at the same small cost for every contender."""

import re
from collections.abc import Sequence
from typing import Any

from flue_client.testing import FakeModel
from flue_client.testing.http import Request, Response, json_response

ANSWER = "All the work is done."
_CALL = b"toolu_benchmark_"
_SHELL_TOOL = re.compile(rb'"name": ?"([Bb]ash)"')


class ScriptedModel(FakeModel):
    """Asks for each command in turn, then answers. Requests are parsed only after the run."""

    def __init__(self, commands: Sequence[str]) -> None:
        super().__init__()
        self._commands = commands
        self._tool = ""
        self.bodies: list[bytes] = []

    def handle(self, request: Request) -> Response:
        if (request.method, request.path) != ("POST", "/v1/messages"):
            return Response(404)
        body = request.body
        self.bodies.append(body)
        if not self._tool and (offered := _SHELL_TOOL.search(body)):
            self._tool = offered[1].decode()
        message = self._reply(turn=_calls_answered(body), tokens=len(body) // 4)
        if b'"stream":true' not in body and b'"stream": true' not in body:
            return json_response(message)
        events = [*self.opening_events(message), *self.closing_events(message)]
        return Response(200, b"".join(map(self.encode, events)), {"Content-Type": self.stream_type})

    def _reply(self, turn: int, tokens: int) -> dict[str, Any]:
        block: dict[str, Any] = {"type": "text", "text": ANSWER}
        if turn < len(self._commands):
            block = {
                "type": "tool_use",
                "id": f"{_CALL.decode()}{turn + 1:04}",
                "name": self._tool,
                "input": {"command": self._commands[turn]},
            }
        return {
            "id": f"msg_{self.next_id()}",
            "type": "message",
            "role": "assistant",
            "model": "claude-sonnet-5",
            "content": [block],
            "stop_reason": "tool_use" if "input" in block else "end_turn",
            "stop_sequence": None,
            "stop_details": None,
            "usage": {"input_tokens": 1, "cache_read_input_tokens": tokens, "output_tokens": 20},
        }


def _calls_answered(body: bytes) -> int:
    _, found, rest = body.rpartition(_CALL)
    return int(rest[:4]) if found else 0
