"""What a kind of sandbox has to declare. Each module in `backends/` has one, as `BACKEND`."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from flue_client.sandbox.channel import Channel
from flue_client.sandbox.mounts import Mount


@dataclass(frozen=True)
class Backend(ABC):
    """One value of the setting `sandbox`, which is `NAME` or `NAME:ARGUMENT`."""

    argument: str = ""

    usage: ClassVar[str]
    """How the setting is written."""
    spellings: ClassVar[tuple[str, ...]]
    """What people write when they mean this one. Typos of the first three are recognised too."""
    program: ClassVar[str | None] = None
    """What has to be installed."""
    isolated: ClassVar[bool] = True
    uses_host_tools: ClassVar[bool] = True

    @property
    def home(self) -> Path:
        """The home folder, as commands see it."""
        return Path.home()

    @abstractmethod
    def command(self, mounts: Sequence[Mount], helper: Path) -> tuple[list[str], dict[str, str]]:
        """The program that starts the helper among these mounts, and its environment."""

    @abstractmethod
    def variables(self, own: Mapping[str, str]) -> dict[str, str]:
        """The environment of commands, given the one that `describe` found."""

    async def describe(self, channel: Channel) -> tuple[dict[str, str], str]:
        """The variables that the sandbox comes with, and its shell."""
        return {}, shutil.which("bash") or "sh"

    def problem(self) -> str | None:
        """Start it for a moment. Gives the cause and the cure, if that fails."""
        return None

    def explain(self, complaint: str) -> str:
        """Why it did not start, given what its program printed."""
        return self.problem() or complaint

    def can_overlay(self, layer: Path) -> bool:
        """Whether `Mount.layer` works, tried with this folder."""
        return False

    def identity(self) -> str:
        """What differs when its tools do, beyond what the host's own programs show."""
        return self.usage
