"""A sandbox that isolates, from its mounts to the return of its commits."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from pathlib import Path
from typing import Any

import platformdirs

from flue_client.core.errors import ConfigError, ShellError
from flue_client.events import Events, Note
from flue_client.project.settings import Settings, home
from flue_client.sandbox import bubblewrap, docker
from flue_client.sandbox.base import Sandbox
from flue_client.sandbox.channel import HELPER, Channel, start_helper
from flue_client.sandbox.choice import docker_image, proof_file
from flue_client.sandbox.custody import mender_in_waiting, name_for
from flue_client.sandbox.environment import CACHES, isolated_environment
from flue_client.sandbox.git_config import GitConfig
from flue_client.sandbox.guard import INSIDE, Guard
from flue_client.sandbox.hard_links import separate
from flue_client.sandbox.held import Held
from flue_client.sandbox.ledger import Ledger
from flue_client.sandbox.mounts import Mount, configured_mounts, host_tools, masks
from flue_client.sandbox.settle import settle
from flue_client.sandbox.survey import Survey
from flue_client.sandbox.trees import remove


@asynccontextmanager
async def open_isolated(
    root: Path, files: Path, state: Path, settings: Settings, events: Events
) -> AsyncIterator[Sandbox]:
    if Path.home().resolve().is_relative_to(root):
        raise ConfigError(f"{root} holds your home folder; run flue in a project's own folder.")
    image = docker_image(settings.sandbox)
    scratch = Path("/tmp/flue-scratch" if root.is_relative_to("/tmp/flue") else "/tmp/flue")
    last_survey = Survey.load(state / "survey.json")
    survey = last_survey.again(files, skip=home(), hard_links=files == root)
    if survey != last_survey:
        survey.save(state / "survey.json")
    stack = AsyncExitStack()
    try:
        folder, shared = _temporary(stack, "run-", state), _temporary(stack, "flue-", None)
        ledger = Ledger(files, folder, shared, settings.allow_protected_changes)
        ledger.container = f"flue-{os.urandom(6).hex()}" if image else None
        guard = Guard(root, ledger)
        await guard.plan(survey)
        mounts = _all_mounts(guard, settings, scratch)
        if count := separate(files, guard.writable(survey.hard_links)):
            events.emit(Note(f"Hard links out of the checkout were replaced by copies: {count}."))
        ledger.save()
        stack.pop_all()  # From here on, settling removes the two folders.
        stack.enter_context(mender_in_waiting(folder))
        stack.push_async_callback(_settle, ledger, survey, events)
        _make_placeholders(ledger)
        for warning in guard.warnings:
            events.emit(Note(warning, warning=True))
        channel = await _start(stack, mounts, image, ledger.container)
        env, shell = await _environment(channel, settings, image)
        yield Sandbox(
            *(channel, root, files, scratch, shared, env, shell),
            isolated=True,
            repositories=ledger.repositories,
            stand_ins={path: ledger.throwaway(path) for path in ledger.throwaways},
            unseen=guard.unseen(),
            checking_out=nullcontext if files == root else ledger.checking_out,
        )
    finally:
        await _despite_cancellation(stack.aclose())


def _temporary(stack: AsyncExitStack, prefix: str, parent: Path | None) -> Path:
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).resolve()
    stack.callback(remove, folder)
    return folder


def _all_mounts(guard: Guard, settings: Settings, scratch: Path) -> list[Mount]:
    """In the order in which to mount them: outer ones first."""
    root, ledger = guard.root, guard.ledger
    caches = platformdirs.user_cache_path("flue-client") / "packages" / name_for(root)
    caches.mkdir(parents=True, exist_ok=True, mode=0o700)
    empty, git_settings = ledger.folder / "empty", ledger.folder / "gitconfig"
    empty.touch()
    identity = guard.identity or GitConfig(root, ledger.folder).identity()
    git_settings.write_bytes(os.fsencode(identity + "[safe]\n\tdirectory = *\n"))
    host = ([] if ledger.container else host_tools(root)) + configured_mounts(settings.mounts, root)
    private = ("/tmp", "/var/tmp", docker.HOME if ledger.container else Path.home(), scratch)
    covers = masks(host, empty, guard.secret)
    mounts = [
        *(Mount(None, Path(folder)) for folder in private),
        *host,
        *(cover for cover in covers if not cover.target.is_relative_to(root)),
        *guard.mounts,
        Mount(caches, CACHES, writable=True),
        Mount(git_settings, Path("/etc/gitconfig")),
        Mount(ledger.shared, ledger.shared),
        Mount(HELPER, INSIDE / HELPER.name),
    ]
    last_for_each_target = {mount.target: mount for mount in mounts}
    return sorted(last_for_each_target.values(), key=lambda mount: len(mount.target.parts))


def _make_placeholders(ledger: Ledger) -> None:
    for path in ledger.placeholders:
        try:
            if path.endswith("/"):
                (ledger.files / path).mkdir(exist_ok=True)
            else:
                (ledger.files / path).touch()
        except OSError as error:
            raise ConfigError(f"{path} cannot be protected: {error.strerror}.") from None


async def _start(
    stack: AsyncExitStack, mounts: list[Mount], image: str | None, container: str | None
) -> Channel:
    helper = INSIDE / HELPER.name
    if image and container:
        command, env = docker.command(mounts, helper, image, container), dict(os.environ)
    else:
        command = bubblewrap.command(mounts, helper)
        env = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
    try:
        return await stack.enter_async_context(start_helper(command, env))
    except (ShellError, FileNotFoundError) as error:
        if not image:
            proof_file().unlink(missing_ok=True)
            raise ConfigError(bubblewrap.problem() or str(error)) from None
        if isinstance(error, FileNotFoundError):
            raise ConfigError(docker.problem(image)) from None
        raise ConfigError(docker.explain(image, str(error).partition(": ")[2])) from None


async def _environment(
    channel: Channel, settings: Settings, image: str | None
) -> tuple[dict[str, str], str]:
    """The variables of commands, and their shell."""
    if not image:
        return isolated_environment(settings.env, None), shutil.which("bash") or "sh"
    found, _ = await channel.ask("describe")
    variables = found["env"] | {"HOME": str(docker.HOME)}
    return isolated_environment(settings.env, variables), found["shell"]


async def _settle(ledger: Ledger, survey: Survey, events: Events) -> None:
    held = Held()
    await settle(ledger, survey, held)
    for report in held.reports:
        events.emit(report)


async def _despite_cancellation(work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)
    cancelled = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    task.result()
    if cancelled:
        raise cancelled
