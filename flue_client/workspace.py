"""A checkout in its sandbox: what a client and its tools work on."""

from __future__ import annotations

import hashlib
import os
import shlex
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from flue_client.errors import ConfigError, ShellError
from flue_client.events import OutputSaved
from flue_client.github.repository import find_repository
from flue_client.proxies import open_proxies
from flue_client.record.snapshots import Snapshots
from flue_client.sandbox import Sandbox, ShellResult, open_sandbox
from flue_client.steps import Step, Steps, adapter
from flue_client.terminal import as_displayed, one_line

if TYPE_CHECKING:
    from flue_client.run import Run
    from flue_client.sandbox.copies import Copies

SHELL_SECONDS = 1800.0


class Workspace:
    sandbox: Sandbox
    snapshots: Snapshots
    baseline: str
    """The snapshot from after `setup`, from which the run's changes are counted."""

    def __init__(self, run: Run, stack: AsyncExitStack, copy_of: Copies | None) -> None:
        self.events = run.events
        self.steps = Steps(run.events)
        self._run = run
        self._stack = stack
        self._copy_of = copy_of
        self._copies: Copies | None = None
        self._own_commands = 0

    async def open(self) -> None:
        run, enter = self._run, self._stack.enter_async_context
        copy = await enter(self._copy_of.take()) if self._copy_of else None
        self.sandbox = await enter(open_sandbox(run.root, run.settings, run.events, copy=copy))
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
        self.snapshots = Snapshots(self.sandbox.files, Path(folder), sandbox=self.sandbox)
        for command in run.settings.setup:
            await self.shell(command, check=True, always=True)
        self.baseline = await self.snapshots.take()

    @asynccontextmanager
    async def worktree(self) -> AsyncIterator[Workspace]:
        self._copies = self._copies or _pool(self.sandbox, self._stack)
        async with AsyncExitStack() as stack:
            workspace = Workspace(self._run, stack, self._copies)
            await workspace.open()
            yield workspace

    @asynccontextmanager
    async def changing(self) -> AsyncIterator[None]:
        """Surrounds everything that could write to the checkout."""
        yield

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
        words = command if isinstance(command, str) else [str(word) for word in command]
        added = {name: str(value) for name, value in (env or {}).items()}

        async def perform() -> ShellResult:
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
        text = self.events.secrets.redact(text)
        data = text.encode()
        path = str(self.sandbox.scratch / f"{hashlib.sha256(data).hexdigest()[:8]}{suffix}")
        await self.sandbox.write(path, data)
        self.events.emit(OutputSaved(path, text))
        return path


@asynccontextmanager
async def open_workspace(run: Run) -> AsyncIterator[Workspace]:
    """On the checkout itself or, in a dry run, on a private copy of it."""
    async with AsyncExitStack() as stack:
        workspace = Workspace(run, stack, _pool(run.root, stack) if run.gate.dry_run else None)
        await workspace.open()
        yield workspace


def _pool(source: Path | Sandbox, stack: AsyncExitStack) -> Copies:
    from flue_client.sandbox.copies import Copies

    copies = Copies(source)
    stack.push_async_callback(copies.close)
    return copies


def _failure(command: str, result: ShellResult) -> str:
    outcome = "timed out" if result.timed_out else f"exited with {result.exit_code}"
    last_lines = as_displayed((result.stderr.strip() or result.stdout)[-2000:]).splitlines()[-3:]
    said = one_line(" ".join(last_lines), 400)
    return f"`{one_line(command)}` {outcome}{f': {said}' if said else '.'}"
