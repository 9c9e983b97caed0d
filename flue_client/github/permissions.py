"""The token permissions that each call of `flue.github` takes, declared on its method."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])

THREAD = "thread"
"""Stands for `issues`, `pull-requests` or both, by the threads that a workflow's triggers name."""


@dataclass(frozen=True)
class Permissions:
    """Scopes as an Actions file spells them, such as `pull-requests`."""

    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()


PERMISSIONS: dict[str, Permissions] = {}
"""By the method's name. Read it as `GitHub.permissions`, so that every method is loaded."""


def needs(*, read: tuple[str, ...] = (), write: tuple[str, ...] = ()) -> Callable[[Method], Method]:
    """Declare a call's permissions. `flue ci` gives them to each job whose code makes the call."""

    def declare(method: Method) -> Method:
        PERMISSIONS[method.__name__] = Permissions(read, write)
        return method

    return declare
