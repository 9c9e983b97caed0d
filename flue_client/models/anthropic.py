"""Anthropic's Messages protocol, through the official SDK."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import anthropic
import httpx2

from flue_client.errors import ConfigError, FlueError, ModelError
from flue_client.models.base import (
    Block,
    ContextFull,
    Message,
    Reply,
    Request,
    TransientError,
    text_block,
)
from flue_client.usage import usage_from

# The most that every current model accepts. Only what is written is billed.
MAX_OUTPUT_TOKENS = 64_000
_SPEND_LIMITS = ("enforced_spend_limit_reached", "contract_spend_limit_reached")
_STATUS_IN_STREAM = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "rate_limit_error": 429,
}


def client_options() -> dict[str, Any]:
    """We retry ourselves, since the SDK never does once a stream has begun."""
    silence = float(os.environ.get("FLUE_STREAM_TIMEOUT") or 300)
    return {"max_retries": 0, "timeout": httpx2.Timeout(silence, connect=10)}


def anthropic_api() -> AnthropicProvider:
    try:
        client = anthropic.AsyncAnthropic(**client_options())
    except anthropic.AnthropicError as error:
        raise ConfigError(f"Signing in to Anthropic failed: {error}") from None
    headers = {name.lower() for name in client.default_headers}
    if not (client.api_key or client.credentials or headers & {"authorization", "x-api-key"}):
        raise ConfigError(
            "There is no Anthropic credential; set ANTHROPIC_API_KEY in the environment or in .env."
        )
    return AnthropicProvider(client)


def ollama() -> AnthropicProvider:
    host = os.environ.get("OLLAMA_HOST") or "127.0.0.1"
    if "://" not in host:
        host = f"http://{host}" if urlsplit(f"//{host}").port else f"http://{host}:11434"
    # An explicit key keeps the SDK from sending the user's Anthropic credential there.
    return AnthropicProvider(
        anthropic.AsyncAnthropic(base_url=host, api_key="ollama", **client_options())
    )


class AnthropicProvider:
    def __init__(self, client: anthropic.AsyncAnthropic) -> None:
        self.client = client

    async def send(self, request: Request, reply: Reply, progress: Callable[[str], None]) -> None:
        assembler = _Assembler(reply, progress)
        try:
            # Plain dicts: history needs no SDK objects, and building them is most of a turn's work.
            stream = await self.client.post(
                "/v1/messages",
                body={**request_body(request), "stream": True},
                cast_to=object,
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
            )
            async with stream:
                async for event in stream:
                    assembler.add(event)
        except (anthropic.AnthropicError, httpx2.TransportError) as error:
            raise translate(error, request.model) from None
        except (ValueError, LookupError, TypeError) as error:
            raise TransientError(f"{request.model} sent a garbled reply ({error}).") from None

    async def close(self) -> None:
        await self.client.close()


def request_body(request: Request) -> dict[str, Any]:
    system = [text_block(text) for text in request.system]
    body = {
        "model": request.model_id,
        "max_tokens": MAX_OUTPUT_TOKENS,
        "tools": request.tools,
        "system": [_cached(system[0]), *system[1:]],
        "messages": _with_cache_markers(request),
    }
    return body | {"output_config": {"effort": request.effort}} if request.effort else body


def _cached(block: Block) -> Block:
    return {**block, "cache_control": {"type": "ephemeral"}}


def _with_cache_markers(request: Request) -> list[Message]:
    """Mark the task's text, which the items of a map share, and the last two user messages.

    The earlier of the two finds the previous entry however many blocks lie between them.
    """
    messages = list(request.messages)

    def mark(index: int, position: int) -> None:
        content = list(messages[index]["content"])
        content[position] = _cached(content[position])
        messages[index] = {**messages[index], "content": content}

    if len(messages[0]["content"]) > 1:
        mark(0, 0)
    if request.expects_more:
        for index in range(max(len(messages) - 3, 0), len(messages)):
            if messages[index]["role"] == "user":
                mark(index, -1)
    return messages


class _Assembler:
    """Builds a reply from the events of its stream."""

    def __init__(self, reply: Reply, progress: Callable[[str], None]) -> None:
        self._reply = reply
        self._progress = progress
        self._counts: dict[str, Any] = {}
        self._blocks: dict[int, Block] = {}
        self._inputs: dict[int, list[str]] = {}
        self._stop: dict[str, Any] = {}

    def add(self, event: Any) -> None:
        match event["type"]:
            case "message_start":
                self._count(event["message"])
                self._progress("")
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                self._extend(event["index"], event["delta"])
            case "message_delta":
                self._count(event)
                self._stop = event["delta"]
            case "message_stop":
                self._finish()

    def _count(self, holder: dict[str, Any]) -> None:
        self._counts |= {
            name: count for name, count in (holder.get("usage") or {}).items() if count
        }
        self._reply.usage = usage_from(self._counts)

    def _extend(self, index: int, delta: dict[str, Any]) -> None:
        block = self._blocks[index]
        match delta["type"]:
            case "input_json_delta":
                self._inputs.setdefault(index, []).append(delta["partial_json"])
            case "citations_delta":
                block["citations"] = [*(block.get("citations") or []), delta["citation"]]
            case "text_delta" | "thinking_delta" | "signature_delta":
                name = delta["type"].removesuffix("_delta")
                block[name] = (block.get(name) or "") + delta[name]
                if name == "text":
                    self._progress(delta["text"])

    def _finish(self) -> None:
        if self._stop.get("stop_reason") in ("tool_use", "end_turn", "pause_turn"):
            for index, parts in self._inputs.items():
                self._blocks[index]["input"] = json.loads("".join(parts) or "{}")
        self._reply.content = list(self._blocks.values())
        self._reply.stop_reason = self._stop.get("stop_reason")
        self._reply.refusal = (self._stop.get("stop_details") or {}).get("category")


def translate(error: Exception, model: str) -> FlueError:
    """The SDK's error as one of ours, which says whether another attempt may help."""
    if isinstance(error, anthropic.APIConnectionError | httpx2.TransportError):
        return TransientError(f"The connection to {model} failed or went silent.")
    if not isinstance(error, anthropic.APIStatusError):
        return ModelError(f"Signing in for {model} failed: {error}")
    status = error.status_code
    if status == 200:
        status = _STATUS_IN_STREAM.get(error.type or "", 500)
    detail = error.body.get("error") if isinstance(error.body, dict) else None
    text = str(detail.get("message") if isinstance(detail, dict) else error.message)[:500]
    if error.error_code in _SPEND_LIMITS:
        return ModelError(f"The account's spend limit stops {model}: {text}")
    return http_error(model, status, text, error.response.headers)


def http_error(model: str, status: int, text: str, headers: httpx2.Headers) -> ModelError:
    message = f"{model} answered {status}: {text}"
    if status == 413 or "prompt is too long" in text:
        return ContextFull(message)
    if status in (401, 403):
        return ModelError(f"The credential for {model} was refused ({status}): {text}")
    retryable = status in (408, 409, 429) or status >= 500
    if headers.get("x-should-retry", str(retryable).lower()) != "true":
        return ModelError(message)
    wait = None
    with contextlib.suppress(KeyError, ValueError):
        wait = float(headers["retry-after"])
    return TransientError(message, throttled=status == 429, wait=wait)
