"""Folders that hold installed packages or caches, and so nobody's work."""

import os
from pathlib import Path

from flue_client.core.trees import Entry, split_path

CACHE_FOLDERS = frozenset(["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"])
_NAMES = ("node_modules", "bower_components", "__pypackages__", ".tox", ".nox", ".pixi", ".direnv")
_MARKS = ("pyvenv.cfg", "conda-meta")


def is_dependency_folder(top: Path, path: str) -> bool:
    """By its name, or by what makes it a Python environment. Git may still track it."""
    name = split_path(path)[1]
    if name in _NAMES or name.endswith(".egg-info"):
        return True
    return any(os.access(f"{top}/{path}/{mark}", os.F_OK) for mark in _MARKS)


def is_not_a_cache(entry: Entry) -> bool:
    return entry.name not in CACHE_FOLDERS
