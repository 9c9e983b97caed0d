"""Refs, read and written as plain files, so that git need not run where commands can write."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from flue_client.core.trees import Entry, walk

Refs = dict[str, str]
"""Names, HEAD among them, each with an object id or with `ref: ` and another name."""

MAX_REFS_BYTES = 256 * 1024 * 1024
OBJECT_ID = re.compile(r"[0-9a-f]{40}([0-9a-f]{24})?")
_REF_NAME = re.compile(r"(?!.*(\.\.|@\{|\.lock(/|$)|\.$))refs(/(?!\.)[^\0- ~^:?*\[\\\x7f/]+)+")


def read_refs(top: Path, git_dir: str = "") -> Refs:
    """Those in `top / git_dir`, where `git_dir` is empty or ends in a slash. No stash is."""

    def wanted(entry: Entry) -> bool:
        return entry.path.removeprefix(git_dir).partition("/")[0] in ("HEAD", "packed-refs", "refs")

    files = {
        entry.path.removeprefix(git_dir): os.fsdecode(entry.read(MAX_REFS_BYTES))
        for entry in walk(top, wanted, git_dir)
        if entry.is_file
    }
    return valid_refs([*listed_refs(files.pop("packed-refs", "")), *files.items()])


def write_refs(git_dir: Path, refs: Refs) -> None:
    packed = []
    for name, value in refs.items():
        if name == "HEAD" or value.startswith("ref: "):
            (git_dir / name).parent.mkdir(parents=True, exist_ok=True)
            (git_dir / name).write_bytes(os.fsencode(f"{value}\n"))
        else:
            packed.append(f"{value} {name}\n")
    (git_dir / "packed-refs").write_bytes(os.fsencode("".join(packed)))


def listed_refs(text: str) -> list[tuple[str, str]]:
    return [(name, value) for value, _, name in (line.partition(" ") for line in text.split("\n"))]


def valid_refs(pairs: Iterable[tuple[str, str]]) -> Refs:
    refs = {}
    for name, text in pairs:
        value = text.strip()
        symbolic = value.startswith("ref: ") and _REF_NAME.fullmatch(value[5:])
        named = name == "HEAD" or (_REF_NAME.fullmatch(name) and name != "refs/stash")
        if named and (symbolic or OBJECT_ID.fullmatch(value)):
            refs[name] = value
    return refs


def resolve(refs: Mapping[str, str | None], name: str = "HEAD") -> str | None:
    """The object that a name stands for; None on a branch with no commit yet."""
    value = refs.get(name) or ""
    value = refs.get(value.removeprefix("ref: ")) or value
    return value if OBJECT_ID.fullmatch(value) else None


def short_name(name: str) -> str:
    return name.removeprefix("refs/heads/").removeprefix("refs/")


def tips(refs: Mapping[str, str | None]) -> set[str]:
    return {value for value in refs.values() if value and OBJECT_ID.fullmatch(value)}


def commands_to_move(refs: Mapping[str, str | None]) -> list[tuple[tuple[str, ...], str]]:
    """The git commands, each with its input, that give refs these values or delete them."""
    symbolic = {name: value[5:] for name, value in refs.items() if value and " " in value}
    update = ("update-ref", "--no-deref", "-m", "flue", "--stdin")
    # Apart, since git takes no `a/b` beside `a`, nor HEAD beside its branch, in one go.
    groups = (
        [f"update HEAD {refs['HEAD']}"] if "HEAD" in refs.keys() - symbolic.keys() else [],
        [f"delete {name}" for name, value in refs.items() if not value],
        [f"update {n} {v}" for n, v in refs.items() if v and n != "HEAD" and n not in symbolic],
    )
    commands: list[tuple[tuple[str, ...], str]] = [
        (update, "\n".join([*group, ""])) for group in groups if group
    ]
    return commands + [(("symbolic-ref", "-m", "flue", *pair), "") for pair in symbolic.items()]
