"""Changing the user's checkout: all or nothing, and so that it can be undone.

New files are first written beside the checkout's, and what they replace is kept. Only then is
anything renamed. If that is cut short, the next flue command in the checkout takes it back.
"""

import json
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from flue_client.core.errors import ApplyError, ConfigError, FlueError
from flue_client.core.folders import home, name_for
from flue_client.core.formatting import listed
from flue_client.core.locks import locked
from flue_client.core.trees import entry_at, open_folder, parents, remove, split_path
from flue_client.git import index
from flue_client.git.host import GitError, joined
from flue_client.git.refs import commands_to_move, short_name
from flue_client.git.repository import LocalRepository
from flue_client.workspace.git_state import MERGE_FILES, is_ref, names_in, repositories_in
from flue_client.workspace.versions import (
    GIT,
    Changes,
    Version,
    Versions,
    blob_name,
    is_file,
    is_git_state,
    version_of,
)

STAGING_FOLDER = ".flue-applying"
KEPT_DAYS = 30
UNDO = ".undo"
"""Ends the name of an application that takes back the one without it."""
ENTRY = "index/"
"""Begins the name of a path in the index. Its state is its entries, with commas between."""
_DRAFT = "flue-draft"


@dataclass
class Application:
    """One change to the user's checkout."""

    algorithm: str
    changes: Changes = field(default_factory=dict)
    """As `exact_states` gives them. What is the same on both sides is a condition."""
    sparse: list[str] = field(default_factory=list)
    """The changed index entries that a sparse checkout has no file for."""
    builds_on: Versions = field(default_factory=dict)
    """The run's versions that the checkout has taken in, from which its later ones are counted."""

    @property
    def outcome(self) -> Versions:
        return {path: new for path, (old, new) in self.changes.items() if old != new}

    @property
    def replaced_files(self) -> list[str]:
        return [path for path, (old, _) in self.changes.items() if old and is_file(path)]

    def reverse(self, now: Versions) -> tuple["Application", set[str]]:
        """What takes it back from the states `now`, and the names of what has changed since."""
        changes = {p: (new, old) for p, (old, new) in self.changes.items() if now[p] == new}
        later = (p for p, pair in self.changes.items() if now[p] not in pair and p[-1] != "/")
        names = {path.replace(GIT + ENTRY, "").removeprefix(GIT) for path in later}
        return replace(self, changes=changes, builds_on={}), names


