"""A step's error as JSON values, and the same error again in a replay."""

import builtins
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import to_jsonable_python

from flue_client.core.errors import FlueError, GaveUp
from flue_client.core.shell import ShellResult
from flue_client.events import StepFinished

_CAUSE = "_flue_step"
_OS_ERROR_FIELDS = ("errno", "strerror", "filename")


def blame(error: BaseException, step: str | None) -> None:
    """Note the step that an error comes from, as it passes through that step."""
    vars(error)[_CAUSE] = step


def cause_of(error: BaseException) -> str | None:
    """The outermost step that the error has passed through."""
    if isinstance(error, BaseExceptionGroup):
        return cause_of(error.exceptions[0])
    return vars(error).get(_CAUSE)


def details_of(error: BaseException) -> dict[str, Any]:
    """Its classes, arguments and attributes."""
    attributes = {name: value for name, value in vars(error).items() if name != _CAUSE}
    if isinstance(error, OSError):
        attributes |= {
            n: value for n in _OS_ERROR_FIELDS if (value := getattr(error, n)) is not None
        }
    return {
        "classes": [[kind.__module__, kind.__qualname__] for kind in type(error).__mro__[:-2]],
        "text": str(error),
        "args": _stored(list(error.args)),
        "attributes": {name: _stored(value) for name, value in attributes.items()},
    }


def recorded_error(end: StepFinished) -> Exception:
    """The error that a step ended with."""
    if end.error_details:
        return _rebuilt(end.error_details)
    # Older records have only the class's name and the message.
    known = (getattr(builtins, end.error_type or "", None), *_subclasses(FlueError))
    kinds = (kind for kind in known if getattr(kind, "__name__", "") == end.error_type)
    text, kind = end.error or "", next(kinds, FlueError)
    attributes = {"reason": text.partition(": ")[2]} if kind is GaveUp else {}
    classes = [[kind.__module__, end.error_type]]
    return _rebuilt({"classes": classes, "text": text, "args": [text], "attributes": attributes})


def _rebuilt(details: dict[str, Any]) -> Exception:
    """Of the first of its classes that is loaded. A record never makes us import or call one."""
    for module, name in details["classes"]:
        kind: Any = sys.modules.get(module)
        for part in str(name).split("."):
            kind = getattr(kind, part, None)
        if isinstance(kind, type) and issubclass(kind, Exception):
            with suppress(TypeError, AttributeError):
                error: Exception = kind.__new__(kind)
                error.args = tuple(_restored(details["args"]))
                for attribute, value in details["attributes"].items():
                    setattr(error, attribute, _restored(value))
                if str(error) != details["text"]:
                    error.args = (details["text"],)
                return error
    return FlueError(details["text"])


def _stored(value: Any) -> Any:
    if isinstance(value, BaseException):
        return {"error": details_of(value)}
    if isinstance(value, ShellResult):
        return {"shell": vars(value)}
    if isinstance(value, dict):
        return {"items": [[_stored(key), _stored(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [_stored(item) for item in value]
    with suppress(ValueError):
        return {"value": to_jsonable_python(value, fallback=repr, inf_nan_mode="null")}
    return {"value": repr(value)}


def _restored(stored: Any) -> Any:
    match stored:
        case list():
            return [_restored(item) for item in stored]
        case {"error": details}:
            return _rebuilt(details)
        case {"shell": fields}:
            return ShellResult(**fields)
        case {"items": pairs}:
            return {
                str(key) if isinstance(key, list | dict) else key: item
                for key, item in _restored(pairs)
            }
        case {"value": value}:
            return value
    return stored


def _subclasses(kind: type[Exception]) -> Iterator[type[Exception]]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _subclasses(subclass)
