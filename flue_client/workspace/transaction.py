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
from flue_client.core.trees import entry_at, open_folder, remove, split_path
from flue_client.git import index
from flue_client.git.host import joined
from flue_client.git.refs import commands_to_move
from flue_client.git.repository import LocalRepository
from flue_client.workspace.versions import Changes, Version, Versions, blob_name, version_of

STAGING_FOLDER = ".flue-applying"
KEPT_DAYS = 30
UNDO = ".undo"
"""Ends the name of an application that takes back the one without it."""


@dataclass
class GitChanges:
    """What changes in one repository, each with its value before and after."""

    refs: Changes = field(default_factory=dict)
    entries: dict[str, tuple[list[str], list[str]]] = field(default_factory=dict)
    """Of the index."""
    sparse: list[str] = field(default_factory=list)
    """Those of the entries that a sparse checkout has no file for."""
    merge_files: Changes = field(default_factory=dict)


@dataclass
class Application:
    """One change to the user's checkout."""

    algorithm: str
    files: Changes = field(default_factory=dict)
    """As `exact_state` gives them. A folder's path ends in a slash."""
    repositories: dict[str, GitChanges] = field(default_factory=dict)
    builds_on: Versions = field(default_factory=dict)
    """The run's versions that the checkout has taken in, from which its later ones are counted."""

    def __bool__(self) -> bool:
        return bool(self.files or self.repositories)

    def reversed(self) -> "Application":
        repositories = {
            path: GitChanges(
                {name: pair[::-1] for name, pair in git.refs.items()},
                {name: pair[::-1] for name, pair in git.entries.items()},
                git.sparse,
                {name: pair[::-1] for name, pair in git.merge_files.items()},
            )
            for path, git in self.repositories.items()
        }
        files = {path: (new, old) for path, (old, new) in self.files.items()}
        return Application(self.algorithm, files, repositories)

    def possible_in(self, root: Path) -> tuple["Application", list[str]]:
        """The part that starts from what the checkout has now, and the names of the rest."""
        part, others = Application(self.algorithm), []
        for path, pair in self.files.items():
            if (now := exact_state(root, path, self.algorithm)) == pair[0]:
                part.files[path] = pair
            elif now != pair[1] and not path.endswith("/"):
                others.append(path)
        for path, git in self.repositories.items():
            if not (repository := LocalRepository.at(root / path)):
                others.append(f"{path}.git")
                continue
            refs, texts = repository.refs(), merge_texts(repository, git.merge_files)
            entries = index.entries(
                repository.git.names(*index.LIST_ENTRIES) if git.entries else ()
            )
            kept = part.repositories[path] = replace(git, refs={}, entries={}, merge_files={})
            kept.refs = {n: pair for n, pair in git.refs.items() if refs.get(n) == pair[0]}
            kept.entries = {n: p for n, p in git.entries.items() if entries.get(n, []) == p[0]}
            kept.merge_files = {
                n: pair for n, pair in git.merge_files.items() if texts[n] == pair[0]
            }
            others += [path + n for n, pair in git.refs.items() if refs.get(n) not in pair]
            others += [
                path + n for n, pair in git.entries.items() if entries.get(n, []) not in pair
            ]
            others += [path + n for n, pair in git.merge_files.items() if texts[n] not in pair]
        return part, sorted(set(others))


