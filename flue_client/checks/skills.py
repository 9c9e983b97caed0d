"""Where skills depart from the Agent Skills format. Flue runs them anyway; other tools may not."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from flue_client.checks.problem import Problem
from flue_client.core.errors import ConfigError, nearest
from flue_client.project.skills import Skill, Skills

_LONGEST = {"name": 64, "description": 1024, "compatibility": 500}
_TEXT_FIELDS = (*_LONGEST, "license", "allowed-tools")
_FIELDS = (*_TEXT_FIELDS, "metadata")
_NAME = re.compile(r"[^\W_]+(-[^\W_]+)*")


def skill_problems(skills: Skills) -> Iterator[Problem]:
    for found in skills.files.values():
        if isinstance(found, ConfigError):
            yield Problem.of(found, warning=True)
    for skill in skills.named.values():
        if isinstance(skill, Skill):
            yield from _violations(skill)


def _violations(skill: Skill) -> Iterator[Problem]:
    def at(line: int, message: str) -> Problem:
        return Problem(message, str(skill.path), line, warning=True)

    if skill.path.name != "SKILL.md":
        yield at(1, "the file must be named SKILL.md, with these capitals.")
    if not skill.body:
        yield at(1, "there are no instructions in it.")
    if not skill.front_matter:
        yield at(1, "a skill begins with a name and a description between two `---` lines.")
        return
    try:
        fields, lines = skill.strict_fields()
    except ConfigError as error:
        problem = Problem.of(error)
        hint = " Put quotes around a value that has a colon in it."
        yield at(problem.line or 1, problem.message + hint * ("mapping values" in problem.message))
        return
    for field in ("name", "description"):
        if not fields.get(field):
            yield at(lines.get(field, 1), f"the front matter needs a {field}.")
    for field, value in fields.items():
        if fault := _fault(field, value, skill.path.parent.name):
            yield at(lines.get(field, 1), fault)


def _fault(field: str, value: Any, folder: str) -> str | None:
    if field not in _FIELDS:
        return f"the format has no field {field!r}{nearest(field, _FIELDS)}"
    if not value:
        return None
    if field == "metadata":
        flat = isinstance(value, dict) and all(isinstance(it, str) for it in value.values())
        return None if flat else "metadata must map names to text."
    if not isinstance(value, str):
        return f"{field} must be text, not a list or a map."
    if len(value) > _LONGEST.get(field, len(value)):
        return f"{field} has {len(value)} characters, and may have {_LONGEST[field]}."
    return _fault_of_name(value, folder) if field == "name" else None


def _fault_of_name(name: str, folder: str) -> str | None:
    name, folder = (unicodedata.normalize("NFKC", text) for text in (name, folder))
    if name != name.lower() or not _NAME.fullmatch(name):
        return f"the name {name!r} must be lower-case letters and digits, joined by single hyphens."
    return None if name == folder else f"the name {name!r} must be that of its folder, {folder!r}."
