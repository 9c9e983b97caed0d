"""HEAD, the branches and what is staged, which a record follows like files under `.git/`."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress

from flue_client.core.errors import ShellError
from flue_client.sandbox import Sandbox
from flue_client.sandbox.trees import walk
from flue_client.workspace.versions import GIT, HEAD, STAGED, Version

_FOLLOWED = ("HEAD", "refs/heads/", "refs/tags/")
_SECONDS = 600
_NO_PROGRAMS = {"GIT_CONFIG_PARAMETERS": "'core.fsmonitor=false' 'core.hooksPath=/dev/null'"}
_STAGED_PATCH = """
git diff-index --cached -p --binary --full-index --diff-filter=u HEAD > "$0" && test -s "$0"
"""
_RESTAGE = """
git read-tree --reset HEAD 2> /dev/null || git read-tree --empty
[ ! -s "$0" ] || git apply --cached --whitespace=nowarn "$0" || exit
git update-index -q --refresh || true
"""


class GitState:
    """Git runs only inside the sandbox, since commands can write to its directory."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.patches: dict[Version, bytes] = {}
        """The staged changes that have been seen, by version."""
        self._sandbox = sandbox
        self._repository = sandbox.repository
        self._staged: tuple[object, Version] = None, None

    def folders(self) -> Iterator[str]:
        """On the host: git renames files into place, so a change shows in one of these folders."""
        if repository := self._repository:
            on_host = repository.used == repository.own
            for top in {repository.used, repository.common if on_host else repository.used}:
                yield str(top)
                entries = walk(top, lambda path: f"{path}/".startswith("refs/"))
                yield from (f"{top}/{entry.path}" for entry in entries if not entry.is_file)

    async def read(self) -> dict[str, Version]:
        if not self._repository:
            return {}
        refs = self._repository.refs()
        state: dict[str, Version] = {
            GIT + name: value for name, value in refs.items() if name.startswith(_FOLLOWED)
        }
        seen = self._changed_at("index"), head_commit(state)
        if seen != self._staged[0]:
            self._staged = seen, await self._read_staged()
        return state | {STAGED: self._staged[1]}

    @property
    def stash(self) -> int:
        """Differs once the stash has been used."""
        return self._changed_at("logs/refs/stash")

    async def move(self, refs: Mapping[str, Version]) -> None:
        for path, value in sorted(refs.items()):
            name = path.removeprefix(GIT)
            if value is None:
                await self.run("git", "update-ref", "--no-deref", "-d", name)
            elif value.startswith("ref: "):
                await self.run("git", "symbolic-ref", name, value.removeprefix("ref: "))
            else:
                await self.run("git", "update-ref", "--no-deref", "-m", "flue: resume", name, value)

    async def restage(self, patch: bytes | None) -> None:
        """Make the index HEAD with this patch."""
        await self._sandbox.write(file := self._sandbox.scratch / "staged.patch", patch or b"")
        await self.run("sh", "-c", _RESTAGE, str(file))

    async def has(self, objects: list[str]) -> bool:
        asked = "".join(f"{name}\n" for name in objects)
        return " missing" not in await self.run("git", "cat-file", "--batch-check", stdin=asked)

    async def run(self, *command: str, stdin: str | bytes = b"") -> str:
        result = await self._sandbox.run(command, stdin=stdin, env=_NO_PROGRAMS, timeout=_SECONDS)
        if not result.ok:
            raise ShellError(f"The checkout cannot be restored: {' '.join(result.stderr.split())}")
        return result.stdout

    async def _read_staged(self) -> Version:
        file = self._sandbox.scratch / "staged.patch"
        command = ["sh", "-c", _STAGED_PATCH, str(file)]
        if not (await self._sandbox.run(command, env=_NO_PROGRAMS, timeout=_SECONDS)).ok:
            return None
        patch = b""
        with suppress(ShellError):  # Too large to keep, so it comes back unstaged.
            patch = await self._sandbox.read(file)
        version = f"patch {hashlib.sha256(patch).hexdigest()}"
        self.patches[version] = patch
        return version

    def _changed_at(self, name: str) -> int:
        with suppress(OSError):
            return os.lstat(self._repository.used / name).st_ctime_ns if self._repository else 0
        return 0


def branch_of(state: Mapping[str, Version]) -> str:
    """The entry that holds HEAD's commit."""
    head = state.get(HEAD) or ""
    return GIT + head.removeprefix("ref: ") if head.startswith("ref: ") else HEAD


def head_commit(state: Mapping[str, Version]) -> str | None:
    return state.get(branch_of(state))
