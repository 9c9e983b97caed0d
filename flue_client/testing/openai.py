"""The scripted model behind OpenAI's Chat Completions. Scripts see Anthropic's shapes."""

import json
import re
from collections.abc import Iterator

from flue_client.testing.http import Request, Response
from flue_client.testing.model import FakeModel, halves
from flue_client.testing.turns import Fault, Json

API_KEY = "sk-made-up-openai-key-for-tests"
_FIELDS = {"model", "messages", "tools", "stream", "stream_options", "reasoning_effort"}
_FINISH_REASONS = {"tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}
_IMAGE = re.compile(r"data:(?P<media_type>image/\w+);base64,(?P<data>.+)")


class FakeOpenAI(FakeModel):
    """A scripted model that speaks OpenAI's Chat Completions."""

    too_long = "This model's maximum context length is {window} tokens."
    counts_tokens = True
    """Some compatible servers do not."""

    @property
    def env(self) -> dict[str, str]:
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": API_KEY,
            "FLUE_RETRY_DELAY": "0.001",
        }

    def route(self, request: Request) -> Response | Fault:
        if (request.method, request.path) != ("POST", "/v1/chat/completions"):
            return self.refuse(404, f"Not found: {request.method} {request.path}")
        if request.headers["Authorization"] != f"Bearer {API_KEY}":
            return self.refuse(401, "Incorrect API key provided.")
        try:
            body = _as_anthropic(request.json())
        except (ValueError, LookupError, TypeError) as error:
            return self.refuse(400, f"Invalid request: {error!r}")
        return self.answer(body)

    def error_body(self, fault: Fault) -> Json:
        kind = "invalid_request_error" if fault.status < 429 else "server_error"
        return {"error": {"message": fault.message, "type": kind, "code": fault.code}}

    def opening_events(self, message: Json) -> Iterator[Json]:
        yield _chunk({"role": "assistant", "content": ""})
        for block in message["content"]:
            if block["type"] == "text":
                yield from (_chunk({"content": half}) for half in halves(block["text"]))
        calls = (block for block in message["content"] if block["type"] == "tool_use")
        for index, call in enumerate(calls):
            function = {"name": call["name"], "arguments": ""}
            pieces = [{"id": call["id"], "type": "function", "function": function}]
            parts = halves(json.dumps(call["input"]))
            cut = message["stop_reason"] == "max_tokens"
            pieces += [{"function": {"arguments": part}} for part in parts[: 1 if cut else 2]]
            yield from (_chunk({"tool_calls": [{"index": index, **piece}]}) for piece in pieces)

    def closing_events(self, message: Json) -> Iterator[Json]:
        yield _chunk({}, _FINISH_REASONS.get(message["stop_reason"], "stop"))
        counts = message["usage"]
        prompt = sum(count for name, count in counts.items() if name.endswith("input_tokens"))
        usage = {
            "prompt_tokens": prompt,
            "completion_tokens": counts["output_tokens"],
            "total_tokens": prompt + counts["output_tokens"],
            "prompt_tokens_details": {"cached_tokens": counts["cache_read_input_tokens"]},
        }
        if self.counts_tokens:
            yield {"object": "chat.completion.chunk", "choices": [], "usage": usage}
        yield {}

    def encode(self, event: Json) -> bytes:
        return f"data: {json.dumps(event) if event else '[DONE]'}\n\n".encode()


def _chunk(delta: Json, finish_reason: str | None = None) -> Json:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return {"object": "chat.completion.chunk", "choices": [choice]}


def _as_anthropic(body: Json) -> Json:
    """The rules of order are the same in both protocols, so they are checked after this."""
    if unknown := body.keys() - _FIELDS:
        raise ValueError(f"Unrecognized request arguments: {sorted(unknown)}")
    if not (body["stream"] and body["stream_options"]["include_usage"]):
        raise ValueError("This fake only streams, with usage.")
    system, *turns = body["messages"]
    if system["role"] != "system":
        raise ValueError("The system message comes first.")
    messages: list[Json] = []
    for turn in turns:
        role = "assistant" if turn["role"] == "assistant" else "user"
        if not messages or messages[-1]["role"] != role:
            messages.append({"role": role, "content": []})
        messages[-1]["content"] += _blocks(turn)
    effort = body.get("reasoning_effort")
    return {
        "model": body["model"],
        "max_tokens": 1,
        "stream": True,
        "cache_control": {"type": "ephemeral"},
        "system": system["content"],
        "messages": messages,
        "tools": list(map(_tool, body.get("tools", ()))),
        **({"output_config": {"effort": effort}} if effort else {}),
    }


def _tool(tool: Json) -> Json:
    function = dict(tool["function"])
    if tool["type"] != "function" or not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", function["name"]):
        raise ValueError(f"Invalid tool: {tool}")
    return {"input_schema": function.pop("parameters"), **function}


def _blocks(turn: Json) -> list[Json]:
    match turn:
        case {"role": "tool", "tool_call_id": str(call), "content": str(text)}:
            return [{"type": "tool_result", "tool_use_id": call, "content": text}]
        case {"role": "user", "content": str(text)}:
            return [{"type": "text", "text": text}]
        case {"role": "user", "content": list(parts)}:
            return list(map(_part, parts))
        case {"role": "assistant", "content": str() | None as said} if turn.get("tool_calls") != []:
            texts = [{"type": "text", "text": said}] if said else []
            return [*texts, *map(_call, turn.get("tool_calls", ()))]
    raise ValueError(f"Invalid message: {turn}")


def _part(part: Json) -> Json:
    match part:
        case {"type": "text", "text": str(), **others} if not others:
            return part
        case {"type": "image_url", "image_url": {"url": url}} if image := _IMAGE.fullmatch(url):
            return {"type": "image", "source": {"type": "base64", **image.groupdict()}}
    raise ValueError(f"Invalid content part: {part}")


def _call(call: Json) -> Json:
    name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
    return {"type": "tool_use", "id": call["id"], "name": name, "input": arguments}
