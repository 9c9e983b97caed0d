"""What the runner may import: the code in .flue/, and nothing else that lies in the checkout."""

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from flue_client.project.links import check_links

_CODE_FOLDERS = (".flue/workflows", ".flue/agents", ".flue/lib")


def seal(root: Path) -> None:
    """Drop the import paths and editable installs that lead to files a model can write."""
    sys.path[:] = [entry for entry in sys.path if not _writable(str(entry), root)]
    sys.meta_path[:] = [
        finder if _is_sealed(finder, root) else _SealedFinder(finder, root)
        for finder in sys.meta_path
    ]


def unsealed_path() -> list[str]:
    """The import path that this Python has when it starts again."""
    return _Scope.saved[0] if _Scope.users else sys.path


class _Scope:
    """The changes to the import system, which the last of a process's runs takes back."""

    users = 0
    saved: tuple[list[str], list[Any], list[Any]]
    folders: ClassVar[list[Path]] = []


@contextmanager
def project_imports(root: Path) -> Iterator[None]:
    """While this is open the checkout is sealed, and `load_module` can be used."""
    _check_code_links(root)
    if not _Scope.users:
        _Scope.saved = sys.path[:], sys.meta_path[:], sys.path_hooks[:]
        _Scope.folders = []
        sys.path_hooks.insert(0, _finder_for)
    _Scope.users += 1
    try:
        seal(root)
        _add_folder(root / ".flue/lib")
        yield
    finally:
        _Scope.users -= 1
        if not _Scope.users:
            sys.path[:], sys.meta_path[:], sys.path_hooks[:] = _Scope.saved
            _forget_user_code()


def load_module(path: Path) -> ModuleType:
    """Run a file that may import its neighbours, by name or relatively."""
    _add_folder(path.parent)
    package = f"_flue_{_Scope.folders.index(path.parent)}"
    if package not in sys.modules:
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(path.parent)]
        sys.modules[package] = importlib.util.module_from_spec(spec)
    name = f"{package}.{path.stem.replace('.', '_')}"
    loader = _NoCacheLoader(name, str(path))
    module = importlib.util.module_from_spec(
        importlib.util.spec_from_loader(name, loader) or ModuleSpec(name, loader)
    )
    sys.modules[name] = module
    loader.exec_module(module)
    return module


def _check_code_links(root: Path) -> None:
    for folder in _CODE_FOLDERS:
        check_links(root, root / folder)
        for path in (root / folder).rglob("*"):
            if path.is_symlink() and (path.suffix == ".py" or path.is_dir()):
                check_links(root, path)


class _NoCacheLoader(SourceFileLoader):
    """A loader that neither writes nor reads a __pycache__ in the checkout."""

    def get_code(self, fullname: str) -> Any:
        return self.source_to_code(self.get_data(self.path), self.path)


def _add_folder(folder: Path) -> None:
    if folder not in _Scope.folders:
        _Scope.folders.append(folder)
        sys.path_importer_cache.pop(str(folder), None)
        # Last, so that a workflow called github.py hides no library.
        sys.path.append(str(folder))


def _is_user_code(path: str) -> bool:
    return path.startswith(tuple(f"{folder}/" for folder in _Scope.folders))


def _finder_for(entry: str) -> FileFinder:
    if not _is_user_code(f"{entry}/"):
        raise ImportError
    return FileFinder(entry, (_NoCacheLoader, [".py"]))


def _forget_user_code() -> None:
    for name, module in list(sys.modules.items()):
        if name.startswith("_flue_") or isinstance(
            vars(module).get("__loader__") if type(module) is ModuleType else None, _NoCacheLoader
        ):
            del sys.modules[name]
    for entry in list(filter(lambda entry: _is_user_code(f"{entry}/"), sys.path_importer_cache)):
        del sys.path_importer_cache[entry]


def _writable(entry: str, root: Path) -> bool:
    if "__editable__" in entry and not Path(entry).is_absolute():
        return True  # A placeholder for namespace packages, which could lead anywhere.
    given = Path(entry).absolute()
    if not any(path.is_relative_to(root) for path in (given, given.resolve())):
        return False
    ours = (root / ".flue", Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[1])
    return not any(
        given.resolve().is_relative_to(folder.resolve()) for folder in ours if folder != root
    )


def _is_sealed(finder: Any, root: Path) -> bool:
    if isinstance(finder, _SealedFinder):
        return finder.root == root or _is_sealed(finder.inner, root)
    return getattr(finder, "__module__", "").startswith(("_frozen_importlib", "importlib"))


class _SealedFinder:
    """Wraps an editable install's finder, and hides what it finds in the checkout."""

    def __init__(self, inner: Any, root: Path) -> None:
        self.inner = inner
        self.root = root

    def find_spec(self, *arguments: Any, **options: Any) -> ModuleSpec | None:
        spec: ModuleSpec | None = self.inner.find_spec(*arguments, **options)
        if spec is None or _is_user_code(spec.origin or ""):
            return None  # Another loader, such as pytest's, would cache the project's code.
        places = [spec.origin or "", *(spec.submodule_search_locations or ())]
        paths = (place for place in places if place.startswith("/"))
        return None if any(_writable(path, self.root) for path in paths) else spec

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)
