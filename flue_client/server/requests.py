"""Reading a request, and refusing it."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response

from flue_client.core.errors import ConfigError, nearest
from flue_client.project.layout import canonical
from flue_client.server.jobs import Json

T = TypeVar("T")

MAX_BODY_BYTES = 1024 * 1024
MAX_DEPTH = 50


class HttpRefusal(Exception):
    """An error that is answered with this status and a JSON body."""

    def __init__(self, status: int, message: str, **details: object) -> None:
        super().__init__(message)
        self.status = status
        self.details = details


def answer(body: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(body), status, headers, "application/json")


async def read_body(request: Request, limit: int = MAX_BODY_BYTES) -> bytes:
    too_large = HttpRefusal(413, f"The body is larger than the limit of {limit // 2**20} MiB.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)


def parse_object(body: bytes | str) -> Json:
    too_deep = HttpRefusal(400, f"The body is nested more than {MAX_DEPTH} deep.")
    try:
        value = json.loads(body or "{}")
    except ValueError as error:
        raise HttpRefusal(400, f"The body is not valid JSON: {error}.") from None
    except RecursionError:
        raise too_deep from None
    if not isinstance(value, dict):
        raise HttpRefusal(400, "The body must be a JSON object.")
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in inside for item in items if isinstance(item, dict | list)]
    if level:
        raise too_deep
    return value


def named(request: Request, kind: str, choices: Mapping[str, T]) -> T:
    name = canonical(request.path_params["name"])
    if name not in choices:
        raise HttpRefusal(404, f"There is no {kind} {name!r}{nearest(name, choices)}")
    return choices[name]


def bad_argument(error: ConfigError, suspects: Iterable[str], prefix: str = "") -> HttpRefusal:
    """A 422 answer that names the field: Pydantic's, or else the first of the `suspects`."""
    if isinstance(error.__context__, ValidationError):
        suspects = [".".join(map(str, error.__context__.errors()[0]["loc"]))]
    return HttpRefusal(422, str(error), field=prefix + next(iter(suspects), ""))
