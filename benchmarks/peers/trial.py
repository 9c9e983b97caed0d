"""One run of one contender, measured and checked."""

import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from benchmarks.peers.contenders import Contender
from benchmarks.peers.scenarios import Scenario, reset
from benchmarks.peers.server import ANSWER, ScriptedModel
from flue_client.core.terminal import as_displayed
from flue_client.testing import rules
from flue_client.testing.model import API_KEY

TASK = "Find out why the tests fail, and mend it."
_PRICES = {"input_tokens": 1, "cache_creation_input_tokens": 1.25, "cache_read_input_tokens": 0.1}
_FORKED_WITHOUT_EXEC = 0x40


class TrialFailed(Exception):
    """The contender did not do the work, so its figures would mean nothing."""


@dataclass(frozen=True)
class Trial:
    seconds: float
    cpu_seconds: float
    megabytes: float
    bodies: list[bytes]

    def results(self) -> list[str]:
        """What the model was shown of each command."""
        messages = json.loads(self.bodies[-1])["messages"]
        blocks = (b for m in messages if isinstance(m["content"], list) for b in m["content"])
        return [_text(block["content"]) for block in blocks if block["type"] == "tool_result"]

    def preamble_tokens(self) -> int:
        return rules.prefixes({**json.loads(self.bodies[-1]), "messages": []})[-1].tokens

    def billed_tokens(self) -> int:
        cache: set[str] = set()
        total = 0.0
        for body in map(json.loads, self.bodies):
            counts, entries = rules.bill(body, rules.prefixes(body), cache)
            cache |= entries
            total += sum(count * _PRICES[kind] for kind, count in counts.items())
        return round(total)


def is_isolated() -> bool:
    return os.getpid() == 1


def restart_isolated() -> NoReturn:
    """With loopback as the only network, and where every other process is the contender's."""
    spaces = ["--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
    start = ["sh", "-c", 'ip link set lo up && exec "$@"', "-", sys.executable, *sys.orig_argv[1:]]
    os.execvp("unshare", ["unshare", *spaces, *start])


def run(contender: Contender, scenario: Scenario, root: Path, *, weigh: bool = False) -> Trial:
    """Watching the memory takes time, so a run is either timed or weighed."""
    model = ScriptedModel([command.text for command in scenario.commands])
    with model, tempfile.TemporaryDirectory(dir=root.parent) as home:
        env = {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "HOME": home,
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "DO_NOT_TRACK": "1",
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": API_KEY,
            **contender.env,
        }
        with _memory_samples() if weigh else contextlib.nullcontext([0.0]) as samples:
            cpu, start = _cpu_seconds(), time.perf_counter()
            command = [*contender.command, TASK]
            done = subprocess.run(command, cwd=root, env=env, input=b"", capture_output=True)
            seconds = time.perf_counter() - start
        trial = Trial(seconds, _cpu_seconds() - cpu, max(samples), model.bodies)
    reset(root)
    if done.returncode or ANSWER.encode() not in done.stdout:
        said = (done.stdout + done.stderr).decode(errors="replace")[-2000:]
        raise TrialFailed(f"{contender.name} did not finish {scenario.name}:\n{said}")
    results = [as_displayed(result) for result in trial.results()]
    for number, asked in enumerate(scenario.commands):
        if number >= len(results) or not any(proof in results[number] for proof in asked.proofs):
            shown = results[number : number + 1]
            raise TrialFailed(f"{contender.name} did not run `{asked.text}`: {shown}")
    return trial


def _text(content: str | list[dict[str, Any]]) -> str:
    return content if isinstance(content, str) else "".join(b.get("text", "") for b in content)


def _cpu_seconds() -> float:
    """Orphans come to this process, and count once they are waited for."""
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@contextlib.contextmanager
def _memory_samples() -> Iterator[list[float]]:
    samples, stop = [0.0], threading.Event()

    def watch() -> None:
        while not stop.wait(0.002):
            others = (name for name in os.listdir("/proc") if name.isdigit() and name != "1")
            samples.append(sum(map(_resident_bytes, others)) / 1e6)

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield samples
    finally:
        stop.set()
        watcher.join()


def _resident_bytes(pid: str) -> int:
    try:
        fields = Path("/proc", pid, "stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return 0
    # Between fork and exec, a child's pages are its parent's.
    return 0 if int(fields[6]) & _FORKED_WITHOUT_EXEC else int(fields[21]) * resource.getpagesize()
