"""The server behind `anthropic()`: messages only, no server tools, counted in the budget."""

import asyncio
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from aiohttp import web

from flue_client.core.errors import LimitError
from flue_client.core.usage import Usage, usage_from
from flue_client.events import ModelRequested, ModelUsed
from flue_client.models.pricing import priced
from flue_client.proxies.context import ProxyContext
from flue_client.proxies.declarations import AnthropicProxy
from flue_client.proxies.exchange import MAX_JSON_BYTES, Exchange, WholeReply, json_answer
from flue_client.proxies.paths import spell
from flue_client.proxies.policy import Policy, ProxyRequest
from flue_client.proxies.refusals import Forbidden, ProxyError
from flue_client.proxies.service import Service
from flue_client.proxies.upstream import UpstreamCall

MESSAGES = ("v1", "messages")
MAX_IN_FLIGHT = 4
"""A request's cost is known when it ends, so this many can together overshoot the budget."""
_CLIENT_TOOL = re.compile(r"custom|(bash|text_editor|memory|computer|wait)_\d+")
_OWN_PROXY = "declare a `Proxy` for the Anthropic API, which the budget does not count"


class AnthropicService(Service):
    """Relays commands' requests to the Messages API, and counts their cost."""

    def __init__(self, proxy: AnthropicProxy, context: ProxyContext) -> None:
        super().__init__(proxy.name, context)
        self._policy = proxy.policy
        self._in_flight = asyncio.Semaphore(MAX_IN_FLIGHT)
        self._target = os.environ.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
        self._api_key = proxy.api_key or os.environ.get("ANTHROPIC_API_KEY", "").strip()
        self._credential = self._api_key or os.environ.get("ANTHROPIC_AUTH_TOKEN", "").strip()
        if self._credential:
            self.hide(self._credential)

    @property
    def policy(self) -> Policy:
        return self._policy

    def explain(self, failure: ProxyError, request: web.BaseRequest) -> WholeReply:
        kind = "permission_error" if failure.status == 403 else "api_error"
        error = {"type": kind, "message": str(failure)}
        return json_answer(failure.status, {"type": "error", "error": error})

    async def serve(self, exchange: Exchange) -> None:
        await exchange.receive(MAX_JSON_BYTES)
        body = exchange.json()
        request = ProxyRequest(exchange.method, exchange.path, body)
        if request.method != "POST" or request.path not in (MESSAGES, (*MESSAGES, "count_tokens")):
            raise Forbidden(request, "`anthropic()` serves only POST /v1/messages", _OWN_PROXY)
        if not (isinstance(body, dict) and isinstance(body.get("model"), str)):
            raise ProxyError(400, "The request must be a JSON object with a model.")
        if feature := next(_server_features(body), None):
            raise Forbidden(request, f"{feature} would act outside the sandbox", _OWN_PROXY)
        self.count_read(self.permit(request))
        url = self._target.rstrip("/") + spell(request.path) + exchange.suffix
        call = UpstreamCall(
            "POST", url, {**exchange.headers, **self._signed(exchange)}, exchange.body
        )
        if request.path == MESSAGES:
            async with self._in_flight:
                await self._billed(exchange, call, f"anthropic/{body['model']}")
        else:
            async with self.upstream.open(call) as reply:
                await exchange.relay(reply)

    async def _billed(self, exchange: Exchange, call: UpstreamCall, model: str) -> None:
        events = self.context.events
        try:
            events.emit(ModelRequested(model))
        except LimitError as error:
            reason = str(error).rstrip(".")
            raise Forbidden(f"a request to {model}", reason, "raise `max_cost`") from None
        received = bytearray()
        try:
            async with self.upstream.open(call) as reply:
                await exchange.relay(reply, received.extend)
        finally:
            if usage := _usage(bytes(received)):
                with suppress(LimitError):  # The reply is paid for; the next request is refused.
                    events.emit(ModelUsed(model, priced(model, usage)))

    def _signed(self, exchange: Exchange) -> dict[str, str]:
        if not self._credential:
            raise ProxyError(401, "`anthropic()` needs ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN.")
        if self._api_key and "X-Api-Key" in exchange.request.headers:
            return {"x-api-key": self._api_key}
        return {"authorization": f"Bearer {self._credential}"}


def _server_features(body: dict[str, Any]) -> Iterator[str]:
    """Whatever makes Anthropic's servers fetch, run or open something."""
    yield from (f"`{key}`" for key in ("mcp_servers", "container") if body.get(key))
    yield from _server_tools(body.get("tools"))
    yield from _outside_content([body.get("system"), body.get("messages")])


def _server_tools(tools: Any) -> Iterator[str]:
    for tool in tools if isinstance(tools, list) else [tools]:
        kind = tool.get("type") if isinstance(tool, dict) else None
        if kind is not None and not _CLIENT_TOOL.fullmatch(str(kind)):
            yield f"the server tool {kind}"


def _outside_content(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _outside_content(item)
    elif isinstance(value, dict) and value.get("type") != "tool_use":
        if value.get("type") in ("url", "file", "container_upload", "tool_addition"):
            yield f"content of the type {value['type']}"
        yield from _outside_content(list(value.values()))


def _usage(reply: bytes) -> Usage | None:
    """The usage in a JSON message or an event stream, where later counts replace earlier."""
    streamed = [line[5:] for line in reply.splitlines() if line.startswith(b"data:")]
    counts: dict[str, Any] = {}
    for text in streamed or [reply]:
        if b'"usage"' in text:
            with suppress(ValueError):
                event = json.loads(text)
                given = event.get("message", event).get("usage") or {}
                counts |= {name: count for name, count in given.items() if count}
    return usage_from(counts) if counts else None
