"""Model names, and the provider that each one leads to."""

import pkgutil
from typing import cast

from flue_client.errors import ConfigError, nearest
from flue_client.models.base import Provider

_FACTORIES = {
    "anthropic": "flue_client.models.anthropic:anthropic_api",
    "ollama": "flue_client.models.anthropic:ollama",
}


def full_name(model: str) -> str:
    """`provider/id`; a bare id is Anthropic's."""
    provider, slash, name = model.strip().partition("/")
    if not slash:
        provider, name = "anthropic", provider
    if provider not in _FACTORIES:
        raise ConfigError(f"There is no model provider {provider!r}{nearest(provider, _FACTORIES)}")
    if not name:
        raise ConfigError(f"The model {model!r} lacks an id; write it as provider/id.")
    return f"{provider}/{name}"


def open_provider(name: str) -> Provider:
    """Raises `ConfigError` where a package or a credential is missing. Sends nothing."""
    return cast(Provider, pkgutil.resolve_name(_FACTORIES[name])())
