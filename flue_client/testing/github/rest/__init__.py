"""The REST API. Importing a module adds its routes."""

from flue_client.testing.github.rest import accounts, actions, code, issues, pulls
from flue_client.testing.github.rest.routing import Call, serve

__all__ = ["Call", "accounts", "actions", "code", "issues", "pulls", "serve"]
