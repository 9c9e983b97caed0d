"""Building blocks for the expressions in an Actions job's `if:`."""

from collections.abc import Iterable


def is_one_of(field: str, values: Iterable[str]) -> str:
    """A test that a field has one of the values. With no values it is empty: no test."""
    return any_of(f"{field} == {quoted(value)}" for value in values)


def any_of(tests: Iterable[str]) -> str:
    choices = list(dict.fromkeys(tests))
    either = "\n    || ".join(choices)
    return f"({either})" if len(choices) > 1 else either


def quoted(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))
