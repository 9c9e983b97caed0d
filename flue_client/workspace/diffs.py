"""Changes as people read them, and as git judges them."""

import os
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

from flue_client.core.folders import home
from flue_client.core.trees import parents, remove
from flue_client.git.host import HostGit, joined
from flue_client.workspace.contents import Contents
from flue_client.workspace.tracker import Tracker
from flue_client.workspace.versions import Changes, is_file

MOST_SHOWN_FILES = 200
MOST_SHOWN_BYTES = 1024 * 1024
_HEADER = re.compile(r'^diff --git ("?)[ab](/.*) ("?)[ab]\2$', re.MULTILINE)


def export_sides(changes: Changes, contents: Contents, folder: Path) -> None:
    """Write the files as they were below `folder / "a"`, and as they are below `folder / "b"`."""
    for position, side in enumerate("ab"):
        contents.export({path: pair[position] for path, pair in changes.items()}, folder / side)


def diff_of_sides(changes: Changes, folder: Path) -> str:
    """The diff of what `export_sides` wrote, which this uses up. Large files are only named."""
    named = []
    for number, (path, pair) in enumerate(sorted(changes.items())):
        files = [folder / side / path for side, version in zip("ab", pair, strict=True) if version]
        fits = all(os.path.lexists(f) and f.lstat().st_size <= MOST_SHOWN_BYTES for f in files)
        if number >= MOST_SHOWN_FILES or not fits:
            named.append(f"diff --git a/{path} b/{path}\nThe change is not shown.\n")
            for file in files:
                remove(file)
    git = HostGit(work_tree=folder, env={"GIT_DIR": os.devnull})
    command = ("-c", "core.quotePath=false", "diff", "--no-index", "--no-prefix", "-M", "a", "b")
    shown = git.run(*command, check=False).decode(errors="replace")
    shown = _HEADER.sub(r"diff --git \1a\2 \3b\2", shown)
    shown = re.sub(r'^(rename (?:from|to) "?)[ab]/', r"\1", shown, flags=re.MULTILINE)
    return shown + "".join(named)


def diff(changes: Changes, contents: Contents) -> str:
    files = {path: pair for path, pair in changes.items() if is_file(path)}
    with tempfile.TemporaryDirectory(dir=contents.git.directory) as folder:
        export_sides(dict(sorted(files.items())[:MOST_SHOWN_FILES]), contents, Path(folder))
        return diff_of_sides(files, Path(folder))


def ignored(paths: Iterable[str], tracker: Tracker, contents: Contents) -> set[str]:
    """Those of the files, and of the folders above them, that the workspace's git ignores now."""
    files = set(paths)
    folders = {f"{folder}/" for path in files for folder in parents(path)}
    with contents.git.scratch_index() as git:
        export_rules(".gitignore", files, tracker, contents, git)
        asked = joined(f"./{path}" for path in files | folders)
        told = git.names("check-ignore", "--no-index", "-z", "--stdin", stdin=asked, check=False)
    found = {path.removeprefix("./").removesuffix("/") for path in told}
    return found and found - contents.git.files_of(contents.commit)


def export_rules(
    name: str, paths: Iterable[str], tracker: Tracker, contents: Contents, git: HostGit
) -> None:
    """Give a scratch working tree the workspace's files of this name that bear on these paths."""
    assert git.work_tree
    files = {name, *(f"{folder}/{name}" for path in paths for folder in parents(path))}
    contents.export({file: tracker.version(file) for file in files}, git.work_tree)


def keep_patch(patch: bytes) -> Path:
    """Put a patch where the user can find it."""
    (folder := home() / "held").mkdir(parents=True, exist_ok=True, mode=0o700)
    descriptor, name = tempfile.mkstemp(".patch", "", folder)
    with open(descriptor, "wb") as file:
        file.write(patch)
    return Path(name)
