"""The one place that knows secret values and takes them out of text."""

import json
import re
from collections.abc import Mapping
from typing import Any, TypeVar, cast
from urllib.parse import quote

T = TypeVar("T")

REDACTED = "[redacted]"
_SECRET_NAME = re.compile(
    r"(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|APIKEY|(^|_)(KEY|PAT|PASS|AUTH)(_|$))",
    re.IGNORECASE,
)
_POINTS_AT_A_SECRET = re.compile(r"_(FILE|PATH|DIR|URL|SOCK|ID|NAME)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
# Hiding "true" or "postgres" everywhere would garble the code that the model reads.
_TOO_COMMON = re.compile(r".{0,7}|[a-z]{0,11}", re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")


class Secrets:
    """The secret values that a run knows of."""

    def __init__(self) -> None:
        self._spellings: list[str] = []

    def add(self, value: str) -> None:
        """Hide `value` from now on, also as JSON, URLs and the record of a binary file spell it."""
        value = value.strip()
        if _TOO_COMMON.fullmatch(value):
            return
        encoded = quote(value, safe="", errors="replace")
        bytewise = value.encode(errors="replace").decode("latin-1")
        spellings = {value, json.dumps(value)[1:-1], encoded, bytewise, *self._spellings}
        self._spellings = sorted(spellings, key=len, reverse=True)

    def add_environment(self, environ: Mapping[str, str]) -> None:
        """Hide the variables that are named like secrets, and the passwords inside URLs."""
        for name, value in environ.items():
            if _SECRET_NAME.search(name) and not _POINTS_AT_A_SECRET.search(name):
                self.add(value)
            for password in _URL_PASSWORD.findall(value):
                self.add(password)

    def occur_in(self, data: bytes) -> bool:
        return any(each.encode(errors="replace") in data for each in self._spellings)

    def cut_off_in(self, text: str) -> bool:
        """Whether `text` ends with the beginning of a secret, whose rest may be yet to come."""
        return any(
            spelling.startswith(text[-length:])
            for spelling in self._spellings
            for length in range(1, min(len(text) + 1, len(spelling)))
        )

    def redact(self, value: T) -> T:
        """A copy of text, or of lists and dicts of it, that is fit to print, store or send."""
        return cast(T, self._redact(value))

    def _redact(self, value: Any) -> Any:
        if isinstance(value, str):
            for spelling in self._spellings:
                value = value.replace(spelling, REDACTED)
            # File names can hold lone surrogates, which no stream or request can encode.
            return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
        if isinstance(value, dict):
            return {self._redact(key): self._redact(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._redact(item) for item in value]
        return value
