"""The history that a workspace gets: packs of what some refs reach, and of nothing else.

Borrowing the user's objects would show stashes and deleted commits too. Packing takes long in a
large repository, so packs are kept, each on top of the one before.
"""

import json
import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from flue_client.core.locks import locked
from flue_client.core.trees import remove
from flue_client.git.host import PACK_OBJECTS, revisions
from flue_client.git.repository import LocalRepository, scratch_repository

_MOST_PACKS = 24


def link_packs(
    repository: LocalRepository, groups: Iterable[set[str]], kept: Path, objects: Path
) -> None:
    """Put what the tips in `groups` reach in the folder `objects`, using the packs in `kept`.

    The first group is packed by itself, so that it outlasts a rewritten branch in a later one.
    """
    groups = list(groups)
    wanted = set().union(*groups)
    (objects / "pack").mkdir(parents=True)
    with locked(kept):
        shallow = repository.common / "shallow"
        depth = shallow.read_text() if shallow.exists() else ""
        before = _load(kept / "chain.json", depth)
        chain = _still_reached(repository, before, wanted)
        for file in kept.glob("pack-*"):  # First, since git would not replace a damaged one.
            if file.stem not in dict(chain):
                remove(file)
        for group in groups:
            known = {tip for _, tips in chain for tip in tips}
            if new := group - known:
                chain.append((write_indexed_pack(repository, new, known, kept), sorted(new)))
        if chain != before:
            stored = {"depth": depth, "packs": chain, "sizes": _sizes(kept)}
            (kept / "draft").write_text(json.dumps(stored))
            (kept / "draft").replace(kept / "chain.json")
        for file in kept.glob("pack-*"):
            os.link(file, objects / "pack" / file.name)


def write_indexed_pack(
    repository: LocalRepository, wanted: set[str], known: set[str], folder: Path
) -> str:
    """Returns the pack's name."""
    arguments = [word for word in PACK_OBJECTS if word != "--stdout"]
    # Git drafts a pack among its own objects, and cannot move it to another file system.
    with tempfile.TemporaryDirectory(prefix="pack-", dir=folder) as scratch:
        git = scratch_repository(Path(scratch), repository).using(GIT_NO_LAZY_FETCH="1")
        name = git.text(*arguments, f"{folder}/pack", stdin=revisions(wanted, known))
    if repository.config.promisor():  # Git then fetches what is missing, and does not fail.
        (folder / f"pack-{name}.promisor").touch()
    return f"pack-{name}"


def _load(file: Path, depth: str) -> list[tuple[str, list[str]]]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        stored = json.loads(file.read_text())
        if stored["depth"] == depth and stored["sizes"] == _sizes(file.parent):
            return [(name, tips) for name, tips in stored["packs"]]
    return []


def _sizes(kept: Path) -> dict[str, int]:
    return {file.name: file.stat().st_size for file in kept.glob("pack-*")}


def _still_reached(
    repository: LocalRepository, chain: list[tuple[str, list[str]]], wanted: set[str]
) -> list[tuple[str, list[str]]]:
    """The first packs of the chain, up to one that holds something which no wanted tip reaches."""
    if len(chain) > _MOST_PACKS:
        chain = chain[:1]
    if not (moved := {tip for _, tips in chain for tip in tips} - wanted):
        return list(chain)
    present = set(repository.git.existing(moved))
    listing = ("rev-list", "--stdin", "--objects", "--no-object-names", "--filter=tree:0")
    unreached = repository.git.text(*listing, stdin=revisions(present, wanted)).split()
    lost = (moved - present) | set(unreached)
    count = next((at for at, (_, tips) in enumerate(chain) if lost & set(tips)), len(chain))
    return chain[:count]
