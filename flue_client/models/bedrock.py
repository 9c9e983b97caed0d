"""Claude on Amazon Bedrock."""

from typing import Any

import anthropic
from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped]

from flue_client.core.errors import ConfigError
from flue_client.models.anthropic import AnthropicProvider
from flue_client.models.transport import client_options


class Bedrock(AnthropicProvider):
    def __init__(self) -> None:
        try:
            super().__init__(anthropic.AsyncAnthropicBedrock(**client_options()))
        except ValueError:
            raise ConfigError("There is no AWS region; set AWS_REGION.") from None
        except BotoCoreError as error:
            raise ConfigError(f"Signing in to AWS failed: {error}") from None

    async def call(self, method: str, path: str, **options: Any) -> Any:
        try:
            return await super().call(method, path, **options)
        except (BotoCoreError, ClientError, RuntimeError) as error:
            raise ConfigError(
                f"Signing in to AWS failed ({error}); set AWS_PROFILE, AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, or AWS_BEARER_TOKEN_BEDROCK."
            ) from None
