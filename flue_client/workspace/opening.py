"""Opening a workspace: its folder, its sandbox with the proxies, and its record."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from flue_client.core.errors import ConfigError
from flue_client.core.folders import name_for
from flue_client.core.locks import locked
from flue_client.core.shell import ShellResult
from flue_client.core.tasks import in_thread
from flue_client.core.trees import entry_at, holder, make_way
from flue_client.events import Events, Note
from flue_client.git.config import GitConfig
from flue_client.git.host import HostGit
from flue_client.git.refs import resolve, tips
from flue_client.git.repository import LocalRepository, scratch_repository
from flue_client.github_api.git_access import with_lazy_fetch
from flue_client.project.protected import ProtectedPaths
from flue_client.project.settings import Settings
from flue_client.proxies.wiring import open_egress
from flue_client.sandbox.base import INSIDE, Sandbox
from flue_client.sandbox.choice import find_backend
from flue_client.sandbox.environment import CACHES
from flue_client.sandbox.mounts import Mount
from flue_client.store.journal import Journal
from flue_client.workspace import cache
from flue_client.workspace.bulk import Bulk
from flue_client.workspace.contents import Contents
from flue_client.workspace.filling import Filled, Filler
from flue_client.workspace.git_state import GitState, staged_version
from flue_client.workspace.history import CheckoutHistory
from flue_client.workspace.layers import Layer, Layers
from flue_client.workspace.listing import total_size
from flue_client.workspace.recorder import Recorder
from flue_client.workspace.selection import included_paths
from flue_client.workspace.setup import SetupRunner
from flue_client.workspace.tracker import Tracker
from flue_client.workspace.transaction import Applications

Kind = Literal["commit", "checkout"]


@dataclass(frozen=True)
class WorkspaceContext:
    """What the workspaces of one run need of it."""

    root: Path
    """The user's checkout."""
    repository: LocalRepository | None
    run_id: str
    kind: Kind
    commit: str | None
    """Where a `commit` workspace starts. Without one, it gets the folder's files."""
    branch: str | None
    applies: bool
    """Whether the changes come back to the checkout at the end."""
    applies_all: bool
    """Whether protected paths come back too."""
    dry_run: bool
    replaying: bool
    settings: Callable[[], Settings]
    """With a sandbox that can be had here. It may ask the user."""
    events: Events
    journal: Journal
    history: CheckoutHistory
    open_proxies: Callable[
        [Sandbox, ProtectedPaths, Callable[[], bool]], AbstractAsyncContextManager[None]
    ]
    """Gets, last, what tells whether one of the workflow's own commands is running."""
    stub_for: Callable[[str], ShellResult | None]


