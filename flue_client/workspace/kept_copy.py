"""A copy of a folder that is kept between runs, and brought up to date by its differences."""

import os
import stat
from collections.abc import Callable
from pathlib import Path

from flue_client.core.trees import Entry, copy_entry, entry_in, remove, stamp
from flue_client.workspace.listing import STAMP, Listing, list_again, load_listing, save_listing
from flue_client.workspace.versions import BULK, version_of

_USUAL_MODE = 0o755


class KeptCopy:
    """A copy of a folder that lasts between runs. Use it only while no command is running."""

    def __init__(self, top: Path, manifest: Path, purpose: str) -> None:
        """Opening it removes whatever is not as it was saved, or was saved for another purpose."""
        self.top = top
        self._manifest = manifest
        self._purpose = purpose
        self._saved, self.label = load_listing(manifest, purpose)
        self.listing: Listing = {}
        self.is_intact = True
        """Whether all that was saved is still there."""
        top.mkdir(parents=True, exist_ok=True)
        self._remove_changes()

    def mirror(
        self,
        source: Path,
        keep: Callable[[Entry], object] = bool,
        admit: Callable[[Entry], object] = bool,
        algorithm: str | None = None,
    ) -> None:
        """Make it equal to what `keep` accepts of `source`.

        `admit` is a slower test, for the files that have to be copied. With an `algorithm`, the
        listing has their versions.
        """
        top = os.open(self.top, os.O_RDONLY)

        def take(entry: Entry) -> tuple[int, str] | None:
            target = f"{self.top}/{entry.path}"
            if entry.is_folder and f"{entry.path}/" in self.listing:
                _set_mode(target, _USUAL_MODE, entry.status.st_mode & 0o777 | 0o700)
                return None
            if not (entry.is_folder or admit(entry)):
                return None
            remove(target)
            copy_entry(entry, target)
            if entry.is_folder or not (copy := entry_in(top, "", entry.path)):
                return None
            return stamp(copy.status), (algorithm and version_of(copy, algorithm)) or BULK

        try:
            earlier, self.listing = self.listing, list_again(self.listing, source, keep, take)
        finally:
            os.close(top)
        for prefix in earlier.keys() & self.listing.keys():
            for name in earlier[prefix].keys() - self.listing[prefix].keys():
                remove(self.top / prefix / name)

    def save(self, label: str = "") -> None:
        if (label, self.listing) != (self.label, self._saved):
            save_listing(self._manifest, self._purpose, self.listing, label)

    def forget_saved(self) -> None:
        """For a change by other means, which may be cut short."""
        self._manifest.unlink(missing_ok=True)
        self._saved = {}

    def _remove_changes(self) -> None:
        self.top.chmod(_USUAL_MODE)
        pending = [""]
        for prefix in pending:
            folder, saved = f"{self.top}/{prefix}", self._saved.get(prefix, {})
            kept = self.listing[prefix] = {}
            for name in os.listdir(folder):
                status, state = os.lstat(folder + name), saved.get(name)
                if state and state[STAMP] == stamp(status):
                    kept[name] = state
                elif name in saved and not state and stat.S_ISDIR(status.st_mode):
                    _set_mode(folder + name, stat.S_IMODE(status.st_mode), _USUAL_MODE)
                    kept[name] = None
                    pending.append(f"{prefix}{name}/")
                else:
                    remove(folder + name)
            self.is_intact &= len(kept) == len(saved)


def _set_mode(folder: str, present: int, wanted: int) -> None:
    if present != wanted:
        os.chmod(folder, wanted)
