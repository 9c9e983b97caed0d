"""`MCPServer`, with which a user names a server and the tools to take from it."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from flue_client.core.errors import ConfigError, check_positive


@dataclass(frozen=True)
class MCPServer:
    """A server for `tools=` or `use_mcp`: the URL of one, or the command that starts one.

    A command runs on the host, outside the sandbox, in an empty folder unless `cwd` names another.
    """

    target: str | Sequence[str | Path]
    _: KW_ONLY
    name: str | None = None
    """Goes in front of the names of its tools."""
    tools: Sequence[str] | None = None
    """The ones that the model gets. By default, all."""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str | Path | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    timeout: float = 60
    """Seconds, for starting and for each call."""

    def __post_init__(self) -> None:
        if not isinstance(self.target, str | Sequence) or not (self.url or self.command):
            raise ConfigError(f"MCPServer() takes a URL or a command, not {self.target!r}.")
        if isinstance(self.tools, str):
            raise ConfigError(f"MCPServer() takes a list of tools, such as [{self.tools!r}].")
        if (self.env or self.cwd) if self.url else self.headers:
            raise ConfigError(
                "MCPServer() takes headers with a URL, and env or cwd with a command."
            )
        for name, value in {**self.env, **self.headers}.items():
            if not isinstance(value, str):
                raise ConfigError(f"MCPServer() needs text for {name}, not {type(value).__name__}.")
        check_positive("timeout", self.timeout)

    @property
    def url(self) -> str | None:
        text = self.target.strip() if isinstance(self.target, str) else ""
        return text if text.startswith(("http://", "https://")) else None

    @property
    def command(self) -> list[str]:
        if not isinstance(self.target, str):
            return [str(word) for word in self.target]
        try:
            return shlex.split(self.target)
        except ValueError:
            return []

    def __str__(self) -> str:
        """The server's name, without the parts of a URL or command that could hold a secret."""
        return self.name or (urlsplit(self.url).hostname or "" if self.url else self.command[0])
