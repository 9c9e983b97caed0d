"""`flue serve`: a repository's workflows and agents behind HTTP, webhooks and schedules."""

from typing import TYPE_CHECKING

from flue_client.core.extras import require
from flue_client.core.lazy import exports

for _package in ("dbos", "starlette", "uvicorn"):
    require("serve", _package, "flue serve")

if TYPE_CHECKING:
    from flue_client.server.app import Server as Server
else:
    __getattr__ = exports(__name__, {"app": ["Server"]})
