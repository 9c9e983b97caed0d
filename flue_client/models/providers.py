"""Model names, and the provider that each one leads to."""

import pkgutil
from typing import NamedTuple, cast

from flue_client.core.errors import ConfigError, nearest
from flue_client.core.extras import require
from flue_client.models.base import Provider, Request


class _Kind(NamedTuple):
    factory: str
    package: str | None = None
    """What the extra of the provider's name installs."""
    server_tools: tuple[str, ...] = ()


_KINDS = {
    "anthropic": _Kind("anthropic:anthropic_api", server_tools=("web_search", "web_fetch")),
    "bedrock": _Kind("bedrock:Bedrock", "boto3"),
    "vertex": _Kind("vertex:Vertex", "google.auth", server_tools=("web_search",)),
    "ollama": _Kind("ollama:Ollama"),
    "openai": _Kind("openai:OpenAIProvider", "openai"),
}


def full_name(model: str) -> str:
    """`provider/id`; a bare id is Anthropic's."""
    provider, slash, name = model.strip().partition("/")
    if not slash:
        provider, name = "anthropic", provider
    if provider not in _KINDS:
        raise ConfigError(f"There is no model provider {provider!r}{nearest(provider, _KINDS)}")
    if not name:
        raise ConfigError(f"The model {model!r} lacks an id; write it as provider/id.")
    return f"{provider}/{name}"


def open_provider(name: str) -> Provider:
    """Raises `ConfigError` where a package or a credential is missing. Sends nothing."""
    kind = _KINDS[name]
    if kind.package:
        require(name, kind.package, f"A model from {name}/")
    return cast(Provider, pkgutil.resolve_name(f"flue_client.models.{kind.factory}")())


def check_server_tools(request: Request) -> None:
    offered = _KINDS[request.model.partition("/")[0]].server_tools
    for tool in request.tools:
        if "input_schema" not in tool and tool["name"] not in offered:
            raise ConfigError(
                f"{request.model} has no {tool['name']}; use an anthropic/ model, "
                "or pass a function or an MCP server that does it."
            )
