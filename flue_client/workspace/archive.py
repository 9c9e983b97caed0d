"""The content behind a record's versions: files, staged changes and commits, kept as blobs."""

import hashlib
import tempfile
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from flue_client.core.errors import ShellError
from flue_client.core.secrets import Secrets
from flue_client.git.host import GitError
from flue_client.sandbox import Sandbox
from flue_client.store.journal import Journal
from flue_client.workspace.git_state import GitState
from flue_client.workspace.versions import (
    BULK,
    GIT,
    STAGED,
    Version,
    blob_name,
    has_content,
    is_file,
)
from flue_client.workspace.worktree import WorkingFiles

MOST_BLOB_BYTES = 64 * 1024 * 1024


@dataclass
class Archive:
    journal: Journal
    secrets: Secrets
    sandbox: Sandbox
    files: WorkingFiles
    git: GitState
    bundles: list[str]
    """The blobs in which earlier attempts kept their commits."""

    async def keep_files(self, versions: Iterable[Version]) -> None:
        sizes = await self.files.sizes({blob_name(each) for each in versions if each})
        small = [name for name, size in sizes.items() if size <= MOST_BLOB_BYTES]
        for name, data in await self.files.contents(small):
            self._keep(name, data)

    def keep_staged(self, version: Version) -> None:
        if version:
            self._keep(blob_name(version), self.git.patches[version])

    async def keep_commits(self) -> str | None:
        with tempfile.TemporaryDirectory() as folder, suppress(GitError):
            file = Path(folder, "commits.bundle")
            if await self.sandbox.export_commits(file) and file.stat().st_size <= MOST_BLOB_BYTES:
                name = hashlib.sha256(data := file.read_bytes()).hexdigest()
                self._keep(name, data)
                return name
        return None

    def content(self, version: Version) -> bytes | None:
        packed = self.journal.blob(blob_name(version)) if version else None
        return None if packed is None else zlib.decompress(packed)

    async def fetch(self, wanted: Mapping[str, Version]) -> set[str]:
        """Hand git what these versions need, and give the paths that still lack it."""
        missing = {path for path, version in wanted.items() if version == BULK}
        real = {path: version for path, version in wanted.items() if has_content(version)}
        if STAGED in real and self.content(real.pop(STAGED)) is None:
            missing.add(STAGED)
        files = {path: blob_name(version) for path, version in real.items() if is_file(path)}
        kept = map(self.content, set(files.values()))
        await self.files.add_objects(data for data in kept if data is not None)
        at_hand = await self.files.sizes(files.values())
        missing |= {path for path, name in files.items() if name not in at_hand}
        refs = {path: str(value) for path, value in real.items() if path.startswith(GIT)}
        if not await self._fetch_commits([tip for tip in refs.values() if " " not in tip]):
            missing |= refs.keys()
        return missing

    async def _fetch_commits(self, commits: list[str]) -> bool:
        if not commits or await self.git.has(commits):
            return True
        file = self.sandbox.scratch / "commits.bundle"
        for data in filter(None, map(self.content, self.bundles)):
            await self.sandbox.write(file, data)
            with suppress(ShellError):  # Whether the commits arrived is checked afterwards.
                await self.git.run("git", "bundle", "unbundle", str(file))
        return await self.git.has(commits)

    def _keep(self, name: str, data: bytes) -> None:
        if not self.secrets.occur_in(data):
            self.journal.put_blob(name, zlib.compress(data, 1))