class Applications:
    """The changes applied to one checkout, each kept with its plan and what it replaced."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.folder = home() / "applied" / name_for(root)
        self.staging = root / STAGING_FOLDER

    @contextmanager
    def exclusively(self) -> Iterator[list[str]]:
        """Surrounds every use. Gives a sentence on each application that it first takes back."""
        try:
            with locked(self.folder):
                try:
                    yield [self._take_back(f.parent) for f in self.folder.glob("*/pending.json")]
                finally:
                    remove(self.staging)
        except (OSError, GitError) as error:
            if self.is_unfinished():
                raise ApplyError(
                    f"The checkout is half changed ({_reason(error)}); "
                    "once that is mended, the next flue command there takes the change back."
                ) from None
            raise ApplyError(f"Nothing was changed ({_reason(error)}).") from None

    def is_unfinished(self) -> bool:
        return self.staging.exists() or any(self.folder.glob("*/pending.json"))

    def staged_files(self) -> Path:
        """The folder in which to prepare the new files."""
        (files := self.staging / "files").mkdir(parents=True, exist_ok=True)
        (self.staging / ".gitignore").write_text("*\n")
        return files

    def standing(self, run_id: str) -> dict[str, Application]:
        """A run's applications that have not been undone, by name, the oldest first."""
        files = sorted(self.folder.glob(f"{run_id}.*[0-9]/applied.json"))
        return {f.parent.name: _load(f) for f in files if not self.is_undone(f.parent.name)}

    def latest(self) -> tuple[str, float] | None:
        """The run whose application was the last of those that stand, and when that was."""
        names = (file.parent.name for file in self.folder.glob("*[0-9]/applied.json"))
        standing = [name.split(".") for name in names if not self.is_undone(name)]
        run_id, moment = max(standing, key=lambda parts: int(parts[1]), default=("", "0"))
        return (run_id, int(moment) / 1e9) if run_id else None

    def is_undone(self, name: str) -> bool:
        return (self.folder / f"{name}{UNDO}/applied.json").exists()

    def kept_files(self, name: str) -> Path:
        return self.folder / name / "files"

    def carry_out(self, name: str, application: Application, undone: Path | None = None) -> None:
        """The new files are in `staged_files`. `undone` is the folder of what this takes back."""
        self._refuse_branches_in_use(application.outcome)
        self._prune()
        remove(folder := self.folder / name)
        folder.mkdir()
        try:
            self._keep_what_is_replaced(application, folder)
            with open(folder / "draft.json", "w") as file:
                json.dump(asdict(application), file)
                file.flush()
                os.fsync(file.fileno())
            (folder / "draft.json").rename(folder / "pending.json")
            self._change(application, undone)
            (folder / "pending.json").rename(folder / "applied.json")
        except BaseException:
            if (folder / "pending.json").exists():
                self._take_back(folder)
            elif not (folder / "applied.json").exists():
                remove(folder)
            raise

    def undo(self, run_id: str) -> list[Application]:
        """Take back a run's applications, if all of them can be. Returns what was done."""
        reverses, planned = {}, Versions()
        for name, application in reversed((standing := self.standing(run_id)).items()):
            reverses[name], later = application.reverse(self._states(application) | planned)
            planned |= reverses[name].outcome
            if later:
                kept = " and ".join(map(str, filter(Path.exists, map(self.kept_files, standing))))
                raise ApplyError(
                    f"Nothing was undone, since {listed(later)} changed after the run"
                    + (f"; what the run replaced is in {kept}." if kept else ".")
                )
        self._refuse_branches_in_use(planned)
        for name, reverse in reverses.items():
            self._stage_kept(self.folder / name, reverse, shutil.copy)
            self.carry_out(f"{name}{UNDO}", reverse, self.folder / name)
        return list(reverses.values())

    def _take_back(self, folder: Path) -> str:
        """As far as it was done, and the user has not worked on it since."""
        application = _load(folder / "pending.json")
        for path in repositories_in(application.changes):
            if repository := LocalRepository.at(self.root / path):
                _remove_draft(repository)
        reverse, later = application.reverse(self._states(application))
        self._stage_kept(folder, reverse, _link_or_copy)
        self._change(reverse, folder)
        (folder / "pending.json").unlink()
        action = "Undoing" if folder.suffix == UNDO else "Applying"
        text = f"{action} {folder.name.partition('.')[0]} was cut short, and has been taken back"
        if later:
            folder = folder.rename(folder.with_name(f"{folder.name}.{time.time_ns()}.kept"))
            return f"{text} but for {listed(later)}; what it replaced is in {folder / 'files'}."
        remove(folder)
        return f"{text}."

    def _refuse_branches_in_use(self, outcome: Versions) -> None:
        for path in repositories_in(outcome):
            if used := self._repository(path).checked_out_elsewhere() & {*names_in(path, outcome)}:
                names = listed({short_name(name) for name in used})
                raise ApplyError(f"Nothing was changed, since another worktree is on {names}.")

    def _states(self, application: Application) -> Versions:
        return exact_states(self.root, application.changes.keys(), application.algorithm)

    def _stage_kept(self, folder: Path, reverse: Application, copy: Callable[..., object]) -> None:
        remove(self.staging)
        if paths := [path for path, new in reverse.outcome.items() if new and is_file(path)]:
            _copy_files(paths, folder / "files", self.staged_files(), copy)

    def _keep_what_is_replaced(self, application: Application, folder: Path) -> None:
        _copy_files(application.replaced_files, self.root, folder / "files", _link_or_copy)
        for path in repositories_in(application.outcome):
            if (file := self._repository(path).own / "index").exists():
                shutil.copy2(file, _saved_index(folder, path))

    def _change(self, application: Application, undone: Path | None) -> None:
        """Git goes first, since it needs space and locks, and renaming files needs neither."""
        outcome, restaged = application.outcome, []
        for path in sorted(repositories_in(outcome)):
            repository, names = self._repository(path), names_in(path, outcome)
            sparse = names_in(path, dict.fromkeys(application.sparse))
            if _set_entries(repository, names, sparse):
                restaged.append((repository, undone and _saved_index(undone, path)))
            _set_refs(repository, names)
        files = sorted(path for path in outcome if not is_git_state(path))
        for path in (path for path in reversed(files) if not outcome[path]):
            if path.endswith("/"):
                with suppress(OSError):  # Something else is in it by now.
                    (self.root / path).rmdir()
            else:
                self._checked(path, application).unlink()
        for path in (path for path in files if outcome[path]):
            if path.endswith("/"):
                (folder := self._checked(path, application)).mkdir()
                folder.chmod(stat.S_IMODE(int(str(outcome[path]).split()[0], 8)))
            else:
                (self.staging / "files" / path).replace(self._checked(path, application))
        for repository, saved in restaged:
            if not (saved and _restore_index(repository, saved)):
                # Until then, `git merge --abort` and the like take the files for edited.
                repository.git.run("update-index", "-q", "--unmerged", "--refresh", check=False)

    def _checked(self, path: str, application: Application) -> Path:
        """Where the path is, if it is still as planned and no symlink leads there."""
        for each in (*reversed(parents(path)), path):
            with open_folder(self.root, split_path(each.removesuffix("/"))[0]) as folder:
                if folder is not None and each != path and not os.path.lexists(self.root / each):
                    (self.root / each).mkdir()
        now = exact_state(self.root, path, application.algorithm)
        if folder is None or now != application.changes[path][0]:
            raise ApplyError(f"Nothing was changed, since {path} changed at that moment.")
        return self.root / path

    def _repository(self, path: str) -> LocalRepository:
        if not (repository := LocalRepository.at(self.root / path)):
            raise ApplyError(f"Nothing was changed, since {path}.git is gone.")
        return repository

    def _prune(self) -> None:
        for folder in self.folder.parent.glob("*/*"):
            with suppress(OSError):
                is_old = time.time() - folder.stat().st_mtime > KEPT_DAYS * 86_400
                if is_old and not (folder / "pending.json").exists():
                    remove(folder)


