"""How a repository installs its dependencies and runs its tests, judged by its files."""

import json
import re
import shlex
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from flue_client.core.errors import ConfigError
from flue_client.project.files import read_project_file

_SETUP_PYTHON = "actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c"  # v6.0.0
_SETUP_NODE = "actions/setup-node@249970729cb0ef3589644e2896645e5dc5ba9c38"  # v6.5.0
_SETUP_GO = "actions/setup-go@44694675825211faa026b3c33043df3e48a5fa00"  # v6.0.0
# The sandbox's home is its own, so the user's .venv is left alone.
_VENV = "~/.flue-venv"
_FOR_TESTS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = re.compile(
    r"requirements([-_/](tests?|dev))?\.txt|(tests?|dev)[-_/]requirements\.txt"
)
_NODE_INSTALLS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "package-lock.json": "npm ci",
}
_COMMENTS = {
    "setup": "These run before the first command. One with `inputs` runs again when those change.",
    "setup_network": "What `setup` may connect to: python, node, rust, go, or a host's name.",
    "env": "Variables for every command. The model can read them, so put no secret here.",
    "ci": "For the Actions job. Run `flue ci` after a change.",
}


@dataclass(frozen=True)
class Ecosystem:
    """The settings that `flue init` suggests for one language or package manager."""

    network: list[str] = field(default_factory=list)
    setup: list[dict[str, object]] = field(default_factory=list)
    test: str | None = None
    steps: list[dict[str, Any]] = field(default_factory=list)
    """They put its tools on an Actions runner."""
    env: dict[str, str] = field(default_factory=dict)

    def __add__(self, other: "Ecosystem") -> "Ecosystem":
        return Ecosystem(
            self.network + other.network,
            self.setup + other.setup,
            " && ".join(filter(None, [self.test, other.test])) or None,
            self.steps + other.steps,
            self.env | other.env,
        )


def find_ecosystem(root: Path) -> Ecosystem:
    """All that the root's files point to, taken together."""
    found = (find(root) for find in (_python, _node, _rust, _go))
    return sum(filter(None, found), Ecosystem())


def config_text(ecosystem: Ecosystem) -> str:
    settings = {
        "setup": ecosystem.setup,
        "setup_network": ecosystem.network,
        "env": ecosystem.env,
        "ci": {"setup": ecosystem.steps},
    }
    return "\n".join(
        f"# {_COMMENTS[key]}\n{yaml.safe_dump({key: value}, sort_keys=False, width=1000)}"
        for key, value in settings.items()
    )


def _python(root: Path) -> Ecosystem | None:
    manifest = _manifest(root, "pyproject.toml", tomllib.loads)
    files = (path for pattern in ("*.txt", "*/*.txt") for path in root.glob(pattern))
    listed = sorted(filter(_REQUIREMENTS.fullmatch, (str(it.relative_to(root)) for it in files)))
    packaged = bool(manifest.keys() & {"project", "build-system"}) or (root / "setup.py").exists()
    if not (packaged or listed):
        return None
    version = {"python-version": "3.x"}
    if (root / ".python-version").exists():
        version = {"python-version-file": ".python-version"}
    extras = _for_tests(manifest.get("project", {}).get("optional-dependencies", {}))
    groups = _for_tests(manifest.get("dependency-groups", {}))
    wanted = ["-e", f".[{extras[0]}]" if extras else "."] if packaged else []
    wanted += ["--group", groups[0]] if groups else []
    wanted += [word for name in listed for word in ("-r", name)]
    setup = [
        # --group is newer than the pip that many Pythons come with.
        f"python3 -m venv --clear {'--upgrade-deps ' * bool(groups)}{_VENV}",
        f"{_VENV}/bin/pip install -q {shlex.join(wanted)} pytest",
    ]
    if (root / "uv.lock").exists():
        chosen = [f"--extra={name}" for name in extras[:1]] + [f"--group={n}" for n in groups[:1]]
        setup = [
            " ".join([f"UV_PROJECT_ENVIRONMENT={_VENV} uv sync -q --frozen", *chosen]),
            f"uv pip install -q --python {_VENV} pytest",
        ]
    steps = [{"uses": _SETUP_PYTHON, "with": version}]
    test = f"{_VENV}/bin/python -m pytest -q"
    inputs = _present(root, "pyproject.toml", "setup.py", "setup.cfg", "uv.lock", *listed)
    entries = [_saved(" && ".join(setup), inputs)]
    return Ecosystem(["python"], entries, test, steps, {"PYTHONDONTWRITEBYTECODE": "1"})


def _for_tests(named: dict[str, object]) -> list[str]:
    return [name for name in _FOR_TESTS if name in named]


def _node(root: Path) -> Ecosystem | None:
    if not (root / "package.json").exists():
        return None
    lock = _first(root, *_NODE_INSTALLS)
    install = _NODE_INSTALLS[lock] if lock else "npm install --no-package-lock"
    if lock == "yarn.lock" and (root / ".yarnrc.yml").exists():
        install = "yarn install --immutable"
    manager = install.split()[0]
    pinned = _first(root, ".nvmrc", ".node-version")
    version = {"node-version-file": pinned} if pinned else {"node-version": "lts/*"}
    steps: list[dict[str, Any]] = [
        {"uses": _SETUP_NODE, "with": {**version, "package-manager-cache": False}}
    ]
    if manager != "npm":
        steps.append({"run": f"npm install --global {manager}"})
    script = (_manifest(root, "package.json", json.loads).get("scripts") or {}).get("test")
    tested = script and "no test specified" not in script
    inputs = ["**/package.json", *_present(root, *_NODE_INSTALLS, ".npmrc", ".yarnrc.yml")]
    return Ecosystem(
        ["node"], [_saved(install, inputs)], f"{manager} test" if tested else None, steps
    )


def _rust(root: Path) -> Ecosystem | None:
    if not (root / "Cargo.toml").exists():
        return None
    # Toolchains are read-only in the sandbox, so the job installs the one that is needed.
    pinned = _first(root, "rust-toolchain.toml", "rust-toolchain")
    steps = [{"run": "rustup toolchain install" if pinned else "rustup update stable"}]
    setup = [_saved("cargo fetch", ["**/Cargo.toml", *_present(root, "Cargo.lock")])]
    return Ecosystem(["rust"], setup, "cargo test --workspace -q", steps)


def _go(root: Path) -> Ecosystem | None:
    if not (root / "go.mod").exists():
        return None
    steps = [{"uses": _SETUP_GO, "with": {"go-version-file": "go.mod", "cache": False}}]
    setup = [_saved("go mod download", _present(root, "go.mod", "go.sum"))]
    return Ecosystem(["go"], setup, "go test ./...", steps)


def _saved(command: str, inputs: list[str]) -> dict[str, object]:
    return {"run": command, "inputs": inputs}


def _present(root: Path, *names: str) -> list[str]:
    return [name for name in names if (root / name).exists()]


def _first(root: Path, *names: str) -> str | None:
    return next(iter(_present(root, *names)), None)


def _manifest(root: Path, name: str, parse: Callable[[str], Any]) -> dict[str, Any]:
    if not (root / name).exists():
        return {}
    try:
        return dict(parse(read_project_file(root, name)))
    except (ValueError, TypeError, RecursionError) as error:
        raise ConfigError(f"{name} is not valid: {error}.") from None
