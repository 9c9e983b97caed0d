import os
import pty
import select
import signal
import time
from contextlib import closing

import pytest

from flue_client.testing import Fault, Turn, bash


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

    def wait_for_prompt(self):
        self.expect("\x1b[?2004h")  # The editor is ready once it asks for pastes to be marked.
        self.expect(">")

    def type(self, keys):
        self.wait_for_prompt()
        self.press(keys)

    def press(self, keys):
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


class Chat(Terminal):
    """`flue chat` at its prompt, with a model that runs the commands that it is told to."""

    def __init__(self, project, model):
        super().__init__(project, "chat")
        self._model = model
        self.wait_for_prompt()

    def run(self, command, expecting="Done."):
        """Has the model run a command in one reply, and gives its output."""
        self._model.script(bash(command), "Done.")
        self.press("Go\r")
        self.expect(expecting)
        self.wait_for_prompt()
        return self._model.requests[-1].last

    def leave(self):
        self.press("\x04")
        return self.process.wait(60)


@pytest.fixture
def chat(project, model, sandboxed):
    with closing(Chat(project, model)) as chat:
        yield chat


def test_each_reply_is_applied_and_sees_the_users_work_while_a_server_stays_up(project, chat):
    server = "while read name < /tmp/ask; do cat $name > /tmp/answer; done > /dev/null 2>&1 &"
    chat.run(f"echo one > notes; mkfifo /tmp/ask /tmp/answer; {server}")
    assert (project / "notes").read_text() == "one\n"

    project.write("notes", "one\ntwo\n")
    project.commit("By hand")
    project.write("draft", "uncommitted\n")
    look = "echo notes > /tmp/ask; cat /tmp/answer draft; git log -1 --format=%s; git status -s"
    assert chat.run(look) == "one\ntwo\nuncommitted\nBy hand\n?? draft"

    chat.run("echo three >> notes; git commit -qam 'By the model'")
    assert project.git("log", "--format=%s") == "By the model\nBy hand\nStart"
    assert chat.leave() == 0
    assert (project / "notes").read_text() == "one\ntwo\nthree\n"
    assert project.git("status", "-s") == "?? draft"


def test_what_the_user_takes_back_is_gone_for_the_next_reply(project, chat):
    chat.run("echo worse > README.md; touch unwanted")
    project.git("restore", "README.md")
    (project / "unwanted").unlink()

    assert chat.run("cat README.md; ls") == "# Widgets\nREADME.md"
    assert chat.leave() == 0
    assert project.git("status", "-s") == ""


def test_a_stopped_reply_is_applied_only_with_the_next(project, model, chat):
    model.script(bash("echo half > work"), Turn("Without end.", breaks="silence"))
    chat.press("Go\r")
    chat.expect("Without end.")
    chat.process.send_signal(signal.SIGINT)
    chat.expect("Stopped.")
    chat.wait_for_prompt()
    assert not (project / "work").exists()

    chat.run("echo whole >> work")
    assert (project / "work").read_text() == "half\nwhole\n"


def test_a_clash_applies_nothing_until_the_user_has_settled_it(project, model, chat):
    def edit_meanwhile(asked):
        project.write("README.md", "# Mine\n")
        return "Done."

    model.script(bash("echo '# Theirs' > README.md; touch other"), edit_meanwhile)
    chat.press("Go\r")
    chat.expect("Error: ")
    chat.expect("README.md")
    chat.wait_for_prompt()
    assert (project / "README.md").read_text() == "# Mine\n"
    assert not (project / "other").exists()

    project.git("restore", "README.md")
    chat.run("true")
    assert (project / "README.md").read_text() == "# Theirs\n"
    assert (project / "other").exists()
    assert chat.leave() == 0
