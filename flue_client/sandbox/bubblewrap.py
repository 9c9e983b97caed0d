"""The default sandbox: namespaces of the host's own kernel, with the host's own tools."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from flue_client.sandbox.channel import python_arguments
from flue_client.sandbox.mounts import Mount

_ISOLATION = (
    *("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session"),
    # From a namespace of its own, a command could rename the files that our mounts cover.
    *("--unshare-user", "--disable-userns"),
    # As process 1 the helper cannot be killed from inside, and nothing can outlive it.
    "--as-pid-1",
)
_KERNEL = ("--proc", "/proc", "--dev", "/dev")
_APPARMOR_RULE = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_OTHERWISE = "or pass --sandbox docker:IMAGE, or --sandbox none to run on the host unprotected"


def command(mounts: Sequence[Mount], helper: Path) -> list[str]:
    arguments = [shutil.which("bwrap") or "bwrap", *_ISOLATION, *_KERNEL]
    for source, target, writable in mounts:
        if source is None:
            arguments += ["--tmpfs", str(target)]
        else:
            arguments += ["--bind" if writable else "--ro-bind", str(source), str(target)]
    python = os.path.realpath(sys.executable)
    return [*arguments, "--remount-ro", "/", "--chdir", "/", python, *python_arguments(helper)]


def problem() -> str | None:
    """Why bubblewrap cannot work here, and what mends it."""
    if sys.platform != "linux":
        return f"The default sandbox needs Linux; use a Linux machine, {_OTHERWISE}."
    if not (program := shutil.which("bwrap")):
        return f"bubblewrap is not installed; run `{_install_command()}`, {_OTHERWISE}."
    probe = [program, *_ISOLATION, "--ro-bind", "/", "/", *_KERNEL, "/bin/sh", "-c", ":"]
    done = subprocess.run(probe, stdin=subprocess.DEVNULL, capture_output=True, env={}, check=False)
    if not done.returncode:
        return None
    reason = " ".join(done.stderr.decode(errors="replace").split()).rstrip(".")
    if "--disable-userns" in reason:
        return f"bubblewrap is too old or setuid; install 0.8 or later, not setuid, {_OTHERWISE}."
    return f"bubblewrap cannot start ({reason}); {_remedy()}, {_OTHERWISE}."


def _install_command() -> str:
    installers = {"dnf": "dnf install", "pacman": "pacman -S", "apk": "apk add"}
    found = next((line for name, line in installers.items() if shutil.which(name)), None)
    return f"sudo {found or 'apt-get install'} bubblewrap"


def _remedy() -> str:
    if any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv"))):
        options = (f"--security-opt {n}=unconfined" for n in ("seccomp", "apparmor", "systempaths"))
        return f"start this container with `{' '.join(options)}`"
    if _APPARMOR_RULE.exists() and _APPARMOR_RULE.read_text().strip() == "1":
        return f"run `sudo sysctl kernel.{_APPARMOR_RULE.name}=0`"
    return "allow user namespaces with `sudo sysctl user.max_user_namespaces=15000`"
