"""Prices and context windows, from genai-prices."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import TYPE_CHECKING

from flue_client.core.usage import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

UNKNOWN_WINDOW = 128_000
_SELLERS = {"anthropic": "anthropic", "bedrock": "aws", "vertex": "google", "openai": "openai"}


def priced(model: str, usage: Usage, *, batch: bool = False) -> Usage:
    """`usage` with its cost, or with its tokens marked as unpriced.

    A batch caches for an hour. Its tokens cost half, and its searches do not.
    """
    listing = _listing(model)
    if listing is None:
        return replace(usage, unpriced_tokens=usage.tokens)
    import genai_prices

    def price(**counts: int) -> float:
        seller, info = listing
        return float(info.calc_price(genai_prices.Usage(**counts), seller).total_price)

    tokens = price(
        input_tokens=usage.tokens - usage.output_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        **({"cache_write_1h_tokens": usage.cache_write_tokens} if batch else {}),
    )
    searches = price(web_searches=usage.web_searches) if usage.web_searches else 0
    return replace(usage, cost=tokens / (2 if batch else 1) + searches)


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
