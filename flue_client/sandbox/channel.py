"""The runner's end of the pipe to the helper. What comes back is not trusted."""

import asyncio
import contextlib
import itertools
import json
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from flue_client.core.errors import ShellError

HELPER = Path(__file__).with_name("helper.py")
MAX_ANSWER_BYTES = 66 * 1024 * 1024
STOPPED = "The sandbox stopped: "

Answer = tuple[dict[str, Any], list[bytes]]


def python_arguments(helper: Path) -> list[str]:
    """The greeting comes first, so that the helper's imports overlap with the runner's own work."""
    greet = """print('{"id": 0, "sizes": []}', flush=True)"""
    return ["-I", "-S", "-c", f"{greet}; exec(open({str(helper)!a}).read())"]


class Channel:
    """Sends requests to a helper and matches the answers, which come in any order."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._input, self._output, self._errors = process.stdin, process.stdout, process.stderr
        self._ids = itertools.count(1)
        self._started: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting = {0: self._started}
        self._failure: str | None = None

    async def ready(self) -> None:
        """Wait for the helper's greeting; a `ShellError` holds what it printed instead."""
        await asyncio.shield(self._started)

    async def ask(self, operation: str, data: bytes = b"", **fields: Any) -> Answer:
        """Raises `OSError` where the operation fails. Cancelling it ends what it started."""
        if self._failure:
            raise ShellError(self._failure)
        number = self.tell(operation, data, **fields)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        try:
            answer, parts = await self._waiting[number]
        except asyncio.CancelledError:
            self.tell("abandon", target=number)
            raise
        finally:
            self._waiting.pop(number, None)
        if "error" in answer:
            raise OSError(answer["errno"], answer["error"])
        return answer, parts

    def tell(self, operation: str, data: bytes = b"", **fields: Any) -> int:
        """Send a request without waiting for its answer, and give its number."""
        number = next(self._ids)
        header = {"id": number, "operation": operation, "sizes": [len(data)], **fields}
        if not self._input.is_closing():
            self._input.write(json.dumps(header).encode() + b"\n" + data)
        return number

    async def listen(self) -> None:
        with contextlib.suppress(EOFError, ValueError, LookupError, TypeError, RecursionError):
            while True:
                answer = json.loads(await self._output.readline())
                if sum(map(abs, answer["sizes"])) > MAX_ANSWER_BYTES:
                    break
                parts = [await self._output.readexactly(size) for size in answer["sizes"]]
                if (waiter := self._waiting.get(answer["id"])) and not waiter.done():
                    waiter.set_result((answer, parts))
        self._input.close()
        complaint = " ".join((await self._errors.read(2000)).decode(errors="replace").split())
        self._failure = f"{STOPPED}{complaint or 'its helper process was ended.'}"
        for waiter in self._waiting.values():
            if not waiter.done():
                waiter.set_exception(ShellError(self._failure))


@contextlib.asynccontextmanager
async def start_helper(argv: Sequence[str], env: Mapping[str, str]) -> AsyncIterator[Channel]:
    """Run `argv`, which starts helper.py. Leaving ends every process that the helper started."""
    process = await asyncio.create_subprocess_exec(
        *argv,
        env=env,
        cwd="/",
        start_new_session=True,  # No terminal to prompt on, and Ctrl-C comes to us alone.
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        limit=1024 * 1024,
    )
    channel = Channel(process)
    listening = asyncio.create_task(channel.listen())
    try:
        await channel.ready()
        yield channel
    finally:
        assert process.stdin
        process.stdin.close()
        try:
            await asyncio.wait_for(process.wait(), 3)
        except TimeoutError:
            process.kill()
            await process.wait()
        listening.cancel()
