"""Tokens and money."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Usage:
    """What model requests consumed. `input_tokens` leaves out the cached ones."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    web_searches: int = 0
    cost: float = 0.0
    """US dollars, for the models whose price is known."""
    unpriced_tokens: int = 0
    """Tokens of the models whose price is not known."""

    @property
    def tokens(self) -> int:
        cached = self.cache_read_tokens + self.cache_write_tokens
        return self.input_tokens + self.output_tokens + cached

    def as_dict(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in self.__slots__}

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))

    def __neg__(self) -> "Usage":
        return Usage(*(-getattr(self, name) for name in self.__slots__))


def usage_from(counts: dict[str, Any]) -> Usage:
    """Convert the `usage` of a reply in Anthropic's protocol."""
    return Usage(
        requests=1,
        input_tokens=counts.get("input_tokens") or 0,
        output_tokens=counts.get("output_tokens") or 0,
        cache_read_tokens=counts.get("cache_read_input_tokens") or 0,
        cache_write_tokens=counts.get("cache_creation_input_tokens") or 0,
        web_searches=(counts.get("server_tool_use") or {}).get("web_search_requests") or 0,
    )
