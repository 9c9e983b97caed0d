"""Loads only the parts of Anthropic's SDK that a run needs, out of its 3,800 modules.

The `__init__` of each of its packages imports everything below it. Here a package starts out
empty, and each name comes from the module that its `__init__` would have taken it from.
That skips whatever else an `__init__` does, so a version that is not tested is loaded whole.
"""

import importlib
import re
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

TESTED_VERSIONS = ("2.25",)
_DEFERRED = re.compile(r"anthropic(\.types(\.\w+)*)?")


def defer_sdk() -> None:
    sys.meta_path.insert(0, _DeferringFinder())


def _is_tested(site_packages: Path) -> bool:
    """Goes by the installer's folder, since importlib.metadata is slow to import."""
    return any(any(site_packages.glob(f"anthropic-{each}.*.dist-info")) for each in TESTED_VERSIONS)


class _DeferringFinder:
    """Gives the SDK's packages the deferring loader, if its version is tested."""

    _tested = False

    def find_spec(self, name: str, *where: Any) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, *where) if _DEFERRED.fullmatch(name) else None
        if not (spec and type(spec.loader) is SourceFileLoader and spec.loader.is_package(name)):
            return None
        if name == "anthropic":
            self._tested = _is_tested(site_packages=Path(spec.loader.path).parents[1])
        if self._tested:
            spec.loader = _DeferringLoader(name, spec.loader.path)
        return spec


class _DeferringLoader(SourceFileLoader):
    """Loads a package empty, and imports each name when it is asked for."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = lambda name: self._attribute(module, name)

    def _attribute(self, module: ModuleType, name: str) -> object:
        init = Path(self.path)
        if (init.parent / name).is_dir() or (init.parent / f"{name}.py").exists():
            return importlib.import_module(f"{self.name}.{name}")
        if home := _home_of(name, init.read_text(encoding="utf-8")):
            vars(module)[name] = getattr(importlib.import_module(home, self.name), name)
        elif name in ("__all__", "__version__") or not name.startswith("__"):
            del vars(module)["__getattr__"]
            super().exec_module(module)  # It comes by another way, so load the package as usual.
        if name not in vars(module):
            raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
        return vars(module)[name]


def _home_of(name: str, source: str) -> str | None:
    """The module in `from .module import name`."""
    for home, names in re.findall(r"^from (\.[\w.]+) import (\([^)]*\)|.*)", source, re.MULTILINE):
        if name in names and re.search(rf"(?<!as )\b{name}\b(?! as (?!{name}\b))", names):
            return str(home)
    return None
