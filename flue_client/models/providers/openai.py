"""OpenAI, or whichever compatible server OPENAI_BASE_URL names."""

import os

from flue_client.core.errors import ConfigError
from flue_client.models.base import Provider, ProviderDeclaration


def connect() -> Provider:
    from flue_client.models.chat_completions import ChatCompletionsApi

    key = os.environ.get("OPENAI_API_KEY", "").strip()
    url = os.environ.get("OPENAI_BASE_URL", "").strip()
    if not (key or url):
        raise ConfigError(
            "There is no OpenAI credential; set OPENAI_API_KEY, or OPENAI_BASE_URL for a "
            "server that needs none."
        )
    return ChatCompletionsApi(url or "https://api.openai.com/v1", key or "none")


PROVIDER = ProviderDeclaration(
    connect=connect,
    extra="openai",
    extra_module="openai",
    key_variable="OPENAI_API_KEY",
    price_list="openai",
)
