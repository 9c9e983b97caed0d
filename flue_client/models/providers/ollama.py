"""Ollama, which speaks Anthropic's protocol."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from flue_client.core.errors import ConfigError
from flue_client.core.messages import estimate_tokens
from flue_client.models.base import ContextFull, ModelReply, ModelRequest, ProviderDeclaration


class Ollama:
    """Adds what Ollama leaves out of the protocol: an error for a prompt that is too long."""

    def __init__(self) -> None:
        import anthropic

        from flue_client.models.messages_api import MessagesApi
        from flue_client.models.transport import client_options

        # Neither the user's Anthropic key nor the headers for their gateway belong there.
        lines = os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()
        withheld = {line.partition(":")[0].strip(): anthropic.omit for line in lines if ":" in line}
        options: dict[str, Any] = {**client_options(), "default_headers": withheld}
        self._client = anthropic.AsyncAnthropic(base_url=_host(), api_key="ollama", **options)
        self._api = MessagesApi(self._client)
        self._windows: dict[str, int | None] = {}

    async def send(
        self, request: ModelRequest, reply: ModelReply, progress: Callable[[str], None]
    ) -> None:
        await self._api.send(request, reply, progress)
        if request.model_id not in self._windows:
            self._windows[request.model_id] = await self._window(request.model_id)
        reply.window = self._windows[request.model_id]
        if reply.window and _tokens_at_least(request, reply) >= reply.window:
            raise ContextFull(f"The conversation is too long for {request.model}.")

    async def close(self) -> None:
        await self._api.close()

    async def _window(self, model: str) -> int | None:
        """The window that the model was loaded with. Ollama silently cuts a longer prompt."""
        import anthropic

        with suppress(anthropic.APIError, LookupError, TypeError):
            running: Any = await self._client.get("/api/ps", cast_to=object, options={"timeout": 5})
            for loaded in running["models"]:
                if loaded["name"].lower() in (model.lower(), f"{model.lower()}:latest"):
                    return int(loaded["context_length"])
        return None


def _tokens_at_least(request: ModelRequest, reply: ModelReply) -> int:
    """A lower bound on the prompt's size. Ollama counts only what it kept; our estimate is high."""
    estimate = sum(estimate_tokens(message["content"]) for message in request.messages)
    return max(reply.usage.tokens - reply.usage.output_tokens, estimate // 2)


def _host() -> str:
    host = os.environ.get("OLLAMA_HOST", "").strip() or "127.0.0.1"
    try:
        port = urlsplit(host if "://" in host else f"//{host}").port
    except ValueError:
        raise ConfigError(f"OLLAMA_HOST is {host!r}; write it as HOST:PORT.") from None
    return host if "://" in host else f"http://{host}" if port else f"http://{host}:11434"


PROVIDER = ProviderDeclaration(connect=Ollama)
