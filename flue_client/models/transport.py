"""How every SDK's client is set up."""

from typing import Any

import httpx2

from flue_client.models.base import tuning


def client_options() -> dict[str, Any]:
    """We retry ourselves, since the SDKs never do once a stream has begun."""
    silence = tuning("FLUE_STREAM_TIMEOUT", 300)
    return {"max_retries": 0, "timeout": httpx2.Timeout(silence, connect=10)}
