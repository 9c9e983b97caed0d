"""One request from the sandbox to a proxy, and the reply to it."""

import hashlib
import json
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, TypedDict

from aiohttp import web

from flue_client.proxies.paths import Segments
from flue_client.proxies.policy import UNREADABLE
from flue_client.proxies.refusals import ProxyError
from flue_client.proxies.upstream import UpstreamReply, passed_on

MIB = 1024 * 1024
MAX_JSON_BYTES = 32 * MIB
MAX_BODY_BYTES = 2048 * MIB
MAX_JSON_DEPTH = 100


class WholeReply(TypedDict):
    """A whole reply as JSON values, which the gate can record and give again."""

    status: int
    type: str
    body: str
    base64: bool


def answer(status: int, body: bytes, content_type: str = "application/json") -> WholeReply:
    try:
        return WholeReply(status=status, type=content_type, body=body.decode(), base64=False)
    except UnicodeDecodeError:
        return WholeReply(
            status=status, type=content_type, body=b64encode(body).decode(), base64=True
        )


def json_answer(status: int, value: object) -> WholeReply:
    return answer(status, json.dumps(value).encode())


class Exchange:
    """A request from the sandbox, with the means to answer it."""

    def __init__(self, request: web.BaseRequest, path: Segments, body: IO[bytes]) -> None:
        self.method = request.method
        self.host = request.host.lower().partition(":")[0]
        self.path = path
        self.query = request.rel_url.query
        self.suffix = f"?{text}" if (text := request.rel_url.raw_query_string) else ""
        self.headers = passed_on(request.headers)
        self.body = body
        """A temporary file, which `receive` fills."""
        self.size = 0
        self.request = request
        self.response: web.StreamResponse | None = None

    async def receive(self, limit: int = MAX_BODY_BYTES) -> str:
        """Take in the body, so that it is judged whole, and return its SHA-256."""
        if self.request.headers.get("Expect", "").lower() == "100-continue":
            await self.request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        digest = hashlib.sha256()
        async for chunk in self.request.content.iter_any():
            self.size += len(chunk)
            if max(self.size, self.request.content_length or 0) > limit:
                raise ProxyError(
                    413, f"The request is larger than the limit of {limit // MIB} MiB."
                )
            digest.update(chunk)
            self.body.write(chunk)
        self.body.seek(0)
        return digest.hexdigest()

    def json(self) -> Any:
        """The received body: `None` if it is empty, `UNREADABLE` if it is not plain JSON."""
        if not 0 < self.size <= MAX_JSON_BYTES:
            return UNREADABLE if self.size else None
        try:
            value = json.loads(self.body.read().decode("utf-8-sig"), object_pairs_hook=_unique)
        except (ValueError, RecursionError):
            return UNREADABLE
        finally:
            self.body.seek(0)
        return value if _is_shallow(value) else UNREADABLE

    def respond(self, whole: WholeReply) -> None:
        body = b64decode(whole["body"]) if whole["base64"] else whole["body"].encode()
        headers = {"Content-Type": whole["type"]}
        self.response = web.Response(status=whole["status"], body=body, headers=headers)

    async def relay(
        self, reply: UpstreamReply, watch: Callable[[bytes], None] | None = None
    ) -> None:
        """Stream a reply. One that is watched is read to its end even if the command leaves."""
        self.response = response = web.StreamResponse(status=reply.status, headers=reply.headers)
        gone = (ConnectionError,) if watch else ()
        with suppress(*gone):
            await response.prepare(self.request)
        async for chunk in reply.chunks:
            if watch:
                watch(chunk)
            with suppress(*gone):
                await response.write(chunk)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, refusing a repeated key, on which parsers disagree."""
    if len(value := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return value


def _is_shallow(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_JSON_DEPTH):
        nested = (item for item in level if isinstance(item, dict | list))
        level = [x for item in nested for x in (item.values() if isinstance(item, dict) else item)]
    return not level
