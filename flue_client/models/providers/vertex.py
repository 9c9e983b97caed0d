"""Claude on Google's Vertex AI."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from flue_client.core.errors import ConfigError
from flue_client.models.base import Provider, ProviderDeclaration


def connect() -> Provider:
    import anthropic
    from google.auth.exceptions import GoogleAuthError

    from flue_client.models.messages_api import MessagesApi
    from flue_client.models.transport import client_options

    names = ("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
    if not (project := next(filter(None, map(os.environ.get, names)), None)):
        raise ConfigError(f"There is no Google Cloud project; set {names[0]}.")
    region = os.environ.get("CLOUD_ML_REGION") or "global"
    client = anthropic.AsyncAnthropicVertex(region=region, project_id=project, **client_options())

    def drop_token() -> bool:
        client.credentials = None
        return True

    @contextmanager
    def explain_sign_in() -> Iterator[None]:
        try:
            yield
        except GoogleAuthError as error:
            raise ConfigError(
                f"Signing in to Google Cloud failed ({error.args[0]}); set "
                "GOOGLE_APPLICATION_CREDENTIALS, or run gcloud auth application-default login."
            ) from None

    return MessagesApi(client, drop_token, explain_sign_in)


PROVIDER = ProviderDeclaration(
    connect=connect,
    extra="vertex",
    extra_module="google.auth",
    price_list="google",
    server_tools=("web_search",),
)
