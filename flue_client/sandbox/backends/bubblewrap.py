"""The default sandbox: namespaces of the host's own kernel, with the host's own tools."""

import os
import shutil
import stat
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from flue_client.sandbox.backend import Backend
from flue_client.sandbox.channel import python_arguments
from flue_client.sandbox.environment import isolated_environment
from flue_client.sandbox.mounts import Mount

_ISOLATION = (
    *("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session"),
    # From a namespace of its own, a command could rename the files that our mounts cover.
    *("--unshare-user", "--disable-userns"),
    # As process 1 the helper cannot be killed from inside, and nothing can outlive it.
    "--as-pid-1",
)
_KERNEL = ("--proc", "/proc", "--dev", "/dev")
# By relative names, since a comma or a colon in a path would be taken for part of the options.
_MOUNT = """
while [ "$1" != -- ]; do
    cd "$1" || exit
    "$0" -n -t overlay -o lowerdir=lower,upperdir=upper,workdir=work,userxattr flue "$2" || exit
    shift 2
done
shift
exec "$@"
"""
_APPARMOR_RULE = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_OTHERWISE = "or pass --sandbox docker:IMAGE, or --sandbox none to run on the host unprotected"


class Bubblewrap(Backend):
    """The back end that starts the helper under `bwrap`."""

    usage = "auto"
    spellings = ("auto", "bwrap", "bubblewrap", "default", "true", "yes", "on")
    program = "bwrap" if sys.platform == "linux" else None

    def command(self, mounts: Sequence[Mount], helper: Path) -> tuple[list[str], dict[str, str]]:
        arguments = [shutil.which("bwrap") or "bwrap", *_ISOLATION, *_KERNEL]
        if layers := [mount for mount in mounts if mount.layer]:
            identity = ["--uid", str(os.getuid()), "--gid", str(os.getgid())]
            arguments = [*_mounting(layers), *arguments, *identity]
        for source, target, writable, layer in mounts:
            if source is None:
                arguments += ["--tmpfs", str(target)]
            elif not layer:  # A layer is mounted already, below a folder that is bound here.
                arguments += ["--bind" if writable else "--ro-bind", str(source), str(target)]
        arguments += ["--remount-ro", "/", "--chdir", "/", os.path.realpath(sys.executable)]
        env = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
        return [*arguments, *python_arguments(helper)], env

    def variables(self, own: Mapping[str, str]) -> dict[str, str]:
        return isolated_environment(None)

    def problem(self) -> str | None:
        return problem()

    def can_overlay(self, layer: Path) -> bool:
        trial = Mount(layer / "work", layer, layer=layer)
        try:
            os.mknod(layer / "upper/whiteout", stat.S_IFCHR, 0)
            os.unlink(layer / "upper/whiteout")
            done = subprocess.run(_mounting([trial]), capture_output=True, env={}, check=False)
        except OSError:
            return False
        return not done.returncode


BACKEND = Bubblewrap


def _mounting(layers: Sequence[Mount]) -> list[str]:
    """The start of a command line that mounts overlays, which bubblewrap 0.8 cannot do itself."""
    unshare, mount = (shutil.which(name) or name for name in ("unshare", "mount"))
    pairs = [str(path) for each in layers for path in (each.layer, each.source)]
    return [unshare, "--map-root-user", "--mount", "/bin/sh", "-c", _MOUNT, mount, *pairs, "--"]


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
