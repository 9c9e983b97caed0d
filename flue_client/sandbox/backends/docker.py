"""`--sandbox docker:IMAGE`: a container, with the image's tools."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from flue_client.sandbox.backend import Backend
from flue_client.sandbox.channel import Channel, python_arguments
from flue_client.sandbox.environment import isolated_environment
from flue_client.sandbox.mounts import Mount

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY")
_RUN = ("docker", "run", "--rm", "--quiet", "--network", "none", "--entrypoint", "python3")


class Docker(Backend):
    """The back end that starts the helper in a container of the image in its argument.

    The container ends with the helper, and so with the runner.
    """

    usage = "docker:IMAGE"
    spellings = ("docker", "docker:", "podman", "container")
    program = "docker"
    uses_host_tools = False

    @property
    def home(self) -> Path:
        return Path("/home/flue")

    def command(self, mounts: Sequence[Mount], helper: Path) -> tuple[list[str], dict[str, str]]:
        user, group = os.getuid(), os.getgid()
        arguments = [
            *(*_RUN, "--interactive", "--workdir", "/", "--shm-size", "1g"),
            *("--cap-drop", "ALL", "--security-opt", "no-new-privileges"),
            *("--user", f"{user}:{group}", "--log-driver", "none", "--no-healthcheck"),
            # The client would copy these from its own settings, passwords and all.
            *(f"--env={spelling}=" for proxy in _PROXIES for spelling in (proxy, proxy.lower())),
        ]
        for mount in mounts:
            if mount.source is None:
                arguments += ["--tmpfs", f"{mount.target}:exec,uid={user},gid={group},mode=755"]
            else:
                fields = ["type=bind", f"source={mount.source}", f"target={mount.target}"]
                fields += [] if mount.writable else ["readonly"]
                arguments += ["--mount", ",".join('"' + f.replace('"', '""') + '"' for f in fields)]
        return [*arguments, self.argument, *python_arguments(helper)], dict(os.environ)

    async def describe(self, channel: Channel) -> tuple[dict[str, str], str]:
        found, _ = await channel.ask("describe")
        return found["env"], found["shell"]

    def variables(self, own: Mapping[str, str]) -> dict[str, str]:
        return isolated_environment({**own, "HOME": str(self.home)})

    def problem(self) -> str | None:
        """Docker fetches the image if need be."""
        if not shutil.which("docker"):
            return self.explain("")
        done = subprocess.run([*_RUN, self.argument, "-V"], capture_output=True, check=False)
        return self.explain(done.stderr.decode(errors="replace")) if done.returncode else None

    def explain(self, complaint: str) -> str:
        image = self.argument
        if not shutil.which("docker"):
            return f"The sandbox {image!r} is a Docker image, but `docker` is not installed."
        if '"python3": executable file not found' in complaint:
            return f"The image {image!r} has no python3, which the sandbox needs."
        reason = " ".join(complaint.partition("Run 'docker")[0].split()).rstrip(".")
        return f"Docker could not start the image {image!r}: {reason}."

    def identity(self) -> str:
        inspect = ["docker", "image", "inspect", "--format={{.Id}}", self.argument]
        return subprocess.run(inspect, capture_output=True, text=True, check=False).stdout


BACKEND = Docker
