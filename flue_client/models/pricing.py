"""Prices and context windows, from genai-prices."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import TYPE_CHECKING

from flue_client.usage import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

UNKNOWN_WINDOW = 128_000
_SELLERS = {"anthropic": "anthropic", "bedrock": "aws", "vertex": "google", "openai": "openai"}


def priced(model: str, usage: Usage) -> Usage:
    """`usage` with its cost, or with its tokens marked as unpriced."""
    listing = _listing(model)
    if listing is None:
        return replace(usage, unpriced_tokens=usage.tokens)
    import genai_prices

    seller, info = listing
    counted = genai_prices.Usage(
        input_tokens=usage.tokens - usage.output_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        web_searches=usage.web_searches,
    )
    return replace(usage, cost=float(info.calc_price(counted, seller).total_price))


def context_window(model: str) -> int:
    listing = _listing(model)
    return (listing and listing[1].context_window) or UNKNOWN_WINDOW


@functools.cache
def _listing(model: str) -> tuple[Provider, ModelInfo] | None:
    provider, _, name = model.partition("/")
    if provider not in _SELLERS:
        return None
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(name, None, _SELLERS[provider], None)
    except LookupError:
        return None