def exact_state(top: Path, path: str, algorithm: str) -> Version:
    """As a version, but with all of the mode. A folder is there only for a path with a slash."""
    with entry_at(top, path.removesuffix("/")) as entry:
        if not entry or entry.is_folder != path.endswith("/"):
            return None
        return f"{entry.status.st_mode:o} {blob_name(version_of(entry, algorithm)) or '-'}"


def exact_states(root: Path, paths: Iterable[str], algorithm: str) -> Versions:
    """Those of files and folders, and below `.git/` of refs, index entries and merge files."""
    states = {p: "gone" if is_git_state(p) else exact_state(root, p, algorithm) for p in paths}
    for path in repositories_in(states):
        if repository := LocalRepository.at(root / path):
            entries = index.entries(repository.git.names(*index.LIST_ENTRIES))
            found = merge_texts(repository, MERGE_FILES) | repository.refs()
            found |= {ENTRY + name: ",".join(each) for name, each in entries.items()}
            states |= {path + GIT + name: found.get(name) for name in names_in(path, states)}
    return states


def entries_in(names: Versions) -> index.Index:
    """The index entries among the states of one repository."""
    states = {n.removeprefix(ENTRY): each for n, each in names.items() if n.startswith(ENTRY)}
    return {path: state.split(",") if state else [] for path, state in states.items()}


def merge_texts(repository: LocalRepository, names: Iterable[str]) -> Versions:
    files = {name: repository.own / name for name in names}
    return {
        n: f"text {os.fsdecode(f.read_bytes())}" if f.exists() else None for n, f in files.items()
    }


def _set_entries(repository: LocalRepository, names: Versions, sparse: Versions) -> bool:
    git = repository.git
    if entries := entries_in(names):
        git.run(*index.SET_ENTRIES, stdin=index.as_input(entries, repository.config.algorithm))
    if skipped := [path for path in entries_in(sparse) if entries.get(path)]:
        git.run("update-index", "-z", "--skip-worktree", "--stdin", stdin=joined(skipped))
    return bool(entries)


def _set_refs(repository: LocalRepository, names: Versions) -> None:
    for arguments, stdin in commands_to_move({n: each for n, each in names.items() if is_ref(n)}):
        repository.git.run(*arguments, stdin=stdin)
    for name in names.keys() & MERGE_FILES:
        if text := names[name]:
            (draft := repository.own / _DRAFT).write_bytes(os.fsencode(text.removeprefix("text ")))
            draft.replace(repository.own / name)
        else:
            (repository.own / name).unlink()


def _restore_index(repository: LocalRepository, saved: Path) -> bool:
    """Bring back its very bytes, flags and all, if it has the entries of the present one."""
    git, own = repository.git, repository.own
    entries = git.using(GIT_INDEX_FILE=str(saved)).run(*index.LIST_ENTRIES, check=False)
    if entries != git.run(*index.LIST_ENTRIES):
        return False
    try:
        if saved.exists():
            os.link(shutil.copy2(saved, own / _DRAFT), own / "index.lock")
            (own / "index.lock").replace(own / "index")
        else:
            (own / "index").unlink()
    except OSError:
        return False
    finally:
        _remove_draft(repository)
    return True


def _remove_draft(repository: LocalRepository) -> None:
    """A lock that is a link to the draft is ours, and not that of a git at work."""
    draft, lock = repository.own / _DRAFT, repository.own / "index.lock"
    with suppress(OSError):
        if lock.samefile(draft):
            lock.unlink()
    draft.unlink(missing_ok=True)


def _saved_index(folder: Path, repository: str) -> Path:
    return folder / f"index-{name_for(Path(repository))}"


def _copy_files(paths: list[str], source: Path, target: Path, copy: Callable[..., object]) -> None:
    for path in paths:
        (target / path).parent.mkdir(parents=True, exist_ok=True)
        copy(source / path, target / path, follow_symlinks=False)


def _link_or_copy(source: Path, target: Path, *, follow_symlinks: bool) -> None:
    """A link takes no time and no space, however large the file is."""
    try:
        os.link(source, target, follow_symlinks=follow_symlinks)
    except OSError:
        shutil.copy2(source, target, follow_symlinks=follow_symlinks)


def _reason(error: OSError | FlueError) -> str:
    if isinstance(error, OSError):
        path = error.filename2 or error.filename  # Of a rename, the user's file is the second.
        return ": ".join(str(part) for part in (path, error.strerror) if part)
    return str(error).removesuffix(".")


def _load(file: Path) -> Application:
    try:
        return Application(**json.loads(file.read_text()))
    except (ValueError, TypeError):
        raise ConfigError(f"{file} is damaged; move its folder away.") from None
