"""Reading the text and YAML files that people write."""

import re
from pathlib import Path, PurePath
from typing import Any

from flue_client.core.errors import ConfigError
from flue_client.project.links import check_links

MAX_FILE_BYTES = 1024 * 1024
MAX_YAML_DEPTH = 50


def read_project_file(root: Path, name: str | PurePath) -> str:
    """Read a text file of the checkout, unless a link leads to one that is private."""
    check_links(root, root / name)
    return read_text(root / name, str(name))


def read_text(path: Path, shown_as: str) -> str:
    """A UTF-8 file, without its byte order mark and with plain newlines."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ConfigError(f"{shown_as} is larger than the limit of 1 MiB.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(
            f"{shown_as}:{line}: this is not UTF-8; save the file as UTF-8."
        ) from None
    except OSError as error:
        raise ConfigError(f"{shown_as} cannot be read: {error.strerror}.") from None


def parse_yaml(text: str, shown_as: str, first_line: int = 1) -> tuple[Any, dict[str, int]]:
    """The document with every scalar as it was typed, and the line of each top-level key.

    Scalars stay text, so that `3.10`, `no` and `007` reach Pydantic unspoiled.
    """
    import yaml

    def refuse(node: yaml.Node, problem: str) -> ConfigError:
        return ConfigError(f"{shown_as}:{node.start_mark.line + first_line}: {problem}.")

    # Pasted from a web page, it looks like a space but makes YAML read something else.
    if pasted := re.search(r"^ *(?:[\w-]+:|-)?\xa0", text, re.MULTILINE):
        line = text.count("\n", 0, pasted.end()) + first_line
        raise ConfigError(f"{shown_as}:{line}: this has a non-breaking space; type a plain one.")

    # Aliases can make a small file huge.
    values_left, characters_left = MAX_FILE_BYTES // 10, 2 * MAX_FILE_BYTES

    def build(node: yaml.Node, depth: int) -> Any:
        nonlocal values_left, characters_left
        values_left -= 1
        if depth > MAX_YAML_DEPTH or values_left < 0:
            raise refuse(node, "this is nested too deeply or holds too many values")
        if isinstance(node, yaml.SequenceNode):
            return [build(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.ScalarNode):
            characters_left -= len(node.value)
            if characters_left < 0:
                raise refuse(node, "its aliases make this file larger than 2 MiB; use fewer")
            return None if node.tag.endswith(":null") else node.value
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, item in node.value:
            value = build(item, depth + 1)
            if key.tag.endswith(":merge") and isinstance(value, dict):
                merged |= value
            elif not isinstance(key, yaml.ScalarNode):
                raise refuse(key, "a key must be plain text")
            elif key.value in own:
                raise refuse(key, f"{key.value!r} is given twice")
            else:
                build(key, depth + 1)  # A key can be an alias too.
                own[key.value] = value
        return merged | own

    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = (error.problem_mark.line if error.problem_mark else 0) + first_line
        raise ConfigError(f"{shown_as}:{line}: this is not valid YAML ({error.problem}).") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + first_line
        raise ConfigError(f"{shown_as}:{line}: YAML allows no control character.") from None
    except RecursionError:
        raise ConfigError(f"{shown_as} is nested too deeply.") from None
    if root is None:
        return None, {}
    document = build(root, 0)
    pairs = root.value if isinstance(root, yaml.MappingNode) else []
    return document, {key.value: key.start_mark.line + first_line for key, _ in pairs}
