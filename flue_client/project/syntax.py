"""Reading a workflow's code without running it, for `flue ci` and `flue check`."""

import ast
from collections.abc import Iterator
from pathlib import Path


def syntax_nodes(path: Path, root: Path, seen: set[Path]) -> list[ast.AST]:
    """The nodes of a file and of its imports in .flue/. Each file is added to `seen`."""
    return [node for tree in _trees(path, root, seen) for node in ast.walk(tree)]


def _trees(path: Path, root: Path, seen: set[Path]) -> Iterator[ast.AST]:
    seen.add(path)
    yield (tree := ast.parse(path.read_bytes()))
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        module = getattr(node, "module", None)
        for name in [module] if module else [alias.name for alias in node.names]:
            for folder in (path.parent, root / ".flue/lib"):
                top = name.partition(".")[0]
                for file in (folder / f"{top}.py", *sorted((folder / top).rglob("*.py"))):
                    if file.is_file() and file not in seen:
                        yield from _trees(file, root, seen)


def github_calls(nodes: list[ast.AST]) -> set[str]:
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    direct = [node for node in attributes if last_name(node.value) == "github"]
    receivers = {node.value for node in direct}
    if any(node.attr == "github" and node not in receivers for node in attributes):
        # It is handed around under another name.
        return {node.attr for node in attributes if last_name(node.value) not in ("on", "event")}
    return {node.attr for node in direct}


def model_arguments(nodes: list[ast.AST]) -> Iterator[ast.expr]:
    """The `model=` arguments of flue's own calls. Other libraries have them too."""
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        name = last_name(call.func)
        if name in ("skill", "prompt", "session", "stream", "use_model"):
            yield from (word.value for word in call.keywords if word.arg == "model")
        if name == "use_model":
            yield from call.args[:1]


def uses_mcp(nodes: list[ast.AST]) -> bool:
    for node in nodes:
        match node:
            case ast.alias("MCPServer") | ast.Attribute(attr="MCPServer"):
                return True
    return False


def last_name(node: ast.expr) -> str | None:
    return getattr(node, "attr", None) or getattr(node, "id", None)
