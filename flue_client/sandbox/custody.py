"""One run at a time has a checkout in place, and what a killed run left is mended."""

import asyncio
import fcntl
import hashlib
import json
import os
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from flue_client.core.errors import ConfigError
from flue_client.events import Events, Note, Refused
from flue_client.project.settings import home
from flue_client.sandbox.trees import remove

_WAIT_THEN_MEND = 'read -r word || exec "$@"'


def name_for(folder: Path) -> str:
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]


def state_folder(files: Path) -> Path:
    return home() / "checkouts" / name_for(files)


class Busy(ConfigError):
    """Another run is working on the checkout."""


@asynccontextmanager
async def custody(files: Path, events: Events) -> AsyncIterator[Path]:
    """Lock the checkout and mend it. Gives the folder for its state."""
    state = state_folder(files)
    state.mkdir(parents=True, exist_ok=True, mode=0o700)
    with open(state / "lock", "a+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.seek(0)
            raise Busy(
                f"Another run (process {lock.read() or 'unknown'}) is working in {files}; "
                "wait for it, or use --dry-run or another worktree."
            ) from None
        lock.truncate(0)
        lock.write(str(os.getpid()))
        lock.flush()
        await _mend(state, list(state.glob("run-*")))
        _report(state, events)
        yield state


@contextmanager
def mender_in_waiting(run: Path) -> Iterator[None]:
    """Should this process die, another puts the checkout right at once, not at the next run."""
    # Our own import path and no `site`, which could lead to code in the checkout.
    path = [*filter(os.path.isabs, sys.path), str(Path(__file__).parents[2])]
    program = f"import sys; sys.path[:] = {path!a}; from {__name__} import main; main()"
    mender = subprocess.Popen(
        ["/bin/sh", "-c", _WAIT_THEN_MEND, "sh", sys.executable, "-ISc", program, str(run)],
        cwd="/",
        env=os.environ | {"FLUE_HOME": str(home())},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        mender.communicate(b"" if (run / "ledger.json").exists() else b"done\n")


def main() -> None:
    run = Path(sys.argv[1])
    asyncio.run(_mend(run.parent, [run]))


async def _mend(state: Path, runs: list[Path]) -> None:
    if not runs:
        return
    from flue_client.sandbox.held import Held
    from flue_client.sandbox.ledger import Ledger
    from flue_client.sandbox.settle import settle
    from flue_client.sandbox.survey import Survey

    with open(state / "mending", "w") as lock:
        await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)
        for run in runs:
            if ledger := Ledger.load(run):
                held = Held([Note("The last run here was killed; what it left was put right.")])
                await settle(ledger, Survey.load(state / "survey.json"), held)
                (state / "report.json").write_text(json.dumps(list(map(vars, held.reports))))
            remove(run)


def _report(state: Path, events: Events) -> None:
    if (report := state / "report.json").exists():
        items = json.loads(report.read_text())
        report.unlink()
        for fields in items:
            events.emit(Note(**fields) if "text" in fields else Refused(**fields))
