"""Putting a checkout right once the last command in its sandbox has ended."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

from flue_client.core.errors import FlueError
from flue_client.project.settings import home
from flue_client.sandbox.commits import Return
from flue_client.sandbox.held import Held
from flue_client.sandbox.ledger import Ledger, is_content
from flue_client.sandbox.survey import Survey, is_env_file
from flue_client.sandbox.trees import copy_tree, is_within, open_up, remove, walk
from flue_client.workspace.protected import OPT_IN

_NOT_RETURNED = {"modules": "Submodules cloned", "lfs/objects": "Git LFS files added"}


async def settle(ledger: Ledger, survey: Survey, held: Held) -> None:
    """Safe to repeat, should it be cut short."""
    if ledger.container:
        from flue_client.sandbox.docker import remove_container

        await remove_container(ledger.container)
    if ledger.files.is_dir():
        _remove_repositories(ledger, survey, held)  # First, as it makes every folder readable.
        _restore_links(ledger, held)
        _remove_placeholders(ledger, held)
    await _return_commits(ledger, held)
    for path in ledger.throwaways:
        try:
            if ledger.is_touched(path):
                _keep_as_patch(ledger, path, held)
        except (FlueError, OSError):
            held.note(f"The sandbox's {path} is kept in {held.take(ledger.throwaway(path))}.")
    (ledger.folder / "ledger.json").unlink()
    remove(ledger.shared)
    remove(ledger.folder)


def _restore_links(ledger: Ledger, held: Held) -> None:
    for path, target in ledger.links.items():
        link = ledger.files / path
        if not link.is_symlink() or os.readlink(link) != target:
            open_up(link.parent)
            if os.path.lexists(link):
                _take(link, f"a replacement for the symlink {path}", held)
            link.symlink_to(target)


def _remove_placeholders(ledger: Ledger, held: Held) -> None:
    """One that is not empty was filled from the host, since commands saw a stand-in."""
    for path in reversed(ledger.placeholders):
        placeholder = ledger.files / path
        with contextlib.suppress(OSError):
            open_up(placeholder.parent)
            if path.endswith("/"):
                placeholder.rmdir()
            elif placeholder.lstat().st_size == 0:
                placeholder.unlink()
    for path in ledger.absent:
        planted = ledger.files / path
        if os.path.lexists(planted) and planted.parent.resolve() == planted.parent:
            _take(planted, f"{path}, which flue's own Python would run", held)


def _remove_repositories(ledger: Ledger, survey: Survey, held: Held) -> None:
    """Git runs what a repository's settings name, so none that commands made may stay."""
    for path in survey.again(ledger.files, skip=home()).git_entries:
        entry = ledger.files / path
        inode = entry.lstat().st_ino
        is_users = inode == ledger.git_entries.get(path) or (
            entry.is_dir() and not entry.is_symlink() and inode in ledger.git_entries.values()
        )
        if not is_users:
            _take(entry, f"{path}, a repository made in the checkout", held)


def _take(path: Path, what: str, held: Held) -> None:
    held.refuse(f"{what}; it is kept as {held.take(path)}", "move it back if you trust it")


async def _return_commits(ledger: Ledger, held: Held) -> None:
    for repository in ledger.repositories:
        if not repository.used.exists():
            continue
        open_up(repository.used)
        paths = [] if ledger.allow_protected_changes else ledger.protected
        protected = [name for path in paths if (name := repository.name_of(path))]
        first_index = repository.used.with_suffix(".index")
        try:
            await Return(repository, protected, held, ledger.fetched).run(first_index)
            for name, what in _NOT_RETURNED.items():
                if _holds_a_file(repository.used, name):
                    kept = held.take(repository.used / name)
                    held.note(f"{what} in the sandbox are kept in {kept}.")
        except (FlueError, OSError) as error:
            held.note(
                f"Not all commits could be brought back ({error}). The sandbox's git directory, "
                f"whose settings are not to be trusted, is kept as {held.take(repository.used)}."
            )
        else:
            remove(repository.used)


def _holds_a_file(top: Path, folder: str) -> bool:
    found = walk(top, lambda path: is_within(path, folder) or is_within(folder, path))
    return any(entry.is_file and entry.path.startswith(f"{folder}/") for entry in found)


def _keep_as_patch(ledger: Ledger, path: str, held: Held) -> None:
    def is_shown(found: str) -> bool:
        return is_content(found) and not is_env_file(os.path.basename(found))

    sides = ledger.folder / "sides"
    remove(sides)
    for side, source in (("a", ledger.files / path), ("b", ledger.throwaway(path))):
        (sides / side / path).parent.mkdir(parents=True)
        if source.is_dir():
            copy_tree(source, sides / side / path, is_shown)
        elif source.is_file() and (side == "b" or path not in ledger.secrets):
            shutil.copy(source, sides / side / path)
    patch = subprocess.run(
        ["git", "diff", "--no-index", "--no-prefix", "--binary", "a", "b"],
        cwd=sides,
        env={"PATH": os.environ.get("PATH", os.defpath), "GIT_DIR": os.devnull},
        capture_output=True,
        check=False,
    ).stdout
    if patch:
        kept = held.patch(patch)
        remedy = f"read it, then `git apply {kept}`"
        if not ledger.allow_protected_changes and path != ".env":
            remedy += f"; commits need {OPT_IN}"
        held.refuse(f"changes to {path}; they are kept in {kept}", remedy)
