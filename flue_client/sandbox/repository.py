"""Git directories that stand in for the user's own, and borrow its objects.

Git on the host never runs in a directory that commands could write to. Refs, the index and
objects are copied out of it as plain files, into a fresh one with a configuration of ours.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from flue_client.git.host import git, git_directories
from flue_client.sandbox.git_config import GitConfig
from flue_client.sandbox.trees import copy_entry, walk

Refs = dict[str, str]
"""Names, HEAD among them, each with an object id or with `ref: ` and another name."""

MAX_REFS_BYTES = 256 * 1024 * 1024
OBJECT_ID = re.compile(r"[0-9a-f]{40}([0-9a-f]{24})?")
_REF_NAME = re.compile(r"(?!.*(\.\.|@\{|\.lock(/|$)|\.$))refs(/(?!\.)[^\0- ~^:?*\[\\\x7f/]+)+")
_OBJECT_FILE = re.compile(r"objects(/[0-9a-f]{2}(/[0-9a-f]+)?|/pack(/pack-\w+\.(pack|idx))?)?")
_INDEX_FILE = re.compile(r"index|sharedindex\.[0-9a-f]+")


@dataclass(frozen=True)
class Repository:
    """A repository in the checkout: the checkout's own, a submodule or a nested clone."""

    path: str
    """Its files, relative to the checkout."""
    own: Path
    common: Path
    used: Path
    """The git directory that commands use. Unless it is `own`, its content is not trusted."""
    start: Refs

    @classmethod
    def at(cls, checkout: Path, path: str = ".") -> Self | None:
        try:
            found = git_directories(checkout / path)
        except (OSError, ValueError):
            return None
        if not found:
            return None
        own, common = (folder.resolve() for folder in found)
        return cls(path, own, common, own, _trusted_refs(own, common))

    def name_of(self, path: str) -> str | None:
        """What this repository calls a path of the checkout, if the path lies in it."""
        prefix = "" if self.path == "." else f"{self.path}/"
        return path.removeprefix(prefix) if path.startswith(prefix) else None

    def refs(self) -> Refs:
        """The refs as commands see them now."""
        return self.users_refs() if self.used == self.own else _refs(self.used)

    def users_refs(self) -> Refs:
        return _trusted_refs(self.own, self.common)

    def uses_sha256(self) -> bool:
        settings = (self.common / "config").read_bytes()
        return bool(re.search(rb'(?im)^\s*objectformat\s*=\s*"?sha256', settings))

    def object_folders(self) -> list[Path]:
        """Its objects, and those that it borrows in turn."""
        folders = [(self.common / "objects").resolve()]
        for folder in folders:
            listed = folder / "info/alternates"
            for line in listed.read_text().splitlines() if listed.exists() else ():
                if (other := (folder / line).resolve()).is_dir() and other not in folders:
                    folders.append(other)
        return folders

    def stand_in(self, folder: Path, config: GitConfig, borrowed: Iterable[Path]) -> Self:
        """Make a git directory in the same state, with no hook, credential or stash."""
        refs = self._copy_state(folder, borrowed)
        (folder / "config").write_bytes(os.fsencode(config.harmless()))
        for source in (self.common / "info/attributes", self.own / "info/sparse-checkout"):
            if source.exists():
                shutil.copyfile(source, folder / "info" / source.name)
        exclude = self.common / "info/exclude"
        patterns = [config.ignored(), exclude.read_bytes() if exclude.exists() else b"", b""]
        (folder / "info/exclude").write_bytes(b"\n".join(patterns))
        return replace(self, used=folder, start=refs)

    @contextmanager
    def cleaned(self) -> Iterator[tuple[Path, Refs]]:
        """A git directory with what commands have made so far, in which git is safe to run."""
        with tempfile.TemporaryDirectory(prefix="flue-git-") as name:
            folder = Path(name)
            refs = self._copy_state(folder, self.object_folders())
            if self.uses_sha256():
                (folder / "config").write_text(
                    "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
                )
            yield folder, refs

    def _copy_state(self, folder: Path, borrowed: Iterable[Path]) -> Refs:
        refs = self.refs()  # Before the objects, so that none that they need is missing.
        folder.mkdir(parents=True, exist_ok=True)
        private = self.used != self.own

        def wanted(path: str) -> bool:
            return bool(_INDEX_FILE.fullmatch(path) or (private and _OBJECT_FILE.fullmatch(path)))

        for entry in walk(self.used, wanted):
            if entry.is_file:
                (folder / entry.path).parent.mkdir(parents=True, exist_ok=True)
                copy_entry(entry, folder / entry.path)
        for name in ("objects/info", "refs/heads", "info", "hooks"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / "objects/info/alternates").write_text("".join(f"{path}\n" for path in borrowed))
        if (self.common / "shallow").exists():
            shutil.copyfile(self.common / "shallow", folder / "shallow")
        _write_refs(folder, refs)
        return refs


