"""The skills' files as they are on disk, for a `commit` workspace."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from flue_client.core.credentials import is_credential
from flue_client.core.errors import ConfigError
from flue_client.core.trees import Entry, holder, walk
from flue_client.project.links import check_links, links_on_the_way
from flue_client.project.skills import SKILLS_FOLDER
from flue_client.workspace.dependencies import CACHE_FOLDERS, is_dependency_folder
from flue_client.workspace.listing import FileState
from flue_client.workspace.versions import (
    version_of,
)


def skill_files(root: Path, algorithm: str) -> dict[str, FileState]:
    """The skills on disk, with the links that lead to them."""
    found: dict[str, FileState] = {}
    pending, seen = [root / SKILLS_FOLDER], set()
    for path in pending:
        try:
            check_links(root, path)
        except ConfigError:
            continue
        real = Path(os.path.realpath(path))
        named = {str(each.relative_to(root)) for each in (*links_on_the_way(root, path), real)}
        if real in seen:
            continue
        seen.add(real)
        for entry in walk(root, partial(_belongs, root, named)):
            if entry.is_link:
                pending.append(root / entry.path)
            if not entry.is_folder and (version := version_of(entry, algorithm)):
                found[entry.path] = 0, 0, version, entry.status.st_size
    return found


def skill_folders(files: Iterable[str]) -> set[str]:
    return {path.removesuffix("/SKILL.md") for path in files if path.endswith("/SKILL.md")}


def _belongs(root: Path, named: set[str], entry: Entry) -> bool:
    path = entry.path
    if not holder(path, named):
        return any(each.startswith(f"{path}/") for each in named)
    is_bulk = entry.name in (".git", *CACHE_FOLDERS) or is_dependency_folder(root, path)
    return not (is_bulk or is_credential(path))
