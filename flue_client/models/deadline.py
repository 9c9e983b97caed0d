"""When a run has to stop waiting, so that its job can still save the record."""

import math
import os
import time
from contextlib import suppress
from pathlib import Path

LONGEST_MARGIN = 300.0


def job_deadline(minutes: int) -> float:
    """The `time.time()` shortly before an Actions job times out. Elsewhere it is infinite."""
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return math.inf
    # No variable says when the job began, but these files are written early in it.
    installed = Path(os.environ.get("RUNNER_TEMP", "/"), "flue/venv/pyvenv.cfg")
    began = time.time()
    for file in (installed, os.environ.get("GITHUB_EVENT_PATH", "")):
        with suppress(OSError):
            began = min(began, os.stat(file).st_mtime)
    return began + minutes * 60 - min(minutes * 60 / 4, LONGEST_MARGIN)
