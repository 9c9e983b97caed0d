"""Skills in the Agent Skills format, read once, before any step can change them."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from flue_client.core.errors import ConfigError, nearest
from flue_client.project.files import parse_yaml, read_project_file
from flue_client.project.links import check_links

SKILLS_FOLDER = ".agents/skills"
_FRONT_MATTER = re.compile(
    r"\A\s*---[ \t]*\n((?:[ \t]*(?:#.*)?\n)*(?:[\w\"'-]+[ \t]*:.*\n(?:.*\n)*?)?)"
    r"(?:---|\.\.\.)[ \t]*$",
    re.MULTILINE,
)
_FIELD = re.compile(r"^([\w-]+)[ \t]*:[^\S\n]*(.*?)[ \t]*$", re.MULTILINE)


@dataclass(frozen=True)
class Skill:
    """One Markdown file under .agents/skills/."""

    path: PurePosixPath
    """From the repository's root."""
    text: str

    @cached_property
    def front_matter(self) -> re.Match[str] | None:
        return _FRONT_MATTER.match(self.text)

    @property
    def body(self) -> str:
        return self.text[self.front_matter.end() if self.front_matter else 0 :].strip()

    def strict_fields(self) -> tuple[dict[str, Any], dict[str, int]]:
        """The front matter and the line of each field. Raises `ConfigError` if it is not YAML."""
        if not self.front_matter:
            return {}, {}
        first_line = self.text.count("\n", 0, self.front_matter.start(1)) + 1
        fields, lines = parse_yaml(self.front_matter[1], str(self.path), first_line)
        return (fields, lines) if isinstance(fields, dict) else ({}, {})

    @cached_property
    def fields(self) -> dict[str, Any]:
        try:
            return self.strict_fields()[0]
        except ConfigError:
            # People write `description: Use when: ...`, which other tools accept too.
            return dict(_FIELD.findall(self.front_matter[1] if self.front_matter else ""))


class Skills:
    """All the skills of a repository."""

    def __init__(self, root: Path) -> None:
        self.files: dict[str, Skill | ConfigError] = {}
        """By path under the skills folder. A file that cannot be read fails only its own users."""
        top = root / SKILLS_FOLDER
        check_links(root, top)
        for folder, subfolders, names in os.walk(top, followlinks=True):
            subfolders[:] = sorted(name for name in subfolders if _worth_entering(folder, name))
            for name in list(subfolders):
                try:
                    check_links(root, Path(folder, name))
                except ConfigError as error:
                    subfolders.remove(name)
                    self.files[Path(folder, name, "SKILL.md").relative_to(top).as_posix()] = error
            for name in sorted(name for name in names if name.lower().endswith(".md")):
                key = Path(folder, name).relative_to(top).as_posix()
                path = PurePosixPath(SKILLS_FOLDER, key)
                try:
                    self.files[key] = Skill(path, read_project_file(root, path))
                except ConfigError as error:
                    self.files[key] = error

    @cached_property
    def named(self) -> dict[str, Skill | ConfigError]:
        """Each SKILL.md, by its folder."""
        parts = ((key.rpartition("/"), skill) for key, skill in self.files.items())
        return {folder: skill for (folder, _, name), skill in parts if name.lower() == "skill.md"}

    def get(self, name: str) -> Skill:
        """Find a skill: `triage` is that folder's SKILL.md, and `triage/diagnose.md` that file."""
        key = PurePosixPath(name).as_posix().removeprefix(f"{SKILLS_FOLDER}/")
        found = self.named.get(key) or self.files.get(key) or self.files.get(f"{key}.md")
        found = found or self._by_declared_name(key)
        if isinstance(found, ConfigError):
            raise found
        if found is None:
            hint = nearest(key, {*self.named, *self.files})
            raise ConfigError(f"There is no skill {name!r} in {SKILLS_FOLDER}{hint}")
        if not found.body:
            raise ConfigError(f"{found.path} has no instructions in it.")
        return found

    def _by_declared_name(self, name: str) -> Skill | None:
        skills = (skill for skill in self.named.values() if isinstance(skill, Skill))
        found = [skill for skill in skills if skill.fields.get("name") == name]
        if len(found) > 1:
            raise ConfigError(f"Both {found[0].path} and {found[1].path} are named {name!r}.")
        return found[0] if found else None


def read_agents_md(root: Path) -> str | None:
    """The repository's notes for every model, if it has any."""
    return read_project_file(root, "AGENTS.md") if (root / "AGENTS.md").is_file() else None


def _worth_entering(folder: str, name: str) -> bool:
    if name.startswith(".") or name == "node_modules":
        return False
    path = Path(folder, name)
    if not path.is_symlink():
        return True
    target = path.resolve()
    return not any(above.resolve() == target for above in path.parents)
