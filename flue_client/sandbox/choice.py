"""Which kind of sandbox a setting names, and what to do where the default cannot work."""

import contextlib
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from flue_client.core.errors import ConfigError
from flue_client.project.settings import Settings, home
from flue_client.sandbox.custody import state_folder

_IMAGE = re.compile(r"[A-Za-z0-9][\w.:/@-]*", re.ASCII)
_MEANT = {
    "auto": ("auto", "bwrap", "bubblewrap", "default", "true", "yes", "on"),
    "none": ("none", "host", "local", "false", "no", "off", "null", "disabled"),
    "docker:IMAGE": ("docker", "docker:", "podman", "container"),
}


def docker_image(sandbox: str) -> str | None:
    """The image that the setting names; None for `auto` and `none`."""
    if sandbox in ("auto", "none"):
        return None
    image = sandbox.removeprefix("docker:")
    if meant := _meant(sandbox.strip().lower()):
        raise ConfigError(f"There is no sandbox {sandbox!r}; did you mean {meant!r}?")
    if not _IMAGE.fullmatch(image):
        raise ConfigError(f"There is no sandbox {sandbox!r}; choose auto, none or docker:IMAGE.")
    return image


def _meant(word: str) -> str | None:
    import difflib

    for kind, spellings in _MEANT.items():
        swapped = any(sorted(word) == sorted(spelling) for spelling in spellings[:1])
        close = word.isalpha() and difflib.get_close_matches(word, spellings[:3], cutoff=0.8)
        if word in spellings or swapped or close:
            return kind
    return None


def sandbox_problem(settings: Settings) -> str | None:
    """Start the chosen sandbox for a moment. Gives the cause and the cure, if that fails."""
    from flue_client.sandbox import bubblewrap, docker

    try:
        image = docker_image(settings.sandbox)
    except ConfigError as error:
        return str(error)
    if image:
        return docker.problem(image)
    return None if settings.sandbox == "none" else bubblewrap.problem()


def choose_sandbox(
    root: Path, settings: Settings, *, ask: Callable[[str], bool] | None
) -> Settings:
    """The settings to run with. `ask` puts a question to the person at the terminal, if any."""
    if docker_image(settings.sandbox) or settings.sandbox == "none" or _is_known_to_work():
        return settings
    problem = sandbox_problem(settings)
    if not problem:
        home().mkdir(parents=True, exist_ok=True)
        proof_file().write_text(_circumstances())
        return settings
    consent = state_folder(root.resolve()) / "runs-on-host"
    if not consent.exists():
        question = (
            f"{problem}\nWithout a sandbox, the model's commands can read and change all that "
            f"you can. Run this repository's workflows on the host? (To undo a yes: rm {consent})"
        )
        if not ask or not ask(question):
            raise ConfigError(problem)
        consent.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        consent.write_text(f"{root}\n")
    return settings.model_copy(update={"sandbox": "none"})


def proof_file() -> Path:
    """Says in which circumstances bubblewrap last worked, to spare later runs the probe."""
    return home() / "bubblewrap-works"


def _is_known_to_work() -> bool:
    with contextlib.suppress(OSError):
        return proof_file().read_text() == _circumstances()
    return False


def _circumstances() -> str:
    program = shutil.which("bwrap") or "bwrap"
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    return f"{program} {os.stat(program).st_mtime} {os.readlink('/proc/self/ns/mnt')} {boot}"
