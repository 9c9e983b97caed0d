"""GitHub's error answers, and its checks on text."""

from collections.abc import Mapping
from typing import Any, TypeVar

from flue_client.testing.http import Response, json_response

T = TypeVar("T")

MAX_BODY = 65_536


class ApiError(Exception):
    """An error that the fake answers with, in GitHub's form."""

    def __init__(
        self,
        status: int,
        message: str,
        errors: list[Any] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message, *(errors or []))
        self.status = status
        self.message = message
        self.errors = errors
        self.headers = headers

    def response(self) -> Response:
        details = {"errors": self.errors} if self.errors else {}
        body = {"message": self.message, **details, "status": str(self.status)}
        return json_response(body, self.status, self.headers)


def invalid(resource: str, field: str, message: str, code: str = "custom") -> ApiError:
    error = {"resource": resource, "field": field, "code": code, "message": message}
    return ApiError(422, "Validation Failed", [error])


def found(value: T | None, message: str = "Not Found") -> T:
    if value is None:
        raise ApiError(404, message)
    return value


def check_text(
    resource: str, field: str, text: object, limit: int = MAX_BODY, *, required: bool = False
) -> None:
    if not isinstance(text, str | None):
        raise ApiError(422, f"Invalid request.\n\nFor 'properties/{field}', this is not a string.")
    if required and not (text or "").strip():
        raise invalid(resource, field, f"{field} cannot be blank", "missing_field")
    if len(text or "") > limit:
        raise invalid(resource, field, f"{field} is too long (maximum is {limit} characters)")