async def git_in(git_dir: Path, *arguments: str, stdin: str | bytes = b"") -> bytes:
    """Run git on a trusted git directory, for commands that look at no working file."""
    env = {"GIT_DIR": str(git_dir), "GIT_NO_LAZY_FETCH": "1"}
    return await git(*arguments, cwd=git_dir, env=env, stdin=os.fsencode(stdin))


async def committed_versions(repositories: list[Repository], paths: list[str]) -> dict[str, bytes]:
    """What git has staged for those of the checkout's paths that are tracked."""
    found: dict[str, bytes] = {}
    for repository in repositories:
        names = {name: path for path in paths if (name := repository.name_of(path))}
        staged = await _staged(repository.own, list(names))
        found |= {names[name]: content for name, content in staged.items()}
    return found


async def _staged(git_dir: Path, paths: Sequence[str]) -> dict[str, bytes]:
    paths = [path for path in paths if "\n" not in path]
    if not paths:
        return {}
    asked = "".join(f":0:{path}\n" for path in paths)
    rest = await git_in(git_dir, "cat-file", "--batch=%(objectsize)", stdin=asked)
    found = {}
    for path in paths:
        size, _, rest = rest.partition(b"\n")
        if size.isdigit():
            found[path], rest = rest[: int(size)], rest[int(size) + 1 :]
    return found


def resolve(refs: Refs, name: str) -> str | None:
    """The object that a name stands for; None on a branch with no commit yet."""
    value = refs.get(name, "")
    value = refs.get(value.removeprefix("ref: "), value)
    return value if OBJECT_ID.fullmatch(value) else None


def tips(refs: Refs) -> set[str]:
    return set(filter(OBJECT_ID.fullmatch, refs.values()))


def _trusted_refs(own: Path, common: Path) -> Refs:
    if not (common / "reftable").is_dir():
        return _refs(common) | _valid([("HEAD", os.fsdecode((own / "HEAD").read_bytes()))])

    def ask(*arguments: str) -> str:
        command = ["git", f"--git-dir={own}", *arguments]
        return os.fsdecode(subprocess.run(command, cwd="/", capture_output=True).stdout)

    pairs = _listed(ask("show-ref", "--head"))
    return _valid([*pairs, ("HEAD", "ref: " + ask("symbolic-ref", "--quiet", "HEAD"))])


def _refs(git_dir: Path) -> Refs:
    def wanted(path: str) -> bool:
        return path in ("HEAD", "packed-refs", "refs") or path.startswith("refs/")

    files = {
        entry.path: os.fsdecode(entry.read(MAX_REFS_BYTES))
        for entry in walk(git_dir, wanted)
        if entry.is_file
    }
    return _valid([*_listed(files.pop("packed-refs", "")), *files.items()])


def _listed(text: str) -> list[tuple[str, str]]:
    return [(name, value) for value, _, name in (line.partition(" ") for line in text.split("\n"))]


def _valid(pairs: Iterable[tuple[str, str]]) -> Refs:
    refs = {}
    for name, text in pairs:
        value = text.strip()
        symbolic = value.startswith("ref: ") and _REF_NAME.fullmatch(value[5:])
        named = name == "HEAD" or (_REF_NAME.fullmatch(name) and name != "refs/stash")
        if named and (symbolic or OBJECT_ID.fullmatch(value)):
            refs[name] = value
    return refs


def _write_refs(git_dir: Path, refs: Refs) -> None:
    packed = []
    for name, value in ({"HEAD": "ref: refs/heads/main"} | refs).items():
        if name == "HEAD" or value.startswith("ref: "):
            (git_dir / name).parent.mkdir(parents=True, exist_ok=True)
            (git_dir / name).write_bytes(os.fsencode(value + "\n"))
        else:
            packed.append(f"{value} {name}\n")
    (git_dir / "packed-refs").write_bytes(os.fsencode("".join(packed)))
