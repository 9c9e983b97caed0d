"""Bringing a run's changes into the user's checkout, and taking them out again."""

import os
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from flue_client.core.errors import ApplyError
from flue_client.core.formatting import listed
from flue_client.core.trees import is_within, parents
from flue_client.events import Event, Note, Refused
from flue_client.git.host import GitError, HostGit, lines
from flue_client.git.refs import short_name
from flue_client.git.repository import LocalRepository, scratch_repository
from flue_client.project.protected import ProtectedPaths
from flue_client.workspace.contents import Contents
from flue_client.workspace.file_plan import NESTED, FilePlan, is_submodule
from flue_client.workspace.git_plan import GitPlan
from flue_client.workspace.git_state import OTHER, is_ref, names_in, repositories_in
from flue_client.workspace.history import AttemptChanges, CheckoutHistory
from flue_client.workspace.recorder import write_pack
from flue_client.workspace.transaction import ENTRY, STAGING_FOLDER, UNDO, Application, Applications
from flue_client.workspace.versions import (
    BULK,
    GIT,
    Changes,
    Versions,
    blob_name,
    is_file,
    is_git_state,
)

MOST_NAMED_FILES = 100
"""Of more overwritten files than this, the top folders are named."""


@dataclass(frozen=True)
class Applier:
    """Applies and undoes one run's changes. Each method returns what to tell the user."""

    root: Path
    run_id: str
    history: CheckoutHistory
    contents: Contents
    upstream: Callable[[], set[str]] = set

    def apply(
        self, changes: Changes, git: Versions, protected: ProtectedPaths, *, from_start: bool
    ) -> list[Event]:
        """`git` is the run's last git state. `from_start` if `changes` are all of an attempt's."""
        applications = Applications(self.root)
        with applications.exclusively():
            if from_start:
                changes = self._beyond_earlier(changes, applications)
            name = f"{self.run_id}.{time.time_ns()}"
            return self._carry_out(applications, name, changes, git, protected)

    def undo(self) -> list[Event]:
        """Take back all that the run has done to the checkout, the latest first."""
        applications, told = Applications(self.root), list[Event]()
        with applications.exclusively():
            for application in applications.undo(self.run_id):
                told += _summary("Undid", application)
            if attempt := self._in_place(applications):
                changes = {
                    p: (new, old) for p, (old, new) in attempt.changes.items() if new != BULK
                }
                git = attempt.git | {p: new for p, (_, new) in changes.items() if is_git_state(p)}
                name = f"{attempt.name(self.run_id)}{UNDO}"
                told += self._carry_out(applications, name, changes, git, None)
        return told

    def _in_place(self, applications: Applications) -> AttemptChanges | None:
        """The attempt whose changes were made in the checkout itself, and are still there."""
        attempt = self.history.last_in_place(str(self.root))
        return None if not attempt or applications.is_undone(attempt.name(self.run_id)) else attempt

    def _beyond_earlier(self, changes: Changes, applications: Applications) -> Changes:
        """The changes, counted from what the checkout has of the run already."""
        attempt = self._in_place(applications)
        earlier = {path: new for path, (_, new) in (attempt.changes if attempt else {}).items()}
        for application in applications.standing(self.run_id).values():
            earlier |= application.builds_on
        changes = dict(changes)
        for path, version in earlier.items():
            if version != BULK and (path in changes or path in self.history.start):
                changes[path] = (
                    version,
                    changes[path][1] if path in changes else self.history.start[path],
                )
        return {path: (old, new) for path, (old, new) in changes.items() if old != new}

    def _carry_out(
        self,
        applications: Applications,
        name: str,
        changes: Changes,
        git: Versions,
        protected: ProtectedPaths | None,
    ) -> list[Event]:
        if not (changes := {p: pair for p, pair in changes.items() if not p.endswith(GIT + OTHER)}):
            return []
        files = {path: pair for path, pair in changes.items() if not is_git_state(path)}
        files = {path: pair for path, pair in files.items() if not is_within(path, STAGING_FOLDER)}
        staged, is_undo = applications.staged_files(), protected is None
        plan = FilePlan(self.root, files, self.contents, protected, not is_undo, staged)
        with tempfile.TemporaryDirectory(dir=self.contents.git.directory) as scratch:
            git_plans = self._git_plans(changes, git, protected, plan, Path(scratch))
            plan.decide()
            clashes = {path + each for path, git in git_plans.items() for each in git.clashes}
            self._refuse({*plan.clashes, *clashes}, plan.missing, is_undo)
            application = Application(self.contents.algorithm, plan.files, builds_on=plan.taken)
            for path, git_plan in git_plans.items():
                _add_git_changes(application, git_plan, path, plan)
        only_copies = _not_in_git(self.root, application)
        if application.changes or is_undo:
            applications.carry_out(name, application)
        told = _summary("Undid" if is_undo else "Applied", application)
        if only_copies and not is_undo:
            kept = f"`flue undo {self.run_id}` gives them back from {applications.kept_files(name)}"
            told.append(
                Note(f"Git had no copy of {', '.join(only_copies)} as they were; {kept}.", True)
            )
        for by_reason in (plan.left_behind, *(each.left_behind for each in git_plans.values())):
            told += left_behind(by_reason)
        return told + [Note(text, True) for each in git_plans.values() for text in each.notes]

    def _git_plans(
        self,
        changes: Changes,
        end: Versions,
        protected: ProtectedPaths | None,
        files: FilePlan,
        scratch: Path,
    ) -> dict[str, GitPlan]:
        plans = {}
        base = end | {path: old for path, (old, _) in changes.items()}
        end = end | {path: new for path, (_, new) in changes.items()}
        for number, path in enumerate(repositories_in(changes)):
            repository = LocalRepository.at(self.root / path)
            if not repository or (path and protected and not is_submodule(self.root, path[:-1])):
                files.left_behind[NESTED].add(f"{path}.git")
                continue
            git = self._with_the_runs_objects(repository, scratch / str(number))
            policy = ProtectedPaths.of(self.root / path, repository, False) if path else protected
            states = names_in(path, base), names_in(path, end)
            plans[path] = GitPlan(
                *(repository, git, *states, self.contents, protected and policy),
                upstream=self.upstream,
                refused=partial(files.refused, path),
            )
            plans[path].decide()
            if reason := plans[path].why_files_stay:
                files.hold_back(path, reason)
        return plans

    def _with_the_runs_objects(self, repository: LocalRepository, folder: Path) -> HostGit:
        git = scratch_repository(folder, repository).using(GIT_NO_LAZY_FETCH="1")
        with open(folder / "objects/info/alternates", "a") as file:
            file.write(f"{self.contents.git.directory}/objects\n")  # It has what the run fetched.
        for name in dict.fromkeys(self.history.packs):
            if pack := write_pack(self.contents, name, folder / "arriving"):
                with suppress(GitError):  # What needs it is then found not to be whole.
                    git.add_pack(pack)
        return git

    def _refuse(self, clashes: set[str], missing: list[str], is_undo: bool) -> None:
        if is_undo:
            refuse_differences(clashes)
        if clashes:
            raise ApplyError(
                f"Nothing was applied, since your changes to {listed(clashes)} clash with the "
                f"run's; put yours aside, then use `flue apply {self.run_id}`."
            )
        if missing:
            raise ApplyError(
                f"The checkout stays as it is, since the record does not hold {listed(missing)}, "
                "which is too large or has a secret in it."
            )


