"""The start of a resume: check that the checkout is the run's own, and take it back to the start.

Each replayed step then makes its changes again, so that the checkout follows the workflow.
"""

import os
from collections.abc import Iterable, Mapping

from flue_client.errors import ConfigError
from flue_client.events import CheckoutFound, Events, Note
from flue_client.git import GitError
from flue_client.record.checkpoints import EMPTY_TREE, Checkpoints, unquoted
from flue_client.record.git_state import HEAD, PREFIX, STAGED, branch_of
from flue_client.record.history import History
from flue_client.record.worktree import BULK, Version, is_followed
from flue_client.settings import home

Versions = dict[str, Version]
_FREE_TO_EDIT = "AGENTS.md"


async def rewind(checkpoints: Checkpoints, history: History, events: Events) -> None:
    if not history.found:
        return
    start = await _starting_state(checkpoints, history.found)
    now, end = await checkpoints.current(), dict(start)
    known: dict[str, set[Version]] = {}
    for change in history.changes_since_found:
        for path, (old, new) in unquoted(change.versions).items():
            if path not in known:
                start[path] = old
            known.setdefault(path, {old}).add(new)
            end[path] = new
    for change in history.changes_since_found[-1:]:
        for path, (old, _) in unquoted(change.versions).items() if change.restoring else ():
            if now.get(path) == old:  # The last resume died before it got to this one.
                end[path] = old

    ignored_at_first = unquoted(dict.fromkeys(history.found.ignored)).keys()
    # Ignored files are the run's only if it touched them, or may just have made them.
    bystanders = (checkpoints.files.ignored | ignored_at_first) - known.keys()
    if history.cut_short:
        bystanders &= ignored_at_first
    files = {
        path
        for path in now.keys() | end.keys()
        if is_followed(path)
        and not path.startswith(PREFIX)
        and path not in bystanders
        and BULK not in (now.get(path), end.get(path))
    }
    if now.get(_FREE_TO_EDIT) not in known.get(_FREE_TO_EDIT, ()):
        checkpoints.left_alone.add(_FREE_TO_EDIT)
    files.discard(_FREE_TO_EDIT)
    absent = {path for path in ignored_at_first if path not in now}
    is_fresh = not _differing(files - absent, now, start)
    edited = [] if is_fresh else _differing(files, now, end)
    moved = [
        path
        for path, versions in known.items()
        if path.startswith(PREFIX) and now.get(path) not in {None, *versions}
    ]
    if any("git" in call for call in history.cut_short.values()):
        created = {branch_of(now)} - end.keys()
        moved = _differing({HEAD, STAGED, branch_of(end), *created, *moved}, now, end)
    elif moved:
        raise _refusal(path.removeprefix(PREFIX) for path in moved)
    if edited and not history.cut_short:
        raise _refusal(edited)
    if edited:
        await _save_patch(checkpoints, {path: end.get(path) for path in edited}, events)
    for path in moved:
        if path not in (HEAD, STAGED) and now.get(path):
            events.emit(Note(f"{path.removeprefix(PREFIX)} goes back; it was at {now[path]}."))
    target = {path: start.get(path) for path in (*known, *edited, *moved) if path not in absent}
    await checkpoints.bring_to(target, history.bundles, insist=False)


async def _starting_state(checkpoints: Checkpoints, found: CheckoutFound) -> Versions:
    try:
        committed = await checkpoints.files.listing(found.commit or EMPTY_TREE)
    except GitError:
        raise ConfigError(
            f"The run began at commit {found.commit}, which this checkout lacks; "
            "fetch it and check it out."
        ) from None
    return committed | unquoted(found.files)


def _differing(
    paths: Iterable[str], one: Mapping[str, Version], other: Mapping[str, Version]
) -> list[str]:
    return sorted(path for path in paths if one.get(path) != other.get(path))


def _refusal(paths: Iterable[str]) -> ConfigError:
    names = list(paths)
    listed = ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
    return ConfigError(
        f"The checkout differs from what the run left in {listed}; "
        "put those changes aside to resume, or start a new run."
    )


async def _save_patch(checkpoints: Checkpoints, recorded: Versions, events: Events) -> None:
    missing = await checkpoints.unavailable(recorded)
    patch = await checkpoints.files.patch_from(recorded | dict.fromkeys(missing))
    path = home() / "patches" / f"interrupted-{os.urandom(4).hex()}.patch"
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.write_bytes(patch)
    told = "The run died inside a command, so the changes since its last finished one are undone"
    events.emit(Note(f"{told}; they are kept in {path}.", warning=True))