@dataclass
class WorkspaceParts:
    """All that an open workspace is made of. `prepare`, `fill` and `start` make it."""

    context: WorkspaceContext
    settings: Settings
    parent: "WorkspaceParts | None"
    """The workspace that this one is a worktree of."""
    stack: AsyncExitStack
    protected: ProtectedPaths = field(init=False)
    filler: Filler = field(init=False)
    filled: Filled = field(init=False)
    contents: Contents = field(init=False)
    bulk: Bulk = field(init=False)
    sandbox: Sandbox = field(init=False)
    recorder: Recorder = field(init=False)
    setup: SetupRunner = field(init=False)
    _caches: Layer | None = None
    _in_use: ExitStack = field(default_factory=ExitStack)

    @property
    def is_isolated(self) -> bool:
        return find_backend(self.settings.sandbox).isolated

    @property
    def is_in_place(self) -> bool:
        """Whether commands work in the user's own folder, which takes `--sandbox none`."""
        is_checkout = self.context.kind == "checkout" and self.context.applies
        return is_checkout and not self.is_isolated and not self.parent

    def prepare(self) -> None:
        """Take a folder in flue's cache. This and `fill` block, and belong in a thread."""
        context, root, repository = self.context, self.context.root, self.context.repository
        if self.is_isolated and Path.home().resolve().is_relative_to(root):
            raise ConfigError(f"{root} holds your home folder; run flue in a project's own folder.")
        self.stack.push_async_callback(in_thread, self._close_folder)
        kind = "worktree" if self.parent else "in-place" if self.is_in_place else context.kind
        slot = self._in_use.enter_context(cache.free_copy(f"{name_for(root)}-{kind}"))
        for name in ("home", "scratch", "objects", "host.git", "caches"):
            make_way(slot, name).mkdir()
        allowed = self.settings.allow_protected_changes
        self.protected = (
            self.parent.protected if self.parent else ProtectedPaths.of(root, repository, allowed)
        )
        git, algorithm = self._host_git(slot), repository.config.algorithm if repository else "sha1"
        layers = Layers(slot / "layers", find_backend(self.settings.sandbox))
        included = included_paths(root, self.settings.include)
        self.filler = Filler(
            root,
            repository,
            slot,
            git,
            algorithm,
            layers,
            included,
            self.protected,
            self.is_isolated,
        )
        self._in_use.callback(self._note_size)
        self.bulk = Bulk(layers, slot / "clock")
        places = [self._in_workspace, lambda path: (root, path)]
        self.contents = Contents(
            context.journal, context.events.secrets, algorithm, git, None, places
        )

    def fill(self) -> None:
        context, filler, parent = self.context, self.filler, self.parent
        if parent and not parent.is_in_place:
            unfollowed = set(parent.recorder.tracker.unfollowed)
            self.filled = filler.from_workspace(parent.filled, parent.filler.layers, unfollowed)
        elif self.is_in_place:
            self.filled = filler.in_place()
        elif context.commit:
            self.filled = filler.from_commit(context.commit, context.branch)
        else:
            with locked(Applications(context.root).folder, shared=True):  # Not half an applied run.
                self.filled = filler.from_checkout(tips(context.history.start))
        self.contents.commit = parent.contents.commit if parent else self.filled.commit
        if self.is_isolated:
            kept = cache.use_entry(self._in_use, "packages", name_for(context.root)) / "files"
            kept.mkdir(exist_ok=True)
            self._caches = filler.layers.add(kept, filler.slot, "caches")

    async def start(self, name: str, shell_is_running: Callable[[], bool]) -> None:
        """Start the sandbox on the filled folder, and begin to follow what happens there."""
        context, filled, slot = self.context, self.filled, self.filler.slot
        inside = context.root if self.is_isolated else filled.files
        if inside != context.root:
            text = f"With no sandbox, the private copy is at {inside}, not {context.root}."
            context.events.emit(Note(text))
        self.sandbox = Sandbox(self.settings, inside, self._scratch_inside(), self._mounts)
        config = context.repository.config if context.repository else GitConfig(context.root, None)
        await self.stack.enter_async_context(self.sandbox.opened(config.identity(), config.files()))
        proxies = context.open_proxies(self.sandbox, self.protected, shell_is_running)
        await self.stack.enter_async_context(proxies)
        tracker = Tracker(filled.files, filled.listing, self.filler.algorithm)
        tracker.unfollowed = filled.thrown_away | filled.not_followed
        tracker.watch()
        self.stack.callback(tracker.close)
        self.recorder = Recorder(
            *(name, self.sandbox, slot / "scratch", tracker, list(self._git_states())),
            *(self.contents, context.events, context.history.packs, partial(self._sample, tracker)),
        )
        self.setup = SetupRunner(
            entries=self.settings.setup,
            recorder=self.recorder,
            slot=slot,
            bulk=self.bulk,
            caches=self._caches,
            circumstances=self._circumstances,
            open_network=self._open_setup_network,
            stub_for=context.stub_for,
            entries_in_use=self._in_use,
            is_trusted=self.parent.setup.is_trusted if self.parent else self._is_trusted(),
        )
        self.stack.push_async_callback(self.setup.close)

    def _host_git(self, slot: Path) -> HostGit:
        git = scratch_repository(slot / "host.git", repository := self.context.repository)
        if self.parent:  # It may have fetched what this one starts from.
            with open(slot / "host.git/objects/info/alternates", "a") as file:
                file.write(f"{self.parent.filler.slot}/host.git/objects\n")
            if (shallow := self.parent.filler.slot / "host.git/shallow").exists():
                (slot / "host.git/shallow").write_bytes(shallow.read_bytes())
        return with_lazy_fetch(git, repository) if repository else git

    def _in_workspace(self, path: str) -> tuple[Path, str] | None:
        if not (filled := getattr(self, "filled", None)):
            return None
        overlays = {layer.path: layer for layer in filled.overlaid}
        if top := holder(path, overlays):
            return overlays[top].state, "upper" + path.removeprefix(top)
        return filled.files, path

    def _git_states(self) -> Iterator[GitState]:
        for path, staged in self.filled.repositories.items():
            in_place = LocalRepository.at(self.context.root / path) if self.is_in_place else None
            state = GitState(path, self.filled.files, self.contents, in_place)
            version = staged_version(staged, self.contents)
            if self.parent and not self.parent.is_in_place:
                version = self.parent.recorder.version(f"{path}.git/index")
            state.begin(version)
            yield state

    def _sample(self, tracker: Tracker) -> dict[str, object]:
        overlaid = {layer.path for layer in self.filled.overlaid}
        paths = (tracker.unfollowed - self.filled.not_followed) | overlaid
        return {path: self.bulk.sample(self.filled.files, path) for path in paths}

    def _scratch_inside(self) -> Path:
        if not self.is_isolated:
            return self.filler.slot / "scratch"
        return Path(
            "/tmp/flue-scratch" if self.context.root.is_relative_to("/tmp/flue") else "/tmp/flue"
        )

    def _mounts(self) -> Iterator[Mount]:
        root, slot, filled = self.context.root, self.filler.slot, self.filled
        tops = {filled.files: root, slot / "home": self.sandbox.backend.home}
        yield from (Mount(folder, target, writable=True) for folder, target in tops.items())
        yield Mount(slot / "caches", CACHES, writable=True)
        yield Mount(slot / "scratch", self.sandbox.scratch, writable=True)
        yield Mount(filled.objects, INSIDE / "objects")
        yield from self.filler.layers.mounts()
        for path, is_covered in filled.read_only.items():
            # A command may have moved it, and put a symlink to a folder of the host in its place.
            with entry_at(filled.files, holder(path, filled.not_followed) or path) as entry:
                if entry and not entry.is_link:
                    cover = None if (root / path).is_dir() else self.sandbox.shared / "empty"
                    yield Mount(cover if is_covered else root / path, root / path)

    def _circumstances(self) -> list[object]:
        """A saved set-up builds on the installed dependencies, and on the package caches."""
        root = self.context.root
        installed = {
            path: (root / path).stat().st_mtime_ns
            for path in self.filled.thrown_away
            if (root / path).is_dir()
        }
        assert self._caches
        if not (mark := self._caches.source.with_name("made")).exists():
            mark.write_text(os.urandom(8).hex())
        return [str(root), self.settings.env, self.settings.mounts, installed, mark.read_text()]

    def _open_setup_network(self) -> AbstractAsyncContextManager[dict[str, str]]:
        network = [*self.settings.network, *self.settings.setup_network]
        return open_egress(self.sandbox, network, self.context.events, "setup_network")

    def _is_trusted(self) -> bool:
        """A job that is not on a branch is on a pull request's code, which may be a stranger's."""
        repository = self.context.repository
        refs = repository.refs() if repository else {}
        is_detached = bool(refs) and refs.get("HEAD") == resolve(refs)
        return not (os.environ.get("GITHUB_ACTIONS") == "true" and is_detached)

    def _note_size(self) -> None:
        size = self.filler.layers.close()
        if (filled := getattr(self, "filled", None)) and not self.is_in_place:
            size += total_size(filled.listing)
        for name in ("home", "scratch", "objects", "host.git"):
            make_way(self.filler.slot, name)
        cache.note_size(self.filler.slot, size)

    def _close_folder(self) -> None:
        self._in_use.close()
        cache.shrink_to(int(self.settings.max_cache_gb * 1024**3))