def refuse_differences(paths: Collection[str]) -> None:
    if paths:
        raise ApplyError(
            f"The checkout differs from what the run left in {listed(paths)}; "
            "put those changes aside, or start a new run."
        )


def left_behind(by_reason: Mapping[str, Iterable[str]]) -> list[Event]:
    return [
        Refused(f"apply {listed(paths)}", reason) for reason, paths in by_reason.items() if paths
    ]


def _add_git_changes(application: Application, git: GitPlan, prefix: str, files: FilePlan) -> None:
    git.add_objects()
    application.builds_on |= {prefix + GIT + name: each for name, each in git.taken.items()}
    if git.changes:  # On another branch, undoing them would wreck what the user has there.
        changes = {"HEAD": (git.users.get("HEAD"), git.users.get("HEAD")), **git.changes}
        application.changes |= {prefix + GIT + name: pair for name, pair in changes.items()}
    if git.repository.config.is_on("core.sparsecheckout"):
        # An entry for which neither the user nor the run has a file lies outside the cone.
        for name in (name for name in git.changes if name.startswith(ENTRY)):
            path = prefix + name.removeprefix(ENTRY)
            if path not in files.changes and not os.path.lexists(files.root / path):
                application.sparse.append(prefix + GIT + name)


def _not_in_git(root: Path, application: Application) -> list[str]:
    """The files that are about to be replaced or deleted, and that git could not give back."""
    files, changes = set(application.replaced_files), application.changes
    for prefix in {"", *(f"{folder}/" for path in files for folder in parents(path))}:
        if not (repository := LocalRepository.at(root / prefix)):
            continue
        names = [p.removeprefix(prefix) for p in files if p.startswith(prefix) and "\n" not in p]
        staying = (name for name in names if prefix + GIT + ENTRY + name not in changes)
        asked = {f"HEAD:{name}": name for name in names} | {f":0:{name}": name for name in staying}
        copies = {(asked[each], blob) for each, blob in repository.git.existing(asked).items()}
        files -= {prefix + n for n, blob in copies if blob == blob_name(changes[prefix + n][0])}
        # Or only a filter or its line ends make it differ.
        tracked = sorted({name for name, _ in copies if prefix + name in files})
        cleaned = repository.git.text(
            "hash-object", "--stdin-paths", stdin=lines(tracked), check=False
        )
        files -= {prefix + n for n, _ in copies & {*zip(tracked, cleaned.split(), strict=False)}}
    if len(files) > MOST_NAMED_FILES:
        files = {"".join(path.partition("/")[:2]) for path in files}
    return sorted(files)


def _summary(verb: str, application: Application) -> list[Event]:
    kinds: dict[str, list[str]] = {"changed": [], "added": [], "deleted": []}
    for path, (old, new) in sorted(application.changes.items()):
        if is_file(path):
            kinds["added" if not old else "changed" if new else "deleted"].append(path)
    parts = [f"{kind} {listed(paths)}" for kind, paths in kinds.items() if paths]
    for prefix in sorted(repositories_in(application.outcome)):
        place, names = f" in {prefix[:-1]}" if prefix else "", names_in(prefix, application.outcome)
        for name in filter(is_ref, names):
            what, new = short_name(name) + place, names[name] or ""
            target = short_name(new.removeprefix("ref: ")) if " " in new else new[:12]
            parts.append(f"set {what} to {target}" if new else f"deleted {what}")
        if any(name.startswith(ENTRY) for name in names):
            parts.append(f"updated the index{place}")
    return [Note(f"{verb}: {'; '.join(parts)}.")] if parts else []
