"""What the proxies of one sandbox know about their run."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from flue_client.events import Events
from flue_client.gate import Gate
from flue_client.project.protected import ProtectedPaths


class ProxyContext(NamedTuple):
    """The parts of a run that its proxies use."""

    gate: Gate
    events: Events
    key: str
    """What commands get in place of each credential. It is worthless once the sandbox closes."""
    checkout: Path
    own_number: int | None
    shell_is_running: Callable[[], bool]
    protected: ProtectedPaths
