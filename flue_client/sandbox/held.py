"""What may not stay in the checkout is put aside and reported, never thrown away."""

import contextlib
import os
import time
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from flue_client.core.errors import ShellError
from flue_client.events import Note, Refused
from flue_client.project.settings import home
from flue_client.sandbox.trees import copy_entry, is_within, open_up, remove, walk


@dataclass
class Held:
    reports: list[Note | Refused] = field(default_factory=list)

    @cached_property
    def folder(self) -> Path:
        folder = home() / "held" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
        folder.mkdir(parents=True, mode=0o700)
        return folder

    def patch(self, content: bytes) -> Path:
        path = self.folder / f"{len(self.reports) + 1}.patch"
        path.write_bytes(content)
        return path

    def take(self, path: Path) -> Path:
        """Move a file or folder here, under a name that means nothing to git."""
        destination = self.folder / f"{len(self.reports) + 1}-{path.name.lstrip('.')}"
        open_up(path.parent)
        open_up(path)
        try:
            path.rename(destination)
        except OSError:  # Another file system.
            with contextlib.suppress(ShellError):  # Too deep to copy, but it may not stay.
                for entry in walk(path.parent, lambda found: is_within(found, path.name)):
                    copy_entry(entry, str(destination) + entry.path.removeprefix(path.name))
            remove(path)
        return destination

    def refuse(self, request: str, remedy: str) -> None:
        self.reports.append(Refused(request, remedy))

    def note(self, text: str) -> None:
        self.reports.append(Note(text, warning=True))
