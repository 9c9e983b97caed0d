"""Who takes part, and how each is installed and started."""

import shutil
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).parent / "programs"

OURS, OURS_ON_OLD_PYTHON = "flue-client", "flue-client-3.11"
PEERS = ("agent-sdk", "agent-sdk-lean", "pydantic-ai", "flue-2")
NAMES = (OURS, OURS_ON_OLD_PYTHON, *PEERS, "bare-loop")

_PYTHON_PEERS = ("claude-agent-sdk==0.2.205", "pydantic-ai-slim[anthropic]==2.85.0")
_NODE_PEERS = ("@flue/runtime@2.0.3", "@earendil-works/pi-ai@0.83.0")
_QUIET_CLAUDE = dict.fromkeys(
    (
        *("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "CLAUDE_AGENT_SDK_SKIP_VERSION_CHECK"),
        *("DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "DISABLE_AUTOUPDATER"),
    ),
    "1",
)


@dataclass(frozen=True)
class Contender:
    name: str
    command: list[str | Path]
    """The task is added as its last word."""
    env: Mapping[str, str] = field(default_factory=dict)


def contenders(folder: Path) -> list[Contender]:
    def python(program: str, *arguments: str) -> list[str | Path]:
        return [folder / "python-peers/bin/python", PROGRAMS / program, *arguments]

    def ours(name: str) -> Contender:
        return Contender(name, [folder / name / "bin/flue", "run", "benchmark", "--task"])

    return [
        ours(OURS),
        ours(OURS_ON_OLD_PYTHON),
        Contender("agent-sdk", python("agent_sdk.py", "default"), _QUIET_CLAUDE),
        Contender("agent-sdk-lean", python("agent_sdk.py", "lean"), _QUIET_CLAUDE),
        Contender("pydantic-ai", python("pydantic_agent.py"), {"PYDANTIC_AI_NO_BANNER": "1"}),
        Contender(
            "flue-2",
            [shutil.which("node") or "node", folder / "flue-2/flue2.mjs"],
            # Node's counterpart of the compiled bytecode that the others have.
            {"NODE_COMPILE_CACHE": str(folder / "flue-2/compiled")},
        ),
        Contender("bare-loop", python("bare_loop.py")),
    ]


def install(folder: Path, names: list[str], python: str, old_python: str) -> None:
    """The peers are installed once; flue-client afresh, from a wheel of the checkout."""
    for name, interpreter in ((OURS, python), (OURS_ON_OLD_PYTHON, old_python)):
        if name in names:
            pip_install(folder / name, interpreter, "--reinstall-package=flue-client", CHECKOUT)
    if {"agent-sdk", "agent-sdk-lean", "pydantic-ai", "bare-loop"} & {*names}:
        pip_install(folder / "python-peers", python, *_PYTHON_PEERS)
    if "flue-2" in names:
        once(folder / "flue-2", lambda target: npm_install(target, *_NODE_PEERS))
        shutil.copy(PROGRAMS / "flue2.mjs", folder / "flue-2")


def pip_install(venv: Path, python: str, *arguments: str | Path) -> None:
    if not venv.exists():
        subprocess.run(["uv", "venv", "--quiet", "--python", python, venv], check=True)
    options = ["--quiet", "--compile-bytecode", "--link-mode=copy"]
    subprocess.run(["uv", "pip", "install", *options, "--python", venv, *arguments], check=True)


def npm_install(target: Path, *packages: str) -> None:
    subprocess.run(["npm", "install", "--silent", "--prefix", target, *packages], check=True)


def once(target: Path, make: Callable[[Path], None]) -> Path:
    """Fill a folder, unless an earlier run got to the end of that."""
    done = target.with_name(f"{target.name}.done")
    if not (done.exists() and target.exists()):
        shutil.rmtree(target, ignore_errors=True)
        target.mkdir(parents=True)
        make(target)
        done.touch()
    return target
