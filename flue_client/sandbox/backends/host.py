"""`--sandbox none`: commands run on the host, with the allowlisted environment."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from flue_client.sandbox.backend import Backend
from flue_client.sandbox.channel import HELPER, python_arguments
from flue_client.sandbox.environment import host_environment
from flue_client.sandbox.mounts import Mount


class NoSandbox(Backend):
    """The back end that starts the helper directly on the host."""

    usage = "none"
    spellings = ("none", "host", "local", "false", "no", "off", "null", "disabled")
    isolated = False

    def command(self, mounts: Sequence[Mount], helper: Path) -> tuple[list[str], dict[str, str]]:
        return [sys.executable, *python_arguments(HELPER)], {}

    def variables(self, own: Mapping[str, str]) -> dict[str, str]:
        return host_environment()


BACKEND = NoSandbox
