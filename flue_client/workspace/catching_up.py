"""Handing a running workspace what has been done in the user's checkout since it was filled."""

from dataclasses import dataclass, field

from flue_client.core.credentials import is_credential
from flue_client.core.errors import StaleFile
from flue_client.core.tasks import in_thread
from flue_client.core.trees import entry_at, holder
from flue_client.events import Note
from flue_client.git.refs import resolve
from flue_client.workspace.filling import Filler
from flue_client.workspace.git_state import (
    MERGE_FILES,
    STAGED,
    STASH,
    differences,
    is_ref,
    objects_of,
    staged_version,
)
from flue_client.workspace.history import CheckoutHistory
from flue_client.workspace.listing import Listing, files_in
from flue_client.workspace.recorder import Recorder
from flue_client.workspace.transaction import merge_texts
from flue_client.workspace.versions import GIT, Version, Versions, is_git_state, version_of


@dataclass
class CatchUp:
    """Carries what is done in the user's checkout over to a run's main workspace."""

    filler: Filler
    recorder: Recorder
    history: CheckoutHistory
    users_listing: Listing | None
    """As last seen. None for a `commit` workspace, which never gets the user's own work."""
    _written: Versions = field(default_factory=dict)
    """What the workflow's Python has opened for writing, with the version last seen there."""
    _withheld: set[str] = field(default_factory=set)

    def on_host_access(self, path: str, writing: bool) -> None:
        """The workflow's own Python is about to open a file of the checkout."""
        if is_git_state(path) or path.startswith(".flue/") or is_credential(path):
            return
        if self.recorder.differs_from_checkout(path):
            instead = f"flue.write({path!r}, ...)" if writing else f"flue.read({path!r})"
            raise StaleFile(
                f"This run has changed {path} in its workspace, and the checkout does not have "
                f"that change; use `await {instead}`."
            )
        if writing and path not in self._written:
            self._written[path] = before = self._users_version(path)
            is_known = before in (None, self.recorder.version(path))
            if not (is_known or self.users_listing or (path, before) in self.history.versions_seen):
                self._withheld.add(path)
                text = (
                    f"Commands do not see {path}, which Python writes and has your own work in it."
                )
                self.recorder.events.emit(Note(text, warning=True))

    async def with_python(self) -> None:
        """What the workflow's Python has written counts as the run's own change."""
        now = {path: self._users_version(path) for path in self._written.keys() - self._withheld}
        private = {self._written[path] for path in self._withheld}  # It may have been renamed.
        now = {path: version for path, version in now.items() if version not in private}
        stale = self.recorder.differs_from_checkout
        if wanted := {
            p: v for p, v in now.items() if v != self.recorder.version(p) and not stale(p)
        }:
            await self.recorder.put(wanted)
            await self.recorder.record()
            for path in wanted:
                self.recorder.unapplied.pop(path, None)

    async def with_user(self) -> None:
        """The user's edits and commits, but for where the run has changes that are not applied."""
        await self.recorder.record()
        wanted = await in_thread(self._users_files)
        if not any(map(is_git_state, self.recorder.unapplied)):
            wanted |= await self._users_git_state()
        await self.recorder.put(
            {p: v for p, v in wanted.items() if p not in self.recorder.unapplied}
        )
        await self.recorder.take_as_given()

    def _users_files(self) -> Versions:
        if self.users_listing is None:
            return {}
        selection, earlier = self.filler.selection(), self.users_listing
        self.users_listing = self.filler.list_checkout(earlier, selection)
        before, after = (
            {p: state[2] for p, state in files_in(each)} for each in (earlier, self.users_listing)
        )
        skipped = {*selection.large, *selection.dependencies, *selection.credentials}
        skipped |= selection.linked_secrets()
        changes = differences(dict(before), dict(after))
        return {path: new for path, (_, new) in changes.items() if not holder(path, skipped)}

    async def _users_git_state(self) -> Versions:
        repository, contents = self.filler.repository, self.recorder.contents
        state = next((each for each in self.recorder.repositories if not each.path), None)
        if not (repository and state and self.users_listing):
            return {}
        refs = repository.refs()
        staged = await in_thread(repository.staged, resolve(refs))
        staged = {path: entries for path, entries in staged.items() if not is_credential(path)}
        users: Versions = {name: value for name, value in refs.items() if is_ref(name)}
        users |= {STAGED: staged_version(staged, contents), STASH: state.versions.get(STASH)}
        users |= merge_texts(repository, MERGE_FILES)
        wanted = {name: new for name, (_, new) in differences(state.versions, users).items()}
        if objects := objects_of(wanted, contents):
            pack, known = (
                self.recorder.sandbox.shared / "users.pack",
                repository.git.existing(state.known),
            )
            await in_thread(repository.git.write_pack, pack, objects, known)
            await self.recorder.add_pack("", pack)
        return {GIT + name: version for name, version in wanted.items()}

    def _users_version(self, path: str) -> Version:
        with entry_at(self.filler.root, path) as entry:
            return version_of(entry, self.filler.algorithm) if entry else None
