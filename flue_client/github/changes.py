"""What a run changed, taken apart from what was there before it."""

import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from flue_client.core.errors import GitHubError
from flue_client.core.formatting import listed
from flue_client.events import Refused
from flue_client.git.host import GitError
from flue_client.github.context import GitHubContext
from flue_client.github_api.remote import Remote, settings
from flue_client.sandbox.held import Held
from flue_client.sandbox.trees import is_within
from flue_client.workspace.protected import PROTECTED_PATHS


@dataclass(frozen=True)
class Changes:
    """The difference between two trees."""

    context: GitHubContext
    remote: Remote
    before: str
    after: str

    async def paths(self) -> list[str]:
        return await self.context.snapshots.changed(self.before, self.after)

    async def publishable(self) -> "Changes":
        """These changes without the ones that must stay here, which are reported."""
        changes, paths = self, await self.paths()
        if private := await self._once_ignored(paths):
            changes = await changes._without(private)
            remedy = "They were ignored when the run began; commit the new .gitignore first."
            self.context.events.emit(Refused(f"publish {listed(private)}", remedy))
        protected = [path for path in paths if _is_protected(path) and path not in private]
        if protected and not self.context.allow_protected_changes:
            allowed = await changes._without(protected)
            patch = await Changes(self.context, self.remote, allowed.after, changes.after).save()
            remedy = f"Set allow_protected_changes: true, or apply {patch} yourself."
            self.context.events.emit(Refused(f"publish changes to {listed(protected)}", remedy))
            changes = allowed
        if filtered := await changes._filtered():
            allowed = await changes._without(filtered)
            patch = await Changes(self.context, self.remote, allowed.after, changes.after).save()
            remedy = f"They need a git filter, which flue never runs; commit {patch} yourself."
            self.context.events.emit(Refused(f"publish changes to {listed(filtered)}", remedy))
            changes = allowed
        await changes._refuse_secrets()
        return changes

    async def onto(self, commit: str, branch: str) -> str:
        """The commit's tree with these changes made to it, as a cherry-pick would."""
        remote = self.remote
        start = await remote.commit(self.before)
        sides = [await remote.commit(tree, start) for tree in (f"{commit}^{{tree}}", self.after)]
        try:
            merged = await remote.git(
                *("merge-tree", "--stdin", "--name-only", "--no-messages"),
                stdin=f"{' '.join(sides)}\n".encode(),
                env=settings({"merge.directoryRenames": "false"}),
            )
        except GitError as error:
            if "usage: git merge-tree" not in str(error):
                raise
            raise GitHubError(
                f"Publishing needs git 2.39 or later; the changes are kept in {await self.save()}."
            ) from None
        clean, tree, *conflicts = merged.decode(errors="replace").rstrip("\0").split("\0")
        if clean != "1":
            raise GitHubError(
                f"The run's changes to {listed(conflicts)} clash with {branch} on GitHub, or "
                f"depend on work that is not pushed there; they are kept in {await self.save()}."
            )
        return tree

    async def save(self) -> Path:
        """Keep them as a patch that `git apply` takes."""
        patch = await self.remote.git("diff-tree", "-p", "--binary", self.before, self.after)
        return Held().patch(patch)

    async def _without(self, paths: list[str]) -> "Changes":
        unwanted = set(map(os.fsencode, paths))
        fields = (await self.remote.git("diff-tree", "-r", "-z", self.before, self.after)).split(
            b"\0"
        )
        entries = [
            b"%s %s\t%s\0" % (*change.split()[1:4:2], path)
            for change, path in zip(fields[::2], fields[1::2], strict=False)
            if path not in unwanted
        ]
        with tempfile.TemporaryDirectory() as folder:
            index = {"GIT_INDEX_FILE": f"{folder}/index"}
            await self.remote.git("read-tree", self.before, env=index)
            await self.remote.git(
                "update-index", "-z", "--index-info", stdin=b"".join(entries), env=index
            )
            after = await self.remote.line("write-tree", "--missing-ok", env=index)
        return Changes(self.context, self.remote, self.before, after)

    async def _filtered(self) -> list[str]:
        """As they are, git-crypt's files would go out in the clear, and those of LFS whole."""
        snapshots = self.context.snapshots
        filtered = await snapshots.filtered(await self.paths())
        return [path for path in filtered if os.path.lexists(snapshots.files / path)]

    async def _once_ignored(self, paths: list[str]) -> list[str]:
        """A change to .gitignore makes the user's ignored files look like new ones."""
        if not paths:
            return []
        git = self.remote.git
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "rules").mkdir()
            where = {"GIT_INDEX_FILE": f"{folder}/index", "GIT_WORK_TREE": f"{folder}/rules"}
            await git("read-tree", self.context.baseline, env=where)
            known = set((await git("ls-files", "-z", env=where)).split(b"\0"))
            rules = b"\0".join(name for name in known if os.path.basename(name) == b".gitignore")
            await git("checkout-index", "-z", "--stdin", stdin=rules, env=where)
            await git("read-tree", self.after, env=where)
            ignored = await git("ls-files", "-zci", "--exclude-standard", env=where)
        new = {os.fsdecode(name) for name in ignored.split(b"\0") if name not in known}
        return [path for path in paths if path in new]

    async def _refuse_secrets(self) -> None:
        diff = await self.remote.line("diff-tree", "-p", "--text", "-U0", self.before, self.after)
        for part in diff.split("\ndiff --git "):
            added = "\n".join(re.findall(r"^\+(.*)", part, re.MULTILINE))
            if self.context.events.secrets.redact(added) != added:
                name = added.partition("\n")[0].removeprefix("++ b/").strip()
                raise GitHubError(f"{name} holds one of the run's secrets, so nothing was pushed.")


def _is_protected(path: str) -> bool:
    """So is a file or symlink that takes the place of a protected path's folder."""
    path = path.lower()
    return any(is_within(path, each) or is_within(each, path) for each in PROTECTED_PATHS)
