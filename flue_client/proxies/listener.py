"""A listening socket whose server starts at the first connection."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path

from flue_client.core.errors import ConfigError

Serving = AbstractAsyncContextManager[None]
Server = Callable[[socket.socket], Serving]


@asynccontextmanager
async def serve_on_demand(path: Path, server: Server) -> AsyncIterator[None]:
    """Listen at `path`. The first connection waits in the backlog while `server` starts."""
    loop = asyncio.get_running_loop()
    called = asyncio.Event()

    async def serve() -> None:
        with listener:  # Should the server fail, callers get an error and do not wait for ever.
            loop.add_reader(listener, called.set)
            try:
                await called.wait()
            finally:
                loop.remove_reader(listener)
            async with server(listener):
                await asyncio.Future()

    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(str(path))
        except OSError as error:
            raise ConfigError(
                f"No socket can be made at {path} ({error}); set TMPDIR to a short local path."
            ) from None
        listener.listen(socket.SOMAXCONN)
        serving = asyncio.create_task(serve())
        try:
            yield
        finally:
            serving.cancel()
            with suppress(asyncio.CancelledError):
                await serving
