"""Typed results: asking for one, and deciding whether what came back is one."""

import contextlib
import functools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import (
    PlainSerializer,
    PlainValidator,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
)

from flue_client.core.errors import ConfigError
from flue_client.core.messages import ToolDefinition
from flue_client.core.signatures import LeanSchema

# The same for every result type, so that all steps share one cached prefix.
FINISH: ToolDefinition = {
    "name": "finish",
    "description": "Hand in the result, when the task gives a schema for one.",
    "input_schema": {
        "type": "object",
        "properties": {"result": {"description": "A value that fits the schema."}},
        "required": ["result"],
    },
}
GIVE_UP: ToolDefinition = {
    "name": "give_up",
    "description": "Say why the task cannot be done.",
    "input_schema": {
        "type": "object",
        "properties": {"reason": {"type": "string"}},
        "required": ["reason"],
    },
}


@dataclass(frozen=True)
class AcceptedResult:
    """A result that fits the type that was asked for."""

    value: Any
    raw: Any
    """The JSON that it came from. Validating that again gives the same value."""


class ExpectedResult:
    """The type of result that a call asks for. `str` is the model's final text."""

    def __init__(self, result: Any) -> None:
        self.is_text = result is str
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(result)
            self.schema = self._adapter.json_schema(schema_generator=LeanSchema)
        except (PydanticUserError, TypeError, AttributeError):
            raise ConfigError(f"result={result!r} is not a type that JSON can carry.") from None
        self.stored: TypeAdapter[AcceptedResult] = TypeAdapter(
            Annotated[Any, PlainValidator(self._validate), PlainSerializer(lambda it: it.raw)]
        )

    @property
    def request(self) -> str:
        if self.is_text:
            return "Your last message is the result, and is used exactly as you write it."
        schema = json.dumps(self.schema, ensure_ascii=False, separators=(",", ":"))
        return f"When you are done, call finish with a result that fits this JSON Schema:\n{schema}"

    def accept(self, raw: Any) -> AcceptedResult:
        """Validate, forgiving JSON in a string and a needless wrapper. Raises `ValidationError`."""
        errors = []
        for reading in self._readings(raw):
            try:
                return self._validate(reading)
            except ValidationError as error:
                errors.append(error)
        # An error at a field says more than "this is not an object".
        raise next((error for error in errors if error.errors()[0]["loc"]), errors[0])

    def _validate(self, raw: Any) -> AcceptedResult:
        return AcceptedResult(self._adapter.validate_json(json.dumps(raw)), raw)

    def _readings(self, raw: Any) -> Iterator[Any]:
        for value in _also_parsed(raw):
            if not (isinstance(value, dict) and len(value) == 1):
                yield value
                continue
            ((key, inner),) = value.items()
            # A model whose fields all have defaults would take the wrapper and drop its contents.
            if not (isinstance(inner, dict | str) and self._ignores(key, inner)):
                yield value
            if key not in self.schema.get("properties", ()):
                yield from _also_parsed(inner)

    def _ignores(self, key: str, inner: object) -> bool:
        try:
            self._adapter.validate_json(json.dumps({key: inner}), extra="forbid")
        except ValidationError as error:
            return any(
                item["type"] == "extra_forbidden"
                and item["loc"][-1] == key
                and item["input"] == inner
                for item in error.errors()
            )
        return False


def expected(result: Any) -> ExpectedResult:
    result = str if result is None else result
    # By `repr` too, since `Literal[1, 2]` and `Literal[2, 1]` are equal.
    return _cached(result, repr(result)) if _hashable(result) else ExpectedResult(result)


@functools.lru_cache(maxsize=256)
def _cached(result: Any, spelling: str) -> ExpectedResult:
    return ExpectedResult(result)


def _hashable(value: object) -> bool:
    with contextlib.suppress(TypeError):
        return hash(value) is not None
    return False


def _also_parsed(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, str):
        try:
            parsed = json.loads(value)
        except (ValueError, RecursionError):
            return
        yield parsed
