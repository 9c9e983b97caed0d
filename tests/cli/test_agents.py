import json
import os
import pty
import select
import signal
import time
from contextlib import closing
from pathlib import Path

import pytest

from flue_client.testing import Fault, Turn, bash, call


def test_run_sends_one_message(project, model, agents, said):
    agents()
    model.script(call("add"), "One.", "Still one.")
    data = '{"unit": "goats"}'
    first = project.flue("run", "counter", "--id", "17", "-m", "- a goat, hm", "--args", data)
    assert (first.stdout, first.returncode) == ("One.\n", 0)
    assert "Beginning the conversation '17' anew." in first.stderr
    options = ("--json", "--model", "claude-opus-5-6", "--sandbox", "docker:no-such-image")
    second = project.flue("run", "counter", "--id", "17", "-m", "-", *options, input="How many?")
    assert json.loads(second.stdout)["result"] == "Still one."
    assert "Continuing the conversation '17'" in second.stderr
    assert (said()[0], said()[-1]) == ("- a goat, hm", "How many?")
    assert model.requests[-1].body["model"] == "claude-opus-5-6"


def test_run_resumes_with_the_recorded_message(project, model, agents, said):
    agents()
    model.script(call("add"), Fault(400, "Outage."), "One.")
    assert project.flue("run", "counter", "--id", "17", "-m", "Count").returncode == 1
    assert project.flue("run", "counter", "--resume").stdout == "One.\n"
    assert said().count("Count") == 1
    (run,) = Path(os.environ["FLUE_HOME"]).glob("runs/*")
    assert project.flue("replay", run.name).stdout == "One.\n"


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["run", "counter"], 'give it a message with -m "..."'),
        (["run", "conuter", "-m", "Hi"], "did you mean 'counter'?"),
        (["run", "unrelated"], "There is no workflow 'unrelated'"),
        (["chat", "counter", "--args", '{"units": 1}'], "did you mean 'unit'?"),
    ],
)
def test_mistakes_get_a_sentence(project, model, agents, words, problem):
    agents()
    project.workflow("async def run(flue): ...")
    done = project.flue(*words, input="")
    assert (done.returncode, done.stdout) == (2, "")
    assert problem in done.stderr and "Traceback" not in done.stderr


def test_list_and_check_know_agents(project, agents):
    agents()
    agents("import missing_package", "broken")
    listing = project.flue("list").stdout
    assert "Counts things." in listing and "missing_package" in listing
    checked = project.flue("check", "--files-only")
    assert checked.returncode == 2
    assert ".flue/agents/broken.py:1: ModuleNotFoundError" in checked.stdout


def test_chat_takes_a_message_from_each_line_of_a_pipe(project, model, said):
    model.script(bash("touch made"), "Made it.\x1b[m", "Hello.", Fault(400, "Outage."))
    done = project.flue("chat", input="Make it.\r\n\n/clear\nHi\nFail\nNever sent\n")
    assert (done.stdout, done.returncode) == ("Made it.\nHello.\n", 1)
    assert "bash touch made" in done.stderr
    assert said() == ["Hi", "Hello.", "Fail"]
    assert (project / "made").exists()


class Terminal:
    def __init__(self, project, *words):
        self._ours, theirs = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        environ = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        self.process = project.start(*words, **streams, env=environ)
        os.close(theirs)
        self._unread = b""

    def expect(self, text):
        deadline = time.monotonic() + 60
        while text.encode() not in self._unread:
            assert time.monotonic() < deadline, self._unread
            if select.select([self._ours], [], [], 1)[0]:
                self._unread += os.read(self._ours, 4096)
        self._unread = self._unread.partition(text.encode())[2]

    def type(self, keys):
        self.expect("\x1b[?2004h")  # The editor is ready once it asks for pastes to be marked.
        self.expect(">")
        os.write(self._ours, keys.encode())

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)


def test_chat_on_a_terminal(project, model, agents, said):
    agents()
    model.script(
        Turn("Without end.", breaks="silence"), Fault(400, "Outage."), "Recalled.", "Pasted."
    )
    with closing(Terminal(project, "chat", "counter")) as terminal:
        terminal.type("ne\x01O\r")
        terminal.expect("Without end.")
        terminal.process.send_signal(signal.SIGINT)
        terminal.expect("Stopped.")
        terminal.type("Two\r")
        terminal.expect("Outage.")
        terminal.type("Dropped\x03")
        terminal.type("\x1b[A\r")
        terminal.expect("Recalled.")
        terminal.type("\x1b[200~Three\nlines\nlong\x1b[201~\r")
        terminal.expect("Pasted.")
        terminal.type("\x04")
        assert terminal.process.wait(60) == 0
    assert said() == ["One", "Two", "Recalled.", "Three"]
    assert model.requests[-1].last == "Three\nlines\nlong"
