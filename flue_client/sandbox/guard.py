"""The checkout as a sandbox sees it: writable, but for what the host will read or run."""

import os
import re
import shutil
import sys
from pathlib import Path

import flue_client
from flue_client.core.errors import ConfigError
from flue_client.git.host import git_directories
from flue_client.project.imports import unsealed_path
from flue_client.project.settings import home
from flue_client.sandbox.git_config import GitConfig
from flue_client.sandbox.ledger import KEEPER, Ledger, fingerprint, is_content
from flue_client.sandbox.mounts import Mount
from flue_client.sandbox.repository import Repository, committed_versions
from flue_client.sandbox.survey import Survey
from flue_client.sandbox.trees import FileId, copy_tree, file_id, is_within, outermost, walk
from flue_client.workspace.protected import ACTIONS_FOLDER, CODE_FOLDERS

INSIDE = Path("/run/flue")
_MAX_LINKS = 40


class Guard:
    """Plans the mounts inside the checkout. It changes nothing there itself."""

    def __init__(self, root: Path, ledger: Ledger) -> None:
        self.root = root
        self.ledger = ledger
        self.mounts = [Mount(ledger.files, root, writable=True)]
        self.secret: set[Path] = set()
        """Files that hold credentials, wherever they are."""
        self.warnings: list[str] = []
        self.identity = ""
        self._files = ledger.files
        self._copied: dict[str, bool] = {}
        self._read_only: set[str] = set()
        self._hidden: set[str] = set()
        self._pinned: set[str] = set()
        self._ignored: list[str] = []
        self._git_dirs: dict[Path, Path] = {}

    async def plan(self, survey: Survey) -> None:
        for folder in CODE_FOLDERS:
            self._protect(self.root / folder)
        self._protect(self.root / ".env", is_folder=False)
        for entry in survey.git_entries:
            self._cover_repository(entry)
        if self._files == self.root:
            self._protect_enclosing_repository()
        self.ledger.protected = outermost({*self._copied, *self.ledger.links, ACTIONS_FOLDER})
        self._protect_programs()
        if records := self._inside(home()):
            self._hidden.add(records)
        secrets = self._find_secrets(survey.env_files)
        self._mount_protected()
        await self._cover_secrets(secrets)
        self._ignore_in_git()

    def writable(self, paths: list[str]) -> list[str]:
        """Those at which what commands write reaches the host's own file."""
        covered = (*self._copied, *self._read_only, *self._hidden, *self.ledger.secrets)
        prefixes = tuple(f"{path}/" for path in covered)
        return [path for path in paths if not f"{path}/".startswith(prefixes)]

    def unseen(self) -> set[FileId]:
        """Call it once the placeholders are made."""
        stand_in_files = [path for path in self.ledger.placeholders if not path.endswith("/")]
        paths = [self._files / p for p in (*self.ledger.secrets, *self._hidden, *stand_in_files)]
        return {file_id(path.lstat()) for path in paths if path.exists()}

    def _inside(self, path: Path) -> str | None:
        """Where in the checkout a path leads, if there. Notes the symlinks on the way."""
        current, pending, links = Path("/"), list(reversed(path.parts[1:])), 0
        while pending and links < _MAX_LINKS:
            name = pending.pop()
            step = current.parent if name == ".." else current / name
            inside = step.is_relative_to(self.root)
            on_host = self._files / step.relative_to(self.root) if inside else step
            if not os.path.islink(on_host):
                current = step
                continue
            links += 1
            target = os.readlink(on_host)
            if inside and ".git" not in step.relative_to(self.root).parent.parts:
                self.ledger.links[str(step.relative_to(self.root))] = target
            pending += reversed(Path(target).parts)
        if links == _MAX_LINKS or self.root not in current.parents:
            return None
        return str(current.relative_to(self.root))

    def _protect(self, path: Path, *, is_folder: bool = True) -> None:
        """Show a copy instead, of this and of all that its symlinks lead to."""
        found = self._inside(path)
        if found in self._copied:
            return
        if found and ".git" not in found.split("/"):
            self._copied[found] = is_folder
        if found or path.name == "hooks":
            folder = self._files / found if found else path.resolve()
            for entry in walk(folder, is_content):
                if os.path.islink(folder / entry.path):
                    self._protect((self.root / found if found else folder) / entry.path)

    def _cover_repository(self, entry: str) -> None:
        path, name = os.path.split(entry)
        self.ledger.git_entries[entry] = (self._files / entry).lstat().st_ino
        repository = Repository.at(self._files, path or ".") if name == ".git" else None
        if not repository:
            if found := self._inside(self.root / (path if name.lower() == "head" else entry)):
                self._read_only.add(found)
            return
        config = GitConfig(self.root / path, repository.own)
        self._protect_git_settings(config, repository.common)
        self.identity = self.identity or config.identity()
        number = len(self.ledger.repositories)
        objects = repository.object_folders()
        borrowed = [INSIDE / f"objects/{number}-{index}" for index in range(len(objects))]
        for source, target in zip(objects, borrowed, strict=True):
            self.mounts.append(Mount(source, target))
            if (source / "info/alternates").exists():  # It names paths of the host.
                self.mounts.append(Mount(None, target / "info"))
        private = repository.stand_in(self.ledger.folder / f"git-{number}", config, borrowed)
        if (private.used / "index").exists():
            shutil.copy2(private.used / "index", private.used.with_suffix(".index"))
        self.ledger.repositories.append(private)
        self._mount_git_directory(entry, private, INSIDE / f"git/{number}")

    def _mount_git_directory(self, entry: str, repository: Repository, spare: Path) -> None:
        target = self.root / entry
        if (self._files / entry).is_symlink():
            self._inside(target)
            target = repository.own
        elif (self._files / entry).is_file():
            target = spare
            for outer in self.ledger.repositories[:-1]:
                if repository.own.is_relative_to(outer.own / "modules"):
                    name = repository.own.relative_to(outer.own)
                    (outer.used / name).mkdir(parents=True, exist_ok=True)
                    target = self._git_dirs[outer.own] / name
            pointer = repository.used.with_suffix(".pointer")
            pointer.write_text(f"gitdir: {target}\n")
            self.mounts.append(Mount(pointer, self.root / entry, writable=True))
        self._git_dirs[repository.own] = target
        self.mounts.append(Mount(repository.used, target, writable=True))
        for folder in (repository.own, repository.common):
            if (found := self._inside(folder)) and ".git" not in found.split("/"):
                self._hidden.add(found)

    def _protect_git_settings(self, config: GitConfig, common: Path) -> None:
        for path in (*config.programs(), common / "hooks"):
            self._protect(path)
        for path in config.files():
            self._protect(path, is_folder=False)
        self.secret |= config.files()

    def _protect_enclosing_repository(self) -> None:
        if not self.ledger.repositories or self.ledger.repositories[0].path != ".":
            for parent in self.root.parents:
                if found := git_directories(parent):
                    return self._protect_git_settings(GitConfig(parent, found[0]), found[1])
        return None

    def _protect_programs(self) -> None:
        """The runner's Python, and folders on PATH, where a planted `git` would be found."""
        for folder in (sys.prefix, sys.base_prefix, *flue_client.__path__):
            if Path(folder).resolve() == self.root:
                raise ConfigError(f"flue is installed in {folder} itself; install it elsewhere.")
            if found := self._inside(Path(folder)):
                self._read_only.add(found)
        for folder in filter(os.path.isabs, os.get_exec_path()):
            if found := self._inside(Path(folder)):
                prefix = os.path.dirname(found)
                if prefix and (self._files / prefix / "pyvenv.cfg").exists():
                    self._read_only.add(prefix)
                else:
                    self._copied.setdefault(found, True)
        for imported in map(Path, filter(None, unsealed_path())):
            found = "." if imported == self.root else self._inside(imported.absolute())
            if found and not any(is_within(found, p) for p in (*self._read_only, *self._copied)):
                self._forbid_startup_modules(found)

    def _forbid_startup_modules(self, folder: str) -> None:
        for module in ("sitecustomize", "usercustomize"):
            for ending in ("", ".py", ".pyc"):
                path = os.path.normpath(f"{folder}/{module}{ending}")
                if os.path.lexists(self._files / path):
                    self._protect(self.root / path)
                else:
                    self.ledger.absent.append(path)
        self.warnings.append(
            f"flue's own Python imports from {self.root / folder}, which commands can change; "
            "install flue as an isolated tool."
        )

    def _mount_protected(self) -> None:
        existing = {p for p in self._read_only | self._hidden if (self._files / p).exists()}
        covered = outermost({*self._copied, *existing})
        for path in covered:
            if path in self._hidden:
                self.mounts.append(Mount(None, self.root / path))
            elif path in existing:
                self.mounts.append(Mount(self._files / path, self.root / path))
            else:
                self._mount_throwaway(path, self._copied[path])
        # A mount point cannot be renamed, but its parents could, unless they are mount points too.
        held_in_place = (*covered, *self.ledger.links, *self._pinned)
        parents = {parent for path in held_in_place for parent in Path(path).parents[:-1]}
        self.mounts += [
            Mount(self._files / parent, self.root / parent, writable=True)
            for parent in parents
            if not any(is_within(str(parent), path) for path in covered)
        ]

    def _mount_throwaway(self, path: str, is_folder: bool) -> None:
        original, copy = self._files / path, self.ledger.throwaway(path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if not original.exists():
            parents = [f"{parent}/" for parent in reversed(Path(path).parents[:-1])]
            missing = [parent for parent in parents if not (self._files / parent).exists()]
            self.ledger.placeholders += [*missing, path + "/" * is_folder]
        if original.is_dir() or (is_folder and not original.exists()):
            copy_tree(original, copy, is_content)
            (copy / KEEPER).touch()
            if not self.ledger.allow_protected_changes:
                # Or `git add -A` would take the user's new files in, and the commit be held back.
                self._ignored += [f"{path}/{entry.path}" for entry in walk(copy) if entry.is_file]
        elif original.is_file():
            shutil.copy2(original, copy)
        else:
            copy.touch()
            self._ignored.append(path)
        self.ledger.throwaways[path] = fingerprint(copy)
        self.mounts.append(Mount(copy, self.root / path, writable=True))

    def _find_secrets(self, env_files: list[str]) -> list[str]:
        self.secret |= {self.root / path for path in env_files if (self._files / path).is_symlink()}
        # No name gives these away, so a later run must find them where they are now.
        self._pinned = {
            found
            for found in filter(None, map(self._inside, self.secret))
            if (self._files / found).is_file() and ".git" not in found.split("/")
        }
        named = [path for path in env_files if self.root / path not in self.secret]
        return [
            path
            for path in sorted({*named, *self._pinned})
            if (self._files / path).is_file()
            if not any(is_within(path, folder) for folder in self._hidden)
        ]

    async def _cover_secrets(self, files: list[str]) -> None:
        """Commands see what is committed, which git would show them anyway, or an empty file."""
        committed = await committed_versions(self.ledger.repositories, files)
        for number, path in enumerate(files):
            if path in committed and committed[path] == (self._files / path).read_bytes():
                continue
            self._ignored.append(path)
            self.ledger.secrets.append(path)
            holder = next((p for p in self.ledger.throwaways if is_within(path, p)), None)
            cover = self.ledger.throwaway(path) if holder else self.ledger.folder / f"env-{number}"
            cover.unlink(missing_ok=True)
            cover.write_bytes(committed.get(path, b""))
            if holder:
                self.ledger.throwaways[holder] = fingerprint(self.ledger.throwaway(holder))
            else:
                self.mounts.append(Mount(cover, self.root / path, writable=True))

    def _ignore_in_git(self) -> None:
        for repository in self.ledger.repositories:
            names = [name for path in self._ignored if (name := repository.name_of(path))]
            patterns = [KEEPER, *("/" + re.sub(r"([\\*?\[ ])", r"\\\1", name) for name in names)]
            with open(repository.used / "info/exclude", "ab") as file:
                file.write(os.fsencode("".join(f"{pattern}\n" for pattern in patterns)))
