"""OpenAI's Chat Completions protocol, which many other servers speak too."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import httpx2
import openai

from flue_client.core.errors import FlueError, ModelError
from flue_client.core.messages import Block, Message, ToolCall, ToolDefinition, text_block
from flue_client.core.usage import Usage
from flue_client.models.base import ConnectionLost, ModelReply, ModelRequest, TransientError
from flue_client.models.failures import error_text, http_error
from flue_client.models.transport import client_options

_STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal"}
_BYTES_PER_TOKEN = 4


class ChatCompletionsApi:
    """A `Provider` for any service that speaks this protocol."""

    def __init__(self, url: str, key: str) -> None:
        self._client = openai.AsyncOpenAI(base_url=url, api_key=key, **client_options())

    async def send(
        self, request: ModelRequest, reply: ModelReply, progress: Callable[[str], None]
    ) -> None:
        body = _body(request)
        assembler = _ChunkAssembler(progress)
        try:
            stream = await self._client.post(
                "/chat/completions",
                body=body,
                cast_to=object,
                stream=True,
                stream_cls=openai.AsyncStream[object],
            )
            async with stream:
                async for chunk in stream:
                    assembler.add(chunk)
            assembler.finish_reply(reply)
        except (openai.APIError, httpx2.TransportError) as error:
            raise _translate(error, request.model) from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise TransientError(f"{request.model} sent a garbled reply ({error}).") from None
        finally:
            reply.usage = assembler.usage(body)

    async def close(self) -> None:
        await self._client.close()


def _body(request: ModelRequest) -> dict[str, Any]:
    system = {"role": "system", "content": "\n\n".join(request.system)}
    body = {
        "model": request.model_id,
        "messages": [system, *(each for message in request.messages for each in _turns(message))],
        "tools": [{"type": "function", "function": _function(tool)} for tool in request.tools],
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    return body | {"reasoning_effort": request.effort} if request.effort else body


def _function(tool: ToolDefinition) -> dict[str, Any]:
    described = {key: value for key, value in tool.items() if key in ("name", "description")}
    return described | {"parameters": tool["input_schema"]}


def _turns(message: Message) -> Iterator[dict[str, Any]]:
    blocks = message["content"]
    if message["role"] == "assistant":
        calls = [_call(block) for block in blocks if block["type"] == "tool_use"]
        turn = {"role": "assistant", "content": _text(blocks, "")}
        yield turn | {"tool_calls": calls} if calls else turn
        return
    said: list[Block] = []
    for block in blocks:
        if block["type"] != "tool_result":
            said.append(block)
            continue
        content = block["content"]
        parts: list[Block] = [text_block(content)] if isinstance(content, str) else content
        # A tool's message takes text alone.
        said += [part for part in parts if part["type"] == "image"]
        text = "Error: " * block.get("is_error", False) + (_text(parts) or "The image follows.")
        yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": text}
    if any(block["type"] == "image" for block in said):
        yield {"role": "user", "content": list(map(_part, said))}
    elif said:
        yield {"role": "user", "content": _text(said)}


def _text(blocks: list[Block], between: str = "\n\n") -> str:
    return between.join(block["text"] for block in blocks if block["type"] == "text")


def _part(block: Block) -> Mapping[str, Any]:
    if block["type"] != "image":
        return block
    url = "data:{media_type};base64,{data}".format_map(block["source"])
    return {"type": "image_url", "image_url": {"url": url}}


def _call(block: ToolCall) -> dict[str, Any]:
    arguments = json.dumps(block["input"], ensure_ascii=False)
    function = {"name": block["name"], "arguments": arguments}
    return {"id": block["id"], "type": "function", "function": function}


class _ChunkAssembler:
    """Builds a reply from the chunks of its stream."""

    def __init__(self, progress: Callable[[str], None]) -> None:
        self._progress = progress
        self._begun = False
        self._text = self._refusal = ""
        self._calls: list[dict[str, str]] = []
        self._by_index: dict[int | None, dict[str, str]] = {}
        self._finish: str | None = None
        self._counts: dict[str, Any] | None = None

    def add(self, chunk: Any) -> None:
        self._begun = True
        self._counts = chunk.get("usage") or self._counts
        for choice in chunk.get("choices") or ():
            delta = choice.get("delta") or {}
            self._progress(text := delta.get("content") or "")
            self._text += text
            self._refusal += delta.get("refusal") or ""
            self._finish = choice.get("finish_reason") or self._finish
            for piece in delta.get("tool_calls") or ():
                self._extend(piece)

    def _extend(self, piece: dict[str, Any]) -> None:
        """Add to a tool call. A new id begins one too, as some servers repeat the index."""
        call, call_id = self._by_index.get(piece.get("index")), piece.get("id") or ""
        if call is None or call_id not in ("", call["id"]):
            call = self._by_index[piece.get("index")] = {"id": call_id, "name": "", "arguments": ""}
            self._calls.append(call)
        function = piece.get("function") or {}
        call["name"] = function.get("name") or call["name"]
        call["arguments"] += function.get("arguments") or ""

    def finish_reply(self, reply: ModelReply) -> None:
        if self._refusal or self._finish in _STOP_REASONS:
            reply.stop_reason = _STOP_REASONS.get(self._finish or "", "refusal")
            reply.refusal = self._refusal[:200] or self._finish
        elif self._finish and self._finish != "error":
            reply.content = [text_block(self._text), *map(_tool_use, self._calls)]
            reply.stop_reason = "tool_use" if self._calls else "end_turn"

    def usage(self, body: dict[str, Any]) -> Usage:
        """The server's counts. Where there are none they are estimated, so that limits hold."""
        if self._counts:
            details = self._counts.get("prompt_tokens_details") or {}
            read, written = (details.get(f"{n}_tokens") or 0 for n in ("cached", "cache_write"))
            fresh = (self._counts.get("prompt_tokens") or 0) - read - written
            return Usage(1, fresh, self._counts.get("completion_tokens") or 0, read, written)
        if not self._begun:
            return Usage()
        sent = re.sub(r";base64,[^\"]*", "", json.dumps(body))
        received = self._text + "".join(call["arguments"] for call in self._calls)
        return Usage(1, len(sent) // _BYTES_PER_TOKEN, len(received) // _BYTES_PER_TOKEN)


def _tool_use(call: dict[str, str]) -> ToolCall:
    """The call as a block. Broken arguments reach the tool, whose error tells the model."""
    try:
        given = json.loads(call["arguments"] or "{}")
    except ValueError:
        given = None
    if not isinstance(given, dict):
        given = {"not_a_json_object": call["arguments"]}
    usable = re.fullmatch(r"[\w-]+", call["id"], re.ASCII)
    call_id = call["id"] if usable else f"call_{os.urandom(12).hex()}"
    return {"type": "tool_use", "id": call_id, "name": call["name"], "input": given}


def _translate(error: Exception, model: str) -> FlueError:
    if not isinstance(error, openai.APIError) or isinstance(error, openai.APIConnectionError):
        return ConnectionLost(model)
    text = error_text(error.body, error.message)
    if error.code == "insufficient_quota":
        return ModelError(f"The account's spend limit stops {model}: {text[:500]}")
    if isinstance(error, openai.APIStatusError):
        return http_error(model, error.status_code, text, error.response.headers)
    return http_error(model, 400 if error.type == "invalid_request_error" else 500, text)
