"""Finds the provider of a model. Each file here declares the provider that it is named for."""

import functools
import importlib
import pkgutil

from flue_client.core.errors import ConfigError, nearest
from flue_client.core.extras import require
from flue_client.models.base import ModelRequest, Provider, ProviderDeclaration

DEFAULT_PROVIDER = "anthropic"


@functools.cache
def provider_names() -> tuple[str, ...]:
    return tuple(sorted(module.name for module in pkgutil.iter_modules(__path__)))


def declaration(provider: str) -> ProviderDeclaration:
    declared: ProviderDeclaration = importlib.import_module(f"{__name__}.{provider}").PROVIDER
    return declared


def provider_of(model: str) -> str:
    """The provider's name in `provider/id`. A bare id is Anthropic's."""
    provider, slash, _ = model.strip().partition("/")
    return provider if slash else DEFAULT_PROVIDER


def full_name(model: str) -> str:
    """The model as `provider/id`. Raises `ConfigError` if it cannot be one."""
    provider, known = provider_of(model), provider_names()
    if provider not in known:
        raise ConfigError(f"There is no model provider {provider!r}{nearest(provider, known)}")
    if not (name := model.strip().removeprefix(f"{provider}/")):
        raise ConfigError(f"The model {model!r} lacks an id; write it as provider/id.")
    return f"{provider}/{name}"


def open_provider(name: str) -> Provider:
    """Make a provider's client. Raises `ConfigError` where a package or a credential is missing."""
    declared = declaration(name)
    if declared.extra:
        require(declared.extra, declared.extra_module, f"A model from {name}/")
    return declared.connect()


def check_server_tools(request: ModelRequest) -> None:
    offered = declaration(provider_of(request.model)).server_tools
    for tool in request.tools:
        if "input_schema" not in tool and tool["name"] not in offered:
            raise ConfigError(
                f"{request.model} has no {tool['name']}; use an anthropic/ model, "
                "or pass a function or an MCP server that does it."
            )
