"""The note that a sandbox leaves of what it set up in a checkout."""

import hashlib
import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from flue_client.sandbox.repository import Repository
from flue_client.sandbox.trees import stamp, walk

# An ignored file, so that `git clean` and `git stash -u` do not try to remove a mount point.
KEEPER = ".flue-keep"


@dataclass
class Ledger:
    """What it takes to put a checkout right afterwards, even in another process."""

    files: Path
    folder: Path
    """Holds the stand-ins for the length of the run."""
    shared: Path
    allow_protected_changes: bool
    container: str | None = None
    repositories: list[Repository] = field(default_factory=list)
    git_entries: dict[str, int] = field(default_factory=dict)
    """Those that were there before, with their inodes."""
    protected: list[str] = field(default_factory=list)
    """Paths that commits may not change."""
    throwaways: dict[str, str] = field(default_factory=dict)
    """Paths that commands see a copy of, with a fingerprint of that copy."""
    secrets: list[str] = field(default_factory=list)
    """Files whose content commands do not see."""
    links: dict[str, str] = field(default_factory=dict)
    """Symlinks that lead to something protected. No mount can hold one in place."""
    absent: list[str] = field(default_factory=list)
    """Paths that must not come into being."""
    placeholders: list[str] = field(default_factory=list)
    """Mount points of our own making. Those of folders end with a slash."""
    fetched: str | None = None
    """The commit from GitHub that a private copy was moved to."""

    def throwaway(self, path: str) -> Path:
        return self.folder / "throwaway" / path

    @contextmanager
    def checking_out(self, commit: str) -> Iterator[None]:
        """What the commit brings to a private copy is on GitHub already, and needs no keeping."""
        untouched = [path for path in self.throwaways if not self.is_touched(path)]
        yield
        self.throwaways |= {path: fingerprint(self.throwaway(path)) for path in untouched}
        self.fetched = commit

    def is_touched(self, path: str) -> bool:
        return fingerprint(self.throwaway(path)) != self.throwaways[path]

    def save(self) -> None:
        fields = vars(self) | {"repositories": [vars(each) for each in self.repositories]}
        draft = self.folder / "ledger.draft"
        draft.write_text(json.dumps(fields, default=str))
        draft.rename(self.folder / "ledger.json")

    @classmethod
    def load(cls, folder: Path) -> "Ledger | None":
        path = folder / "ledger.json"
        return (
            TypeAdapter(cls).validate_python(json.loads(path.read_text()))
            if path.exists()
            else None
        )


def is_content(path: str) -> bool:
    return os.path.basename(path) not in (KEEPER, "__pycache__", ".git")


def fingerprint(path: Path) -> str:
    """A text that differs once the file, or any file in the folder, has been touched."""
    found = [(entry.path, entry.status) for entry in walk(path, is_content)] + [("", path.lstat())]
    stamps = [(name, stamp(status)) for name, status in found if not stat.S_ISDIR(status.st_mode)]
    return hashlib.sha256(ascii(sorted(stamps)).encode()).hexdigest()
