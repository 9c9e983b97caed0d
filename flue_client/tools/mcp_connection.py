"""The connection to one MCP server, which is made again when it has broken."""

import asyncio
import logging
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError

from flue_client.core.terminal import one_line
from flue_client.project.tracebacks import describe
from flue_client.tools.base import ToolError
from flue_client.tools.mcp_server import MCPServer

# We report its faults ourselves, and Python would print each with a traceback.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class MCPConnection:
    """A client of one MCP server, which connects when it is first used."""

    def __init__(self, server: MCPServer, root: Path) -> None:
        self._server = server
        self._root = root
        self._client: asyncio.Future[Client | Exception] | None = None
        self._holders: list[tuple[asyncio.Task[None], asyncio.Future[Client | Exception]]] = []
        self._closing = asyncio.Event()
        self._http_error: str | None = None
        self._stderr = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115

    async def list_tools(self) -> list[dict[str, Any]]:
        async with self._connected() as client:
            page = await client.list_tools()
            tools = list(page.tools)
            while page.next_cursor:
                page = await client.list_tools(cursor=page.next_cursor)
                tools += page.tools
        return [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in tools]

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        async with self._connected() as client:
            result = await client.call_tool(name, arguments)
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)

    async def close(self) -> None:
        self._closing.set()
        for holder, client in self._holders:
            if not client.done():
                holder.cancel()
        await asyncio.gather(*(holder for holder, _ in self._holders), return_exceptions=True)
        self._stderr.close()

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Client]:
        self._http_error = None
        if not (ours := self._client):
            ours = self._client = asyncio.get_running_loop().create_future()
            self._holders.append((asyncio.create_task(self._hold(ours)), ours))
        try:
            async with asyncio.timeout(self._server.timeout):
                if isinstance(client := await asyncio.shield(ours), Exception):
                    raise client
                yield client
        except TimeoutError:
            raise self._failure(f"did not answer in {self._server.timeout:g} s") from None
        except Exception as error:
            refused = isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError)
            if not refused and self._client is ours:
                self._client = None
            cause = ", ".join(filter(None, (self._http_error, one_line(describe(error), 300))))
            raise self._failure(f"failed ({cause})") from None

    async def _hold(self, client: asyncio.Future[Client | Exception]) -> None:
        """Keep a client open in a task, since the library's blocks must end where they began."""
        try:
            async with AsyncExitStack() as stack:
                client.set_result(await stack.enter_async_context(await self._open(stack)))
                await self._closing.wait()
        except Exception as error:
            if not client.done():
                client.set_result(error)
        finally:
            if self._client is client:
                self._client = None

    async def _open(self, stack: AsyncExitStack) -> Client:
        server = self._server
        if server.url:
            headers = {name: value.strip() for name, value in server.headers.items()}
            hooks = {"response": [self._note_status]}
            http = await stack.enter_async_context(
                httpx2.AsyncClient(headers=headers, timeout=None, event_hooks=hooks)
            )
            return Client(streamable_http_client(server.url, http_client=http))
        # In the checkout, `npx` or `python -m` would run on the host what a model had put there.
        empty = stack.enter_context(tempfile.TemporaryDirectory(prefix="flue-mcp-"))
        program, *arguments = server.command
        parameters = StdioServerParameters(
            command=program,
            args=arguments,
            env=dict(server.env),
            cwd=self._root / server.cwd if server.cwd else empty,
        )
        return Client(stdio_client(parameters, self._stderr))

    async def _note_status(self, response: httpx2.Response) -> None:
        """Keep the status, since the library's error is the same for a bad token or an outage."""
        if response.request.method == "POST":
            self._http_error = f"HTTP {response.status_code}" if response.is_error else None

    def _failure(self, what: str) -> ToolError:
        self._stderr.seek(0)
        last = [line for line in self._stderr if line.strip()][-1:]
        said = f"; its last words: {last[0].strip()}" if last else "."
        return ToolError(f"The MCP server {self._server} {what}{said}")
