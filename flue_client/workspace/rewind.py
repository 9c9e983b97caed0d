"""The start of a resume: check that the checkout is the run's own, and take it back to the start.

Each replayed step then makes its changes again, so that the checkout follows the workflow.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from flue_client.core.errors import ConfigError
from flue_client.core.formatting import listed
from flue_client.events import CheckoutFound, Events, Note
from flue_client.git.host import GitError
from flue_client.sandbox.held import Held
from flue_client.workspace.checkpoints import Checkpoints
from flue_client.workspace.git_state import branch_of
from flue_client.workspace.versions import (
    BULK,
    GIT,
    HEAD,
    STAGED,
    Version,
    Versions,
    has_content,
    holder,
    is_file,
    unquoted,
)
from flue_client.workspace.worktree import is_followed

_FREE_TO_EDIT = "AGENTS.md"


@dataclass
class Rewind:
    checkpoints: Checkpoints
    events: Events
    _now: Versions = field(default_factory=dict)
    _start: Versions = field(default_factory=dict)
    """As the last attempt found the checkout."""
    _end: Versions = field(default_factory=dict)
    """As it left it."""
    _seen: dict[str, set[Version]] = field(default_factory=dict)
    """For each path that changed in any attempt, the versions that it has had."""
    _patch: Path | None = None

    async def to_the_start(self, found: CheckoutFound) -> None:
        await self._read(found)
        ignored = unquoted(dict.fromkeys(found.ignored)).keys()
        absent = ignored - self._now.keys()  # A fresh clone has none of the user's ignored files.
        files = self._comparable(ignored)
        is_fresh = not await self._edits(files - absent, self._start)
        edited = [] if is_fresh else await self._edits(files, self._end)
        moved = self._moved_refs()
        if edited and not self.checkpoints.trail.cut_short:
            raise _refusal(edited)
        if edited:
            patch = await self._save({path: self._end.get(path) for path in edited})
            self._warn(
                "The run died inside a command, so the changes since its last finished one are "
                f"undone; they are kept in {patch}."
            )
        for path in moved:
            if path not in (HEAD, STAGED) and (tip := self._now.get(path)):
                self.events.emit(Note(f"{path.removeprefix(GIT)} goes back; it was at {tip}."))
        theirs = {path for path in self._between_steps() if path.startswith(GIT)}
        await self._undo({*self._seen, *edited} - absent - theirs | {*moved})

    async def put_back(self) -> None:
        """What changed between steps may be a person's work, and no step will make it again."""
        paths = (path for path in self._between_steps() if not path.startswith(GIT))
        if wanted := {path: self._end.get(path) for path in paths}:
            await self.checkpoints.bring_to(wanted, insist=False)

    def account(self) -> None:
        """At the end: a person may have had a hand in what was undone and has not come back."""
        if self._patch and (lost := self.checkpoints.undone):
            self._warn(
                f"The earlier attempt's changes to {listed(lost)} were not made again; "
                f"they are kept in {self._patch}."
            )
        elif self._patch:
            self._patch.unlink(missing_ok=True)

    async def _read(self, found: CheckoutFound) -> None:
        files, trail = self.checkpoints.files, self.checkpoints.trail
        try:
            committed = await files.listing(found.commit) if found.commit else {}
        except GitError:
            raise ConfigError(
                f"The run began at commit {found.commit}, which this checkout lacks; "
                "fetch it and check it out."
            ) from None
        self._now = await self.checkpoints.current()
        self._start = committed | unquoted(found.files)
        self._end = dict(self._start)
        for change in trail.since_found:
            for path, (old, new) in unquoted(change.versions).items():
                if path not in self._seen:
                    self._start[path] = old
                self._seen.setdefault(path, {old}).add(new)
                self._end[path] = new
        for path, versions in trail.by_steps.items():
            if path in self._seen or not path.endswith("/"):
                self._seen.setdefault(path, {self._start.get(path)}).update(versions)
        if self._now.get(_FREE_TO_EDIT) not in self._seen.get(_FREE_TO_EDIT, ()):
            self.checkpoints.left_alone.add(_FREE_TO_EDIT)

    def _between_steps(self) -> set[str]:
        return self._seen.keys() - self.checkpoints.trail.by_steps.keys()

    def _comparable(self, ignored_at_first: Iterable[str]) -> set[str]:
        """The files in which a difference would be somebody's work that the run builds on."""
        now, end = self._now, self._end
        bulky = {path for state in (now, end) for path in state if state[path] == BULK}
        # Ignored files are the run's only if it touched them, or may just have made them.
        ignored = set(ignored_at_first)
        if not self.checkpoints.trail.cut_short:
            ignored |= self.checkpoints.files.ignored
        differing = (
            path
            for path in now.keys() | end.keys() | self._start.keys()
            if not now.get(path) == end.get(path) == self._start.get(path)
        )
        return {
            path
            for path in differing
            if is_file(path) and is_followed(path) and path != _FREE_TO_EDIT and path not in bulky
            if path in self._seen or not (path in ignored or holder(path, bulky))
        }

    async def _edits(self, paths: set[str], state: Versions) -> list[str]:
        differing = self._differing(paths, state)
        # Git may show a filtered file as its content or as its pointer, by its time alone.
        unsure = await self.checkpoints.snapshots.filtered(differing - self._seen.keys())
        return sorted(differing - unsure)

    def _moved_refs(self) -> list[str]:
        """Refuses those that somebody else has moved. Gives those that a dying command may have."""
        now, end = self._now, self._end
        changed = {path for path in self._seen if path.startswith(GIT)}
        moved = {path for path in changed if now.get(path) not in {None, *self._seen[path]}}
        if changed and HEAD not in changed:
            moved |= self._differing({HEAD}, end)
        if any("git" in call for call in self.checkpoints.trail.cut_short.values()):
            created = {branch_of(now)} - end.keys()
            return sorted(self._differing({HEAD, STAGED, branch_of(end), *created, *moved}, end))
        if moved:
            raise _refusal(path.removeprefix(GIT) for path in sorted(moved))
        return []

    def _differing(self, paths: set[str], state: Versions) -> set[str]:
        return {path for path in paths if self._now.get(path) != state.get(path)}

    async def _undo(self, paths: set[str]) -> None:
        checkpoints = self.checkpoints
        target = {path: self._start.get(path) for path in self._differing(paths, self._start)}
        files = {path for path in target if is_file(path)} - checkpoints.left_alone
        if filtered := await checkpoints.snapshots.filtered(filter(target.get, files)):
            self._warn(f"A git filter holds what {listed(filtered)} had before the run; it stays.")
        checkpoints.undone = {
            path: version
            for path in files - filtered
            if has_content(version := self._now.get(path)) and version == self._end.get(path)
            if target[path] != BULK
        }
        if checkpoints.undone:
            self._patch = await self._save({p: target[p] for p in checkpoints.undone})
        wanted = {path: version for path, version in target.items() if path not in filtered}
        await checkpoints.bring_to(wanted, insist=False)

    async def _save(self, before: Versions) -> Path:
        """Keep a patch that leads from these versions to the present ones."""
        missing = await self.checkpoints.archive.fetch(before)
        patch = await self.checkpoints.files.patch_from(before | dict.fromkeys(missing))
        return Held().patch(patch)

    def _warn(self, text: str) -> None:
        self.events.emit(Note(text, warning=True))


def _refusal(paths: Iterable[str]) -> ConfigError:
    return ConfigError(
        f"The checkout differs from what the run left in {listed(paths)}; "
        "put those changes aside to resume, or start a new run."
    )
