"""The bytes behind a version: in the workspace, the user's checkout, the record or git."""

import hashlib
import io
import itertools
import os
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from flue_client.core.errors import ConfigError
from flue_client.core.secrets import Secrets
from flue_client.core.trees import Entry, copy_entry, entry_at, parents, remove
from flue_client.git import index
from flue_client.git.host import HostGit, joined
from flue_client.store.journal import Journal
from flue_client.workspace.versions import (
    LINK,
    PROGRAM,
    Version,
    blob_name,
    has_content,
    version_of,
)

MOST_BLOB_BYTES = 1024 * 1024 * 1024
_PART_BYTES = 8 * 1024 * 1024
_LONGEST_SECRET = 16 * 1024


@dataclass
class Contents:
    """Finds the bytes of a file's version. It checks them, so no source has to be trusted."""

    journal: Journal
    secrets: Secrets
    algorithm: str
    git: HostGit
    """A scratch repository that can read the user's objects."""
    commit: str | None
    places: list[Callable[[str], tuple[Path, str] | None]] = field(default_factory=list)
    """Each gives the top and the path at which the file of a workspace's path may be."""

    def export(self, versions: Mapping[str, Version], folder: Path) -> set[str]:
        """Write these versions below `folder`. Returns the paths whose content is nowhere."""
        wanted = {path: str(version) for path, version in versions.items() if has_content(version)}
        folder.mkdir(parents=True, exist_ok=True)
        sound = {path for path in wanted if _is_sound(path, wanted)}
        for path in sound:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
        missing = {path for path in sound if not self._find(path, wanted[path], folder)}
        for from_commit in (False, True) if self.commit else (False,):
            if missing:
                missing -= self._from_git({p: wanted[p] for p in missing}, folder, from_commit)
        return missing | (wanted.keys() - sound)

    def keep_file(self, version: Version, top: Path, path: str) -> None:
        """Add a file that `export` wrote to the record, unless it is huge or holds a secret."""
        with entry_at(top, path) as entry:
            if entry and entry.status.st_size <= MOST_BLOB_BYTES:
                with _opened(entry) as file:
                    if not self._holds_a_secret(file):
                        self.keep(blob_name(version), file)

    def keep_bytes(self, data: bytes) -> str:
        """Returns the blob's name."""
        self.keep(name := hashlib.sha256(data).hexdigest(), io.BytesIO(data))
        return name

    def keep(self, name: str, file: IO[bytes]) -> None:
        """A large blob is one compressed stream in several parts. The first is stored last."""
        file.seek(0)
        compressor, first = zlib.compressobj(1), b""
        for number in itertools.count():
            chunk = file.read(_PART_BYTES)
            is_last = len(chunk) < _PART_BYTES
            part = compressor.compress(chunk) + (compressor.flush() if is_last else b"")
            if number:
                self.journal.put_blob(f"{name}-{number}", part)
            else:
                first = part
            if is_last:
                break
        self.journal.put_blob(name, first)

    def read(self, name: str) -> bytes | None:
        return b"".join(chunks) if (chunks := self.chunks(name)) else None

    def chunks(self, name: str) -> Iterator[bytes] | None:
        """A blob of the record, if it is there."""
        first = self.journal.blob(name)
        return None if first is None else self._decompressed(name, first)

    def _decompressed(self, name: str, part: bytes | None) -> Iterator[bytes]:
        reader, numbers = zlib.decompressobj(), itertools.count(1)
        with suppress(zlib.error):
            while part is not None:
                yield reader.decompress(part, _PART_BYTES)
                if reader.eof:
                    return
                part = reader.unconsumed_tail or self.journal.blob(f"{name}-{next(numbers)}")
        raise ConfigError(f"The record's blob {name} is damaged; start a new run.")

    def _find(self, path: str, version: str, folder: Path) -> bool:
        for place in filter(None, (locate(path) for locate in self.places)):
            with entry_at(*place) as entry:
                if entry and not entry.is_folder:
                    copy_entry(entry, folder / path)
            if self._is_written(path, version, folder):
                return True
        if chunks := self.chunks(blob_name(version)):
            _write(folder / path, version, chunks)
        return self._is_written(path, version, folder)

    def _from_git(self, wanted: dict[str, str], folder: Path, from_commit: bool) -> set[str]:
        """By object id; or else from the commit, with the line ends that a checkout gives."""
        with self.git.scratch_index() as git:
            if from_commit:
                git.run("read-tree", str(self.commit), check=False)
            else:
                entries = {path: [f"{version} 0"] for path, version in wanted.items()}
                git = git.using(
                    GIT_CONFIG_PARAMETERS="'core.autocrlf=false'", GIT_NO_LAZY_FETCH="1"
                )
                present = git.existing(map(blob_name, wanted.values()))
                entries = {
                    p: entry for p, entry in entries.items() if blob_name(wanted[p]) in present
                }
                git.run(*index.SET_ENTRIES, stdin=index.as_input(entries, self.algorithm))
            command = ("checkout-index", "-qz", "--stdin", f"--prefix={folder}/")
            git.run(*command, stdin=joined(wanted), check=False)
        return {path for path in wanted if self._is_written(path, wanted[path], folder)}

    def _is_written(self, path: str, version: str, folder: Path) -> bool:
        with entry_at(folder, path) as entry, suppress(OSError):
            if entry and version_of(entry, self.algorithm) == version:
                return True
        remove(folder / path)
        return False

    def _holds_a_secret(self, file: IO[bytes]) -> bool:
        tail = b""
        while chunk := file.read(_PART_BYTES):
            if self.secrets.occur_in(tail + chunk):
                return True
            tail = chunk[-_LONGEST_SECRET:]
        return False


def append_chunks(path: Path, chunks: Iterator[bytes]) -> Path:
    with path.open("ab") as file:
        file.writelines(chunks)
    return path


def _is_sound(path: str, others: Mapping[str, str]) -> bool:
    """Whether it stays below the folder, even beside a symlink among the others."""
    is_plain = {"", ".", ".."}.isdisjoint(path.split("/"))
    return is_plain and not any(parent in others for parent in parents(path))


def _opened(entry: Entry) -> IO[bytes]:
    return io.BytesIO(os.fsencode(entry.target())) if entry.is_link else entry.open()


def _write(path: Path, version: str, chunks: Iterator[bytes]) -> None:
    if version.startswith(LINK):
        os.symlink(b"".join(chunks), path)
        return
    path.touch(0o777 if version.startswith(PROGRAM) else 0o666, exist_ok=False)
    append_chunks(path, chunks)