class Applications:
    """The changes applied to one checkout, each kept with its plan and what it replaced."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.folder = home() / "applied" / name_for(root)
        self.staging = root / STAGING_FOLDER

    @contextmanager
    def exclusively(self) -> Iterator[list[str]]:
        """Surrounds every use. Gives the applications that were cut short, and now taken back."""
        try:
            with locked(self.folder):
                unfinished = [file.parent for file in self.folder.glob("*/pending.json")]
                for folder in unfinished:
                    self._take_back(folder)
                try:
                    yield [folder.name for folder in unfinished]
                finally:
                    remove(self.staging)
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise ApplyError(f"Nothing was applied ({where}{error.strerror}).") from None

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

    def carry_out(self, name: str, application: Application, indexes: Path | None = None) -> None:
        """The new files are in `staged_files`. `indexes` may have index files to end with."""
        self._prune()
        folder = self.folder / name
        remove(folder)
        folder.mkdir()
        try:
            self._keep_what_is_replaced(application, folder)
            with open(folder / "draft.json", "w") as file:
                json.dump(asdict(application), file)
                file.flush()
                os.fsync(file.fileno())
            (folder / "draft.json").rename(folder / "pending.json")
            self._change(application, indexes)
            (folder / "pending.json").rename(folder / "applied.json")
        except BaseException as error:
            self._take_back(folder)
            if isinstance(error, FlueError) and not isinstance(error, ApplyError):
                raise ApplyError(f"Nothing was applied, since {error}") from None
            raise

    def undo(self, name: str, application: Application) -> Application:
        """Returns what was done."""
        reverse, later = application.reversed().possible_in(self.root)
        if later:
            raise ApplyError(
                f"Nothing was undone, since {listed(later)} changed after the run; "
                f"what the run replaced is in {self.kept_files(name)}."
            )
        self._stage_kept(self.folder / name, reverse, shutil.copy)
        self.carry_out(f"{name}{UNDO}", reverse, self.folder / name)
        return reverse

    def _take_back(self, folder: Path) -> None:
        """As far as it was done, and the user has not worked on it since."""
        if (folder / "pending.json").exists():
            reverse, _ = _load(folder / "pending.json").reversed().possible_in(self.root)
            self._stage_kept(folder, reverse, _link_or_copy)
            self._change(reverse, folder)
            (folder / "pending.json").unlink()
        remove(folder)

    def _stage_kept(self, folder: Path, reverse: Application, copy: Callable[..., object]) -> None:
        remove(self.staging)
        staged = self.staged_files()
        for path, (_, new) in reverse.files.items():
            if new and not path.endswith("/"):
                (staged / path).parent.mkdir(parents=True, exist_ok=True)
                copy(folder / "files" / path, staged / path, follow_symlinks=False)

    def _keep_what_is_replaced(self, application: Application, folder: Path) -> None:
        for path, (old, _) in application.files.items():
            if old and not path.endswith("/"):
                (kept := folder / "files" / path).parent.mkdir(parents=True, exist_ok=True)
                _link_or_copy(self.root / path, kept, follow_symlinks=False)
        for path, git in application.repositories.items():
            if git.entries and (file := self._repository(path).own / "index").exists():
                shutil.copy2(file, folder / f"index-{name_for(Path(path))}")

    def _change(self, application: Application, indexes: Path | None) -> None:
        for path, git in application.repositories.items():
            saved = indexes / f"index-{name_for(Path(path))}" if indexes else None
            _change_git(self._repository(path), git, saved)
        files, algorithm = application.files, application.algorithm
        for path in sorted((path for path in files if not files[path][1]), reverse=True):
            if path.endswith("/"):
                with suppress(OSError):  # Something else is in it by now.
                    (self.root / path).rmdir()
            else:
                self._check_unchanged(path, files[path][0], algorithm)
                (self.root / path).unlink()
        for path in sorted(path for path in files if files[path][1]):
            if path.endswith("/"):
                self._check_unchanged(path, None, algorithm)
                (self.root / path).mkdir()
                (self.root / path).chmod(stat.S_IMODE(int(str(files[path][1]).split()[0], 8)))
            else:
                self._check_unchanged(path, files[path][0], algorithm)
                (self.staging / "files" / path).replace(self.root / path)

    def _check_unchanged(self, path: str, expected: Version, algorithm: str) -> None:
        with open_folder(self.root, split_path(path.removesuffix("/"))[0]) as folder:
            if folder is None or exact_state(self.root, path, algorithm) != expected:
                raise ApplyError(f"Nothing was applied, since {path} changed at that moment.")

    def _repository(self, path: str) -> LocalRepository:
        if not (repository := LocalRepository.at(self.root / path)):
            raise ApplyError(f"Nothing was applied, since {path}.git is gone.")
        return repository

    def _prune(self) -> None:
        for folder in self.folder.parent.glob("*/*"):
            with suppress(OSError):
                if time.time() - folder.stat().st_mtime > KEPT_DAYS * 86_400:
                    remove(folder)


def exact_state(top: Path, path: str, algorithm: str) -> Version:
    """As a version, but with all of the mode. A folder is there only for a path with a slash."""
    with entry_at(top, path.removesuffix("/")) as entry:
        if not entry or entry.is_folder != path.endswith("/"):
            return None
        return f"{entry.status.st_mode:o} {blob_name(version_of(entry, algorithm)) or '-'}"


def merge_texts(repository: LocalRepository, names: Iterable[str]) -> Versions:
    files = {name: repository.own / name for name in names}
    return {
        n: f"text {os.fsdecode(f.read_bytes())}" if f.exists() else None for n, f in files.items()
    }


def _change_git(repository: LocalRepository, changes: GitChanges, saved_index: Path | None) -> None:
    git = repository.git
    if entries := {path: new for path, (_, new) in changes.entries.items()}:
        git.run(*index.SET_ENTRIES, stdin=index.as_input(entries, repository.config.algorithm))
        if sparse := [path for path in changes.sparse if entries.get(path)]:
            git.run("update-index", "-z", "--skip-worktree", "--stdin", stdin=joined(sparse))
    if entries and saved_index and saved_index.exists():
        saved = git.using(GIT_INDEX_FILE=str(saved_index)).run(*index.LIST_ENTRIES, check=False)
        if saved == git.run(*index.LIST_ENTRIES):  # Then its very bytes come back, flags and all.
            (lock := repository.own / "index.lock").touch(exist_ok=False)
            try:
                shutil.copy2(saved_index, lock)
            except OSError:
                lock.unlink()
            else:
                lock.replace(repository.own / "index")
    for arguments, stdin in commands_to_move(
        {name: new for name, (_, new) in changes.refs.items()}
    ):
        git.run(*arguments, stdin=stdin)
    for name, (_, text) in changes.merge_files.items():
        (repository.own / name).unlink(missing_ok=True)
        if text:
            (repository.own / name).write_bytes(os.fsencode(text.removeprefix("text ")))


def _link_or_copy(source: Path, target: Path, *, follow_symlinks: bool) -> None:
    """A link takes no time and no space, however large the file is."""
    try:
        os.link(source, target, follow_symlinks=follow_symlinks)
    except OSError:
        shutil.copy2(source, target, follow_symlinks=follow_symlinks)


def _load(file: Path) -> Application:
    try:
        fields = json.loads(file.read_text())
        repositories = {path: GitChanges(**git) for path, git in fields.pop("repositories").items()}
        return Application(**fields, repositories=repositories)
    except (ValueError, TypeError, LookupError, AttributeError):
        raise ConfigError(f"{file} is damaged; move its folder away.") from None
