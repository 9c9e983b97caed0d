"""Where commands run and files are opened."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path

from flue_client.events import Events
from flue_client.sandbox.base import Sandbox, ShellResult
from flue_client.sandbox.host import open_host
from flue_client.settings import Settings

__all__ = ["Sandbox", "ShellResult", "open_sandbox"]


def open_sandbox(
    root: Path, settings: Settings, events: Events
) -> AbstractAsyncContextManager[Sandbox]:
    """The sandbox that `settings.sandbox` names, on the checkout at `root`."""
    return open_host(root, settings)
