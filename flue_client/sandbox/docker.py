"""`--sandbox docker:IMAGE`: a container, with the image's tools."""

import asyncio
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from flue_client.sandbox.channel import python_arguments
from flue_client.sandbox.mounts import Mount

HOME = Path("/home/flue")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY")


def command(mounts: Sequence[Mount], helper: Path, image: str, name: str) -> list[str]:
    user, group = os.getuid(), os.getgid()
    arguments = [
        *("docker", "run", "--rm", "--interactive", "--quiet", "--name", name, "--workdir", "/"),
        *("--network", "none", "--cap-drop", "ALL", "--security-opt", "no-new-privileges"),
        *("--user", f"{user}:{group}", "--log-driver", "none", "--no-healthcheck"),
        *("--shm-size", "1g", "--entrypoint", "python3"),
        # The client would copy these from its own settings, passwords and all.
        *(f"--env={spelling}=" for proxy in _PROXIES for spelling in (proxy, proxy.lower())),
    ]
    for source, target, writable in mounts:
        if source is None:
            arguments += ["--tmpfs", f"{target}:exec,uid={user},gid={group},mode=755"]
        else:
            fields = ["type=bind", f"source={source}", f"target={target}"]
            fields += [] if writable else ["readonly"]
            arguments += ["--mount", ",".join('"' + f.replace('"', '""') + '"' for f in fields)]
    return [*arguments, image, *python_arguments(helper)]


def problem(image: str) -> str | None:
    """Why this image cannot serve as a sandbox. Docker fetches it if need be."""
    if not shutil.which("docker"):
        return f"The sandbox {image!r} is a Docker image, but `docker` is not installed."
    probe = ["docker", "run", "--rm", "--quiet", "--network", "none", "--entrypoint", "python3"]
    done = subprocess.run([*probe, image, "-V"], capture_output=True, check=False)
    return explain(image, done.stderr.decode(errors="replace")) if done.returncode else None


def explain(image: str, complaint: str) -> str:
    if '"python3": executable file not found' in complaint:
        return f"The image {image!r} has no python3, which the sandbox needs."
    reason = " ".join(complaint.partition("Run 'docker")[0].split()).rstrip(".")
    return f"Docker could not start the image {image!r}: {reason}."


async def remove_container(name: str) -> None:
    """Make sure that it has ended, whatever became of the client that started it."""
    if shutil.which("docker"):
        command = ["docker", "rm", "--force", name]
        await asyncio.to_thread(subprocess.run, command, capture_output=True, check=False)
