"""What flue imports is declared, and what it uses of other packages' internals fails safely."""

import ast
import os
import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import dotenv.parser
import pytest

from flue_client import ConfigError
from flue_client.project.settings import load_dotenv
from flue_client.runtime.deferred import TESTED_VERSIONS

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# pytest alone loads the plugin, and _typeshed exists only for type checkers.
NEVER_MISSING = {"flue_client", "pytest", "_typeshed", *sys.stdlib_module_names}
DEFER = "from flue_client.runtime.deferred import defer_sdk; defer_sdk(); import sys, anthropic; "


def normalised(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def imported_packages():
    for path in (ROOT / "flue_client").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((alias.name.partition(".")[0], path) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0], path


def test_every_imported_package_is_declared():
    extras = (needs for name, needs in PROJECT["optional-dependencies"].items() if name != "dev")
    declared = {normalised(each) for needs in (PROJECT["dependencies"], *extras) for each in needs}
    distributions = metadata.packages_distributions()
    undeclared = {
        package: str(path.relative_to(ROOT))
        for package, path in imported_packages()
        if package not in NEVER_MISSING
        and declared.isdisjoint(map(normalised, distributions.get(package, [package])))
    }
    assert undeclared == {}


def output_of(program, **variables):
    command, env = [sys.executable, "-c", program], os.environ | variables
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout


@pytest.fixture
def made_up_sdk(tmp_path):
    """Installs an SDK whose `__init__` does more than import. Gives the folder to import from."""

    def install(version):
        (tmp_path / f"anthropic-{version}.dist-info").mkdir()
        (package := tmp_path / "anthropic").mkdir()
        (package / "_client.py").write_text("Client = 'client'")
        (package / "__init__.py").write_text(
            "from ._client import Client\nComputed = Client.upper()\nprint('whole')"
        )
        return str(tmp_path)

    return install


@pytest.mark.parametrize(
    ("version", "name", "printed"),
    [
        (f"{TESTED_VERSIONS[0]}.7", "Client", ["client"]),
        (f"{TESTED_VERSIONS[0]}.7", "Computed", ["whole", "CLIENT"]),
        (f"{TESTED_VERSIONS[0]}0.0", "Client", ["whole", "client"]),
    ],
    ids=["tested", "a name that is not simply imported", "untested"],
)
def test_the_sdk_loads_whole_unless_a_part_is_known_to_do(made_up_sdk, version, name, printed):
    output = output_of(f"{DEFER}print(anthropic.{name})", PYTHONPATH=made_up_sdk(version))
    assert output.split() == printed


def test_only_a_part_of_the_real_sdk_is_loaded():
    if (version := metadata.version("anthropic")).rpartition(".")[0] not in TESTED_VERSIONS:
        pytest.skip(f"anthropic {version} loads whole; try it in TESTED_VERSIONS of deferred.py")
    count = "print(sum(name.startswith('anthropic.') for name in sys.modules))"
    loaded = int(output_of(f"{DEFER}anthropic.AsyncAnthropic(api_key='made-up'); {count}"))
    assert loaded < sum(file.suffix == ".py" for file in metadata.files("anthropic")) / 2


@pytest.mark.parametrize("change", ["removed", "reshaped"])
def test_dotenv_loads_without_its_internal_parser(repo, monkeypatch, change):
    if change == "removed":
        monkeypatch.delattr(dotenv.parser, "parse_stream")
    else:
        monkeypatch.setattr(dotenv.parser, "parse_stream", lambda stream: [object()])
    repo.write(".env", "GREETING='Hello, ${NAME}'\n")
    assert load_dotenv(repo.root) == {"GREETING": "Hello, ${NAME}"}
    assert os.environ["GREETING"] == "Hello, ${NAME}"
    for bad in ("NO_VALUE\n", "NUL=a\0b\n"):
        repo.write(".env", bad)
        with pytest.raises(ConfigError, match="NAME=value"):
            load_dotenv(repo.root)
