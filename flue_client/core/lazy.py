"""Package exports that load on first use, so that a command pays only for what it touches."""

import importlib
from collections.abc import Callable, Mapping, Sequence


def exports(package: str, names: Mapping[str, Sequence[str]]) -> Callable[[str], object]:
    """A module-level `__getattr__`, given the names that each submodule provides."""
    homes = {name: module for module, provided in names.items() for name in provided}

    def resolve(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)

    return resolve
