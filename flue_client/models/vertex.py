"""Claude on Google's Vertex AI."""

import os
from typing import Any

import anthropic
from google.auth.exceptions import GoogleAuthError

from flue_client.core.errors import ConfigError
from flue_client.models.anthropic import AnthropicProvider
from flue_client.models.transport import client_options


class Vertex(AnthropicProvider):
    def __init__(self) -> None:
        names = ("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
        if not (project := next(filter(None, map(os.environ.get, names)), None)):
            raise ConfigError(f"There is no Google Cloud project; set {names[0]}.")
        region = os.environ.get("CLOUD_ML_REGION") or "global"
        super().__init__(
            anthropic.AsyncAnthropicVertex(region=region, project_id=project, **client_options())
        )

    async def call(self, method: str, path: str, **options: Any) -> Any:
        try:
            return await super().call(method, path, **options)
        except GoogleAuthError as error:
            raise ConfigError(
                f"Signing in to Google Cloud failed ({error.args[0]}); set "
                "GOOGLE_APPLICATION_CREDENTIALS, or run gcloud auth application-default login."
            ) from None

    def drop_token(self) -> bool:
        self.client.credentials = None
        return True
