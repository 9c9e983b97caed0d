"""A workspace's start: putting it on record, and going back to it when the run is resumed."""

import tempfile
from pathlib import Path

from flue_client.core.tasks import in_thread
from flue_client.core.trees import holder, split_path
from flue_client.project.protected import CODE_FOLDERS
from flue_client.workspace import diffs
from flue_client.workspace.contents import Contents
from flue_client.workspace.filling import Filled
from flue_client.workspace.git_state import MERGE_FILES, STAGED, names_in, whole_index
from flue_client.workspace.history import CheckoutHistory
from flue_client.workspace.listing import FileState, files_in, version_in
from flue_client.workspace.recorder import Recorder
from flue_client.workspace.versions import (
    BULK,
    GIT,
    Versions,
    has_content,
    is_file,
    is_git_state,
    unquoted,
)

MOST_START_FILES = 2000
MOST_START_BYTES = 32 * 1024 * 1024
MOST_START_FILE_BYTES = 8 * 1024 * 1024
_READ_FROM_DISK = (*CODE_FOLDERS, "AGENTS.md")


def keep_start(filled: Filled, contents: Contents, *, with_ignored: bool) -> Versions:
    """Add the uncommitted files to the record, the least nested first, and give their versions."""
    paths = filled.uncommitted | (filled.private.keys() if with_ignored else set())
    versions: Versions = {}
    count = total = 0
    for path in sorted(
        paths, key=lambda path: (path not in filled.uncommitted, path.count("/"), path)
    ):
        *_, version, size = filled.private.get(path) or (None, 0)
        fits = count < MOST_START_FILES and total + size <= MOST_START_BYTES
        if version and not (fits and size <= MOST_START_FILE_BYTES):
            versions[path] = BULK
        else:
            versions[path], count, total = version, count + 1, total + size
    with tempfile.TemporaryDirectory(dir=contents.git.directory) as folder:
        contents.export(versions, Path(folder))
        for path, kept in versions.items():
            contents.keep_file(kept, Path(folder), path)
    return {path: version for path, version in versions.items() if path in filled.uncommitted}


async def return_to_start(recorder: Recorder, filled: Filled, history: CheckoutHistory) -> None:
    """Take a copy of the checkout back to how the first attempt found it.

    Workflows and skills stay as they are on disk, and so does what the record does not hold.
    """
    assert history.found
    commit, tracker = history.found.commit, recorder.tracker
    unrecorded = [path for path, version in history.start.items() if version == BULK]
    as_on_disk = {*_READ_FROM_DISK, *unrecorded}
    wanted = {path: each for path, each in history.start.items() if not holder(path, as_on_disk)}
    wanted = dict.fromkeys(GIT + name for name in MERGE_FILES) | wanted
    later = {path for path in filled.uncommitted - wanted.keys() if not holder(path, as_on_disk)}
    wanted |= {
        path: state[2] for top in as_on_disk for path, state in files_in(tracker.listing, top)
    }
    committed = await in_thread(recorder.contents.git.existing, [f"{commit}:{p}" for p in later])
    if commit and (committed or commit != filled.commit):
        await recorder.sandbox.git().run("read-tree", "--reset", "-u", commit)
        await recorder.take_as_given()
    await recorder.put(wanted)
    await recorder.take_as_given()
    if added := {path for path in later if f"{commit}:{path}" not in committed}:
        # By the rules of the start, under which they may have been there all along.
        added -= await in_thread(diffs.ignored, added, tracker, recorder.contents)
        await recorder.put(dict.fromkeys(added))
        await recorder.take_as_given()


def recorded_files(history: CheckoutHistory) -> dict[str, FileState]:
    """The user's uncommitted files, as the first attempt found them."""
    files = unquoted(history.found.files) if history.found else {}
    return {
        p: (0, 0, str(each), 0) for p, each in files.items() if is_file(p) and has_content(each)
    }


def check_nothing_else_changed(filled: Filled, history: CheckoutHistory) -> None:
    """For a workspace that is the user's own folder, before the run's changes are taken out."""
    from flue_client.workspace.applying import refuse_differences

    known = {*history.start.items(), *history.versions_seen}
    if any(split_path(path)[1] == ".gitignore" for path, _ in history.versions_seen):
        return  # What was ignored at the start may not be now.
    unrecorded = {*_READ_FROM_DISK, *(path for path, version in known if version == BULK)}
    now = {
        p: version_in(filled.listing, p) for p in filled.uncommitted if not holder(p, unrecorded)
    }
    refuse_differences([path for path, _ in now.items() - known])


def check_start(recorder: Recorder, history: CheckoutHistory) -> None:
    """For the same workspace afterwards, where recorded changes would overwrite the user's."""
    from flue_client.workspace.applying import refuse_differences

    changed = {path for path, version in history.versions_seen if version != BULK}
    if any(map(is_git_state, changed)):
        changed |= {f"{GIT}HEAD", GIT + STAGED}
    now = recorder.versions(path for path in changed if not path.endswith("/"))
    differing = {path for path in now if now[path] != history.start.get(path)}
    if differing == {GIT + STAGED}:  # Older records describe the same index in another form.
        states = (names_in("", each) for each in (history.start, recorder.git_versions()))
        indexes = (whole_index(each, recorder.contents.git, recorder.contents) for each in states)
        was, now_is = ({p: entry for p, entry in each.items() if entry} for each in indexes)
        differing = {path for path in was | now_is if was.get(path) != now_is.get(path)}
    refuse_differences(differing)
