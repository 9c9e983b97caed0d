"""How every SDK's client is set up."""

from typing import Any

import httpx2

from flue_client.models.base import number_from_env


def client_options() -> dict[str, Any]:
    """Timeouts, and no retries: `Models` retries, as the SDKs never do once a stream has begun."""
    silence = number_from_env("FLUE_STREAM_TIMEOUT", 300)
    return {"max_retries": 0, "timeout": httpx2.Timeout(silence, connect=10)}
