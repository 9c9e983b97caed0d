"""The rules for the source's shape that ruff, mypy and import-linter do not hold."""

import ast
import graphlib
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "flue_client"


def parse(package):
    """The syntax tree of each module, by its name."""
    trees = {}
    for path in package.rglob("*.py"):
        parts = path.relative_to(package.parent).with_suffix("").parts
        trees[".".join(parts).removesuffix(".__init__")] = ast.parse(path.read_bytes())
    return trees


@pytest.fixture(scope="module")
def modules():
    return parse(PACKAGE)


def classes(modules):
    for module, tree in modules.items():
        yield from ((module, it) for it in ast.walk(tree) if isinstance(it, ast.ClassDef))


def imports(tree, modules):
    """All that a module names, also inside functions and for type checkers alone."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "Imports are absolute."
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in modules else node.module for name in names)


def find_cycle(modules):
    graph = {name: set(imports(tree, modules)) for name, tree in modules.items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return set(error.args[1])
    return None


def test_no_files_import_each_other(modules):
    assert find_cycle(modules) is None


@pytest.mark.parametrize(
    "way_back",
    [
        "import sample.one",
        "def later():\n    from sample import one",
        "if TYPE_CHECKING:\n    from sample.one import Thing",
    ],
)
def test_a_cycle_is_found(tmp_path, way_back):
    (package := tmp_path / "sample").mkdir()
    (package / "__init__.py").write_text("from sample.two import Other")
    (package / "one.py").write_text("from sample import Other")
    (package / "two.py").write_text(way_back)
    assert find_cycle(parse(package)) == {"sample", "sample.one", "sample.two"}


@pytest.mark.parametrize(
    ("file", "line", "broken"),
    [
        (
            "engine/steps.py",
            "if TYPE_CHECKING: import flue_client.runtime.options",
            "downward only",
        ),
        ("agents/loop.py", "def later(): import flue_client.github.models", "downward only"),
        ("checks/problem.py", "import flue_client.cli.options", "between packages"),
    ],
)
def test_the_linter_refuses_a_wrong_import(tmp_path, file, line, broken):
    shutil.copytree(PACKAGE, tmp_path / PACKAGE.name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    with (tmp_path / PACKAGE.name / file).open("a") as source:
        source.write(f"{line}\n")
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    env = os.environ | {"NO_COLOR": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 1 and f"{broken} BROKEN" in done.stdout


def test_no_two_classes_share_a_name(modules):
    homes = defaultdict(list)
    for module, node in classes(modules):
        homes[node.name.lstrip("_")].append(module)
    assert {name: where for name, where in homes.items() if len(where) > 1} == {}


def test_every_module_and_class_has_a_docstring(modules):
    nodes = modules | {f"{module}.{node.name}": node for module, node in classes(modules)}
    assert [name for name, node in nodes.items() if not ast.get_docstring(node)] == []


def test_few_modules_lie_loose_at_the_top():
    assert len(list(PACKAGE.glob("*.py"))) <= 8
