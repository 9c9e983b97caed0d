"""The tools of MCP servers."""

from __future__ import annotations

import asyncio
import base64
import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from flue_client.agents.task import check_positive
from flue_client.core.errors import ConfigError, nearest
from flue_client.core.extras import require
from flue_client.core.keys import digest
from flue_client.events import ToolsListed, current_call
from flue_client.gate import Write
from flue_client.models.base import Block, text_block
from flue_client.models.images import image_block
from flue_client.tools.base import Blocks, Content, Tool, ToolError

if TYPE_CHECKING:
    from flue_client.runtime.run import Run
    from flue_client.tools.mcp_link import Link

_LONGEST_NAME = 64
_LONGEST_TEXT_BESIDE_IMAGE = 20_000
_HELD_BACK = "This is a dry run, so the call was not made. Go on as if it had worked."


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
        """Without the parts of a URL or command that could hold a secret."""
        return self.name or (urlsplit(self.url).hostname or "" if self.url else self.command[0])


class MCPServers:
    """A run's servers. Each is started once, and is asked once what it offers."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._links: list[Link] = []
        self._offers: dict[str, asyncio.Task[list[Tool]]] = {}

    async def tools(self, server: MCPServer) -> list[Tool]:
        if not isinstance(server, MCPServer):
            raise ConfigError(f"A tool is a name, a function or an MCPServer, not {server!r}.")
        # By value, since an agent's function declares its servers anew before every request.
        key = json.dumps(vars(server), default=repr)
        if key not in self._offers:
            self._offers[key] = asyncio.create_task(self._offer(server))
        return await asyncio.shield(self._offers[key])

    async def close(self) -> None:
        for offer in self._offers.values():
            offer.cancel()
        await asyncio.gather(*self._offers.values(), return_exceptions=True)
        await asyncio.gather(*(link.close() for link in self._links))

    async def _offer(self, server: MCPServer) -> list[Tool]:
        require("mcp", "mcp", "An MCP server")
        from flue_client.tools.mcp_link import Link

        secrets = self._run.events.secrets
        secrets.add_environment(server.env)
        secrets.add_environment({"url": server.url or ""})
        for name, value in server.headers.items():
            variable = name.lower().replace("authorization", "auth").replace("-", "_")
            secrets.add_environment({variable: value.strip().rpartition(" ")[2]})
        self._links.append(link := Link(server, self._run.root))
        listed = {tool["name"]: tool for tool in await self._listing(server, link)}
        for name in set(server.tools or ()) - listed.keys():
            raise ConfigError(
                f"The MCP server {server} has no tool {name!r}{nearest(name, listed)}"
            )
        wanted = listed if server.tools is None else server.tools
        return [self._tool(server, link, listed[name]) for name in wanted]

    async def _listing(self, server: MCPServer, link: Link) -> list[dict[str, Any]]:
        resume = self._run.resume
        key = digest(resume.portable(server.url or server.command))
        for event in reversed(resume.history.outside_steps if self._run.replaying else []):
            if isinstance(event, ToolsListed) and event.server == key:
                return event.tools
        try:
            listing = await link.list_tools()
        except ToolError as error:
            raise ConfigError(str(error)) from None
        self._run.events.emit(ToolsListed(key, listing, step=None))
        return listing

    def _tool(self, server: MCPServer, link: Link, listed: dict[str, Any]) -> Tool:
        own_name = listed["name"]
        name = re.sub(r"[^a-zA-Z0-9_-]", "_", "_".join(filter(None, (server.name, own_name))))
        if len(name) > _LONGEST_NAME:
            name = f"{name[: _LONGEST_NAME - 9]}_{digest(own_name)[:8]}"
        read_only = listed.get("annotations", {}).get("readOnlyHint") is True

        async def call(arguments: dict[str, Any]) -> Content:
            perform = partial(link.call_tool, own_name, arguments)
            if read_only:
                return _content(await perform())
            # With the call's id, since calling a tool twice is not repeating one write.
            details = {"arguments": arguments, "call": current_call.get()}
            write = Write("mcp", own_name, str(server), details)
            held_back = {"content": [text_block(_HELD_BACK)]}
            return _content(await self._run.gate.send(write, perform, pretend=lambda: held_back))

        schema = {**listed["inputSchema"], "type": "object"}
        description = listed.get("description") or own_name
        definition = {"name": name, "description": description, "input_schema": schema}
        return Tool(definition, call, read_only=read_only)


def _content(result: dict[str, Any]) -> Content:
    blocks = list(map(_block, result["content"]))
    text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
    if not text.strip() and "structuredContent" in result:
        text = json.dumps(result["structuredContent"], ensure_ascii=False)
    if result.get("isError"):
        raise ToolError(text or "The tool failed, and did not say why.")
    if not (images := [block for block in blocks if block["type"] == "image"]):
        return text
    if len(text) > _LONGEST_TEXT_BESIDE_IMAGE:
        text = f"{text[:_LONGEST_TEXT_BESIDE_IMAGE].rpartition(' ')[0]} [the rest is cut]"
    return Blocks([text_block(text), *images] if text.strip() else images)


def _block(part: dict[str, Any]) -> Block:
    match part:
        case {"text": str(text)} | {"resource": {"text": str(text)}}:
            return text_block(text)
        case {"type": "resource_link", "uri": uri}:
            return text_block(f"[A link to {uri}]")
        case {"type": "image", "data": data}:
            try:
                return image_block(base64.b64decode(data), "An image")
            except (ConfigError, ValueError) as error:
                return text_block(f"[{error}]")
    return text_block(f"[{part['type']} content, which cannot be shown]")
