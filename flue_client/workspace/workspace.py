"""A checkout in its sandbox: what a client and its tools work on."""

from __future__ import annotations

import asyncio
import contextvars
import hashlib
import os
import shlex
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    aclosing,
    asynccontextmanager,
    nullcontext,
)
from pathlib import Path
from typing import TYPE_CHECKING

from flue_client.core.errors import ConfigError, ShellError
from flue_client.core.keys import Keys
from flue_client.core.terminal import as_displayed, one_line
from flue_client.engine.history import MAIN, Placed
from flue_client.engine.steps import Step, Steps, adapter
from flue_client.events import Note, OutputSaved, current_step
from flue_client.github_api.repository import find_repository
from flue_client.proxies import open_proxies
from flue_client.sandbox import Sandbox, ShellResult, open_sandbox
from flue_client.workspace.checkpoints import Checkpoints
from flue_client.workspace.rewind import Rewind
from flue_client.workspace.snapshots import Snapshots

if TYPE_CHECKING:
    from flue_client.runtime.run import Run
    from flue_client.sandbox.copies import Copies

SHELL_SECONDS = 1800.0


class Workspace:
    sandbox: Sandbox
    snapshots: Snapshots
    baseline: str
    """The snapshot from after `setup`, from which the run's changes are counted."""

    def __init__(self, run: Run, name: str = MAIN, copy_of: Copies | None = None) -> None:
        self.name = name
        self.events = run.events
        self.steps = Steps(run, self)
        self._run = run
        self._stack = AsyncExitStack()
        self._copy_of = copy_of
        self._copies: Copies | None = None
        self._checkpoints: Checkpoints | None = None
        self._opening: asyncio.Task[None] | None = None
        self._worktrees = Keys()
        self._own_commands = 0

    async def ready(self) -> None:
        """Open the sandbox, unless that is done. An agent that only talks never needs one."""
        if self._run.replaying:
            return
        if self._opening is None:
            # In a context of its own, so that `setup` and the proxies belong to no step.
            self._opening = asyncio.create_task(self._open(), context=contextvars.Context())
        if self._opening.done():
            self._opening.result()
        elif self._opening is not asyncio.current_task():
            await asyncio.shield(self._opening)

    async def aclose(self) -> None:
        if self._opening and not self._opening.done():
            self._opening.cancel()
            await asyncio.wait([self._opening])
        async with self._stack:
            if self._checkpoints and not self._copy_of:
                await self._checkpoints.record()

    async def _open(self) -> None:
        run, enter = self._run, self._stack.enter_async_context
        if run.gate.dry_run and not self._copy_of:
            self._copy_of = self._pool(run.root)
        copy = await enter(self._copy_of.take()) if self._copy_of else None
        self.sandbox = await enter(open_sandbox(run.root, run.sandboxed, run.events, copy=copy))
        await enter(
            open_proxies(
                run.proxies,
                sandbox=self.sandbox,
                network=run.settings.network,
                gate=run.gate,
                events=run.events,
                repository=lambda: find_repository(run.root),
                own_number=run.number,
                shell_is_running=lambda: self._own_commands > 0,
                allow_protected_changes=run.settings.allow_protected_changes,
            )
        )
        folder = self._stack.enter_context(tempfile.TemporaryDirectory(prefix="flue-snapshots-"))
        self.snapshots = Snapshots(self.sandbox, Path(folder))
        trail = run.resume.history.trail(self.name)
        checkpoints = Checkpoints(trail, self.sandbox, self.snapshots, run.journal, run.events)
        self._stack.callback(checkpoints.watch.close)
        self.baseline = await checkpoints.begin()
        rewind = Rewind(checkpoints, run.events)
        self._stack.callback(rewind.account)
        if trail.found:
            await rewind.to_the_start(trail.found)
        if self.name == MAIN:
            await checkpoints.announce()
        self._checkpoints = checkpoints
        for command in run.settings.setup:
            await self.shell(command, check=True, always=True)
        if run.settings.setup or run.resume.attempt:
            self.baseline = await self.snapshots.take()
        await rewind.put_back()
        if run.gate.dry_run and self.name == MAIN:
            self._stack.push_async_callback(self._show_changes)

    @asynccontextmanager
    async def worktree(self) -> AsyncIterator[Workspace]:
        await self.ready()
        if not self._run.replaying:
            self._copies = self._copies or self._pool(self.sandbox)
        copy = Workspace(
            self._run, self._worktrees.next(self.name, current_step.get()), self._copies
        )
        async with aclosing(copy):
            await copy.ready()
            yield copy

    async def counterpart(self, snapshot: str) -> str:
        """The snapshot that a step names; if the step was replayed, the present one."""
        if self._run.replaying or snapshot in self.snapshots.taken:
            return snapshot
        return await self.snapshots.take()

    def changing(self) -> AbstractAsyncContextManager[None]:
        """Surrounds everything that could write to the checkout."""
        return self._checkpoints.changing() if self._checkpoints else nullcontext()

    def was_changed_by(self, step: str) -> bool:
        return self._checkpoints is not None and step in self._checkpoints.changers

    async def restore(self, changes: list[Placed], *, exactly: bool) -> bool:
        """Make recorded changes again, if that is possible."""
        if not changes:
            return True
        await self.ready()
        assert self._checkpoints
        return await self._checkpoints.restore(changes, exactly=exactly)

    async def shell(
        self,
        command: str | Sequence[str | Path],
        *,
        stdin: str | bytes | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | Path | None = None,
        timeout: float | None = None,
        check: bool = False,
        always: bool = False,
    ) -> ShellResult:
        """One of the workflow's own commands, as a step."""
        if not command:
            raise ConfigError("shell() needs a command.")
        if isinstance(command, bytes | os.PathLike):
            raise ConfigError(f"shell() takes a string or a list of words, not {command!r}.")
        words = command if isinstance(command, str) else [str(word) for word in command]
        added = {name: str(value) for name, value in (env or {}).items()}

        async def perform() -> ShellResult:
            if (stub_for := self._run.options.stub_for) and (stub := stub_for(label)):
                return stub
            self._own_commands += 1
            try:
                return await self.sandbox.run(
                    words, stdin=stdin, env=added, cwd=cwd, timeout=timeout or SHELL_SECONDS
                )
            finally:
                self._own_commands -= 1

        label = words if isinstance(words, str) else shlex.join(words)
        text = os.fsdecode(stdin) if isinstance(stdin, bytes) else stdin
        inputs = {"command": words, "stdin": text, "env": added, "cwd": str(cwd or ".")}
        step = Step("shell", label, inputs, uses_checkout=True, always=always)
        result: ShellResult = await self.steps.run(step, perform, adapter(ShellResult))
        if check and not result.ok:
            raise ShellError(_failure(label, result), result)
        return result

    async def save(self, text: str, suffix: str = ".txt") -> str:
        """Put a long text where the model can open it, outside the checkout."""
        await self.ready()
        text = self.events.secrets.redact(text)
        data = text.encode()
        path = str(self.sandbox.scratch / f"{hashlib.sha256(data).hexdigest()[:8]}{suffix}")
        await self.sandbox.write(path, data)
        self.events.emit(OutputSaved(path, text))
        return path

    def _pool(self, source: Path | Sandbox) -> Copies:
        from flue_client.sandbox.copies import Copies

        copies = Copies(source)
        self._stack.push_async_callback(copies.close)
        return copies

    async def _show_changes(self) -> None:
        if diff := await self.snapshots.diff(self.baseline, await self.snapshots.take()):
            self.events.emit(Note(f"Would change:\n{diff.rstrip()}"))


def _failure(command: str, result: ShellResult) -> str:
    outcome = "timed out" if result.timed_out else f"exited with {result.exit_code}"
    last_lines = as_displayed((result.stderr.strip() or result.stdout)[-2000:]).splitlines()[-3:]
    said = one_line(" ".join(last_lines), 400)
    return f"`{one_line(command)}` {outcome}{f': {said}' if said else '.'}"
