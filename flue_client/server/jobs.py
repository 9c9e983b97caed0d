"""The worker's side of a job: starting the run's own process, and reading its outcome."""

import asyncio
import json
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_jsonable_python

from flue_client.core.terminal import one_line, plain
from flue_client.server import credentials
from flue_client.server.source import CheckoutSource

Json = dict[str, Any]

TRY_AGAIN = os.EX_TEMPFAIL
"""The exit code of a run that could not keep its record."""
_SECONDS_TO_STOP = 6
_LONGEST_LINE = 2**30
# The first two are the server's alone; the others would make a run believe it is in Actions.
_WITHHELD = (credentials.TOKEN, credentials.WEBHOOK_SECRET, "GITHUB_ACTIONS", "GITHUB_EVENT_PATH")

log = logging.getLogger("flue.serve")


@dataclass(frozen=True)
class WorkerSettings:
    """The settings that a worker hands to each of its runs."""

    source: CheckoutSource
    database: str
    flags: dict[str, Any]


@dataclass(frozen=True)
class ServerJob:
    """A run to be made. The queue stores it as JSON, so its fields' names must stay."""

    run_id: str
    name: str
    """Of the workflow or the agent."""
    arguments: Json = field(default_factory=dict)
    event: tuple[str, Json] | None = None
    """A webhook's name and payload."""
    message: tuple[str, str] | None = None
    """For an agent: the conversation's id and the input."""


class ProcessDied(Exception):
    """The process ended before the run did."""


def failure(error: str) -> Json:
    return {"status": "failed", "result": None, "error": error}


def log_ending(job: ServerJob, outcome: Json) -> None:
    reason = f": {one_line(outcome['error'], 1000)}" if outcome["error"] else "."
    log.info("%s %s ended as %s%s", job.run_id, job.name, outcome["status"], reason)


async def run_job(
    settings: WorkerSettings, job: ServerJob, on_event: Callable[[Json], None] | None = None
) -> Json:
    """Run a job in a new process, and give what `flue run --json` prints.

    Cancelling this stops the process.
    """
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "flue_client.server.child"),
        env={name: value for name, value in os.environ.items() if name not in _WITHHELD},
        cwd="/",
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        limit=_LONGEST_LINE,
        start_new_session=True,
    )
    assert process.stdin and process.stdout and process.stderr
    relay = asyncio.create_task(_relay(process.stderr, job.run_id))
    outcome = None
    try:
        # The pipe stays open: when it closes, the process knows that its worker is gone.
        order = json.dumps([vars(settings), vars(job)], default=to_jsonable_python)
        process.stdin.write(f"{order}\n".encode())
        while (line := await process.stdout.readline()).endswith(b"\n"):
            if "event" not in (said := json.loads(line)):
                outcome = said
            elif on_event:
                on_event(said)
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            process.terminate()
        raise
    finally:
        await _end(process, relay)
    if not outcome or outcome["status"] == "interrupted" or process.returncode == TRY_AGAIN:
        raise ProcessDied(
            outcome["error"] if outcome else f"Its process ended with {process.returncode}."
        )
    return dict(outcome, run_id=job.run_id)


async def _end(process: asyncio.subprocess.Process, relay: asyncio.Task[None]) -> None:
    """End a job's process, and all that it left running."""
    with suppress(TimeoutError):
        await asyncio.wait_for(process.wait(), _SECONDS_TO_STOP)
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    assert process.stdin
    process.stdin.close()
    with suppress(TimeoutError):
        await asyncio.wait_for(relay, 1)


async def _relay(output: asyncio.StreamReader, run_id: str) -> None:
    async for line in output:
        log.info("%s | %s", run_id, plain(line.decode(errors="replace")).rstrip())
