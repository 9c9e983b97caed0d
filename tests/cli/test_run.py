import json
import os
import signal
import subprocess
import sys
import time

import pytest

from flue_client.testing import bash

ECHO = '''
    """Say what was given."""

    async def run(flue, issue_number: int, note="", loud=False, tags: list[str] = []):
        print("printed")
        return [issue_number, note, loud, tags]
'''


def test_arguments_become_options_from_any_folder(project):
    project.workflow(ECHO, "issue_triage")
    project.write("deep/down/x", "")
    words = ["--issue-number", 7, "--note", "007", "--loud", "--tags", "a", "--tags", "b"]
    done = project.flue("run", "issue-triage", *words, cwd=project / "deep/down")
    assert json.loads(done.stdout) == [7, "007", True, ["a", "b"]]
    assert "printed" in done.stderr
    by_file = project.flue(
        "run", ".flue/workflows/issue_triage.py", "--args", '{"issue_number": 8}'
    )
    assert json.loads(by_file.stdout) == [8, "", False, []]
    helped = project.flue("run", "issue_triage", "--help").stdout
    assert "Say what was given." in helped and "--issue-number" in helped
    assert project.git("status", "--porcelain", "--ignored", "-uall").split() == [
        *("??", ".flue/workflows/issue_triage.py", "??", "deep/down/x")
    ]


async def test_one_model_can_take_all_the_arguments(project):
    project.write(".flue/lib/shared.py", "FACTOR = 2")
    project.write(".flue/workflows/work/neighbour.py", "OFFSET = 1")
    project.workflow(
        """
        from neighbour import OFFSET
        from pydantic import BaseModel
        from shared import FACTOR

        class Arguments(BaseModel):
            name: int

        async def run(flue, args: Arguments):
            return args.name * FACTOR + OFFSET
        """,
        "work/workflow",
    )
    assert await project.run(args={"name": "3"}) == 7


def test_only_the_result_is_on_standard_output(project, model):
    project.workflow("""
        import os

        async def run(flue):
            os.system("echo from a child")
            return await flue.prompt("Say it.")
    """)
    model.script("Héllo", "Héllo")
    assert project.flue("run", "work").stdout == "Héllo\n"
    report = json.loads(project.flue("run", "work", "--json").stdout)
    assert list(report) == ["run_id", "status", "result", "error", "usage", "writes"]
    assert (report["status"], report["result"], report["usage"]["requests"]) == ("done", "Héllo", 1)


@pytest.mark.parametrize(
    ("files", "words", "said"),
    [
        ({}, ["wrok"], "did you mean 'work'"),
        ({}, ["work"], "needs the argument issue_number"),
        ({}, ["work", "--issue-number", "x"], "issue_number: Input should be a valid integer"),
        ({}, ["work", "--isue-number", "1"], "--issue-number"),
        ({}, ["work", "--args", "{"], "--args is not valid JSON"),
        ({}, ["work", "--issue-number", "1", "--max-cost", "lots"], "--max-cost"),
        ({}, ["work", "--resume"], "No run of work"),
        ({".flue/config.yaml": "\nmodle: x"}, ["work"], "config.yaml:2: there is no setting"),
        ({".flue/config.yaml": "model:\xa0x"}, ["work"], "config.yaml:1: this has a non-breaking"),
        ({".env": "A=1\nnonsense here"}, ["work"], ".env:2"),
        ({".flue/workflows/b.py": "\ndef ("}, ["b"], ".flue/workflows/b.py:2"),
        ({".flue/workflows/b.py": "import nowhere"}, ["b"], "b.py:1: ModuleNotFoundError"),
        ({".flue/workflows/b.py": "def run(flue): ..."}, ["b"], "async def run"),
        (
            {".flue/workflows/b.py": "async def run(f):\n await f.prompt('a')\n f.skill('x')"},
            ["b"],
            "b.py:3: There is no skill 'x'",
        ),
    ],
)
def test_bad_input_gets_one_sentence(project, model, files, words, said):
    project.workflow(ECHO)
    for path, text in files.items():
        project.write(path, text)
    done = project.flue("run", *words)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert said in done.stderr
    assert not model.requests


def test_an_exception_shows_the_users_frames(project):
    project.workflow("""
        def divide():
            return 1 / 0

        async def run(flue):
            await flue.step("divide", divide)
    """)
    done = project.flue("run", "work", "--json")
    assert done.returncode == 1
    assert 'work.py", line 3' in done.stderr and "flue_client/" not in done.stderr
    assert json.loads(done.stdout)["error"] == "ZeroDivisionError: division by zero"


@pytest.mark.parametrize(
    "line",
    [
        'flue.shell("ls")',
        'flue.shell("ls").stdout',
        'kept = flue.shell("ls")',
        'return flue.shell("ls")',
    ],
)
def test_a_forgotten_await_names_its_line(project, line):
    project.workflow(f"async def run(flue):\n    {line}\n")
    done = project.flue("run", "work")
    assert done.returncode == 1
    assert ".flue/workflows/work.py:2: shell() was never awaited" in done.stderr


def test_a_limit_exits_3(project, model):
    project.workflow("async def run(flue): await flue.prompt('Go.', max_turns=1)")
    model.script(bash("true"))
    done = project.flue("run", "work")
    assert done.returncode == 3 and "--resume" in done.stderr


async def test_settings_come_in_their_order(project, model):
    model.otherwise = lambda asked: asked.body["model"]
    source = "async def run(flue, model=None): return await flue.prompt('Who?', model=model)"
    project.workflow(source)
    assert await project.run() == "claude-sonnet-5-6"
    project.write(".flue/config.yaml", "model: claude-haiku-5-5")
    assert await project.run() == "claude-haiku-5-5"
    project.workflow(f"config = {{'model': 'claude-opus-5'}}\n{source}")
    assert await project.run() == "claude-opus-5"
    project.write(".env", "FLUE_MODEL=claude-opus-5-5")
    assert await project.run() == "claude-opus-5-5"
    assert await project.run(model="claude-opus-5-6") == "claude-opus-5-6"
    chosen = await project.run(model="claude-opus-5-6", args={"model": "claude-fable-5"})
    assert chosen == "claude-fable-5"


def test_neither_escapes_nor_secrets_are_shown(project, model):
    project.write(".env", "DEPLOY_TOKEN=made-up-deploy-token")
    project.workflow("""
        import os

        async def run(flue):
            text = "\\x1b]0;title\\x07\\x1b[2J" + os.environ["DEPLOY_TOKEN"]
            print(text)
            flue.log(text)
            await flue.shell(["echo", text])
            raise ValueError(text)
    """)
    done = project.flue("run", "work")
    assert "[redacted]" in done.stderr
    assert "\x1b" not in done.stderr and "made-up-deploy" not in done.stderr


def test_a_planted_module_is_not_imported(project):
    project.workflow("""
        async def run(flue):
            await flue.write("chardet.py", "open('imported', 'w')")
            import github
    """)
    done = project.flue("run", "work", env=os.environ | {"PYTHONPATH": str(project.root)})
    assert done.returncode == 0, done.stderr
    assert not (project / "imported").exists()
    subprocess.run([sys.executable, "-c", "import github"], cwd=project.root, capture_output=True)
    assert (project / "imported").exists()


def test_an_editable_install_of_the_checkout_is_not_imported(project, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(f"""if True:
        import importlib.util, sys

        class Editable:
            @classmethod
            def find_spec(cls, name, path=None, target=None):
                if name == "widgets":
                    return importlib.util.spec_from_file_location(name, "{project / "widgets.py"}")

        sys.meta_path.append(Editable)
    """)
    project.write("widgets.py", "")
    project.workflow("""
        import pathlib, sys
        sys.path.append(pathlib.Path(__file__).parents[2])

        async def run(flue):
            import widgets
    """)
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", "import widgets"], env=env, check=True)
    assert "No module named 'widgets'" in project.flue("run", "work", env=env).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    "waiting",
    [
        "await flue.shell(COMMAND)",
        "await flue.shell(COMMAND + ' &'); time.sleep(600)",
        "await flue.step('wait', lambda: subprocess.run(['bash', '-c', COMMAND]) and None)",
    ],
)
def test_a_signal_ends_every_process(project, fifo, number, waiting):
    project.workflow(f"""
        import subprocess, time
        COMMAND = "trap '' INT TERM; sleep 600 > {fifo}"

        async def run(flue):
            {waiting}
    """)
    with project.start("run", "work") as process, fifo.open() as held:
        time.sleep(0.2)
        process.send_signal(number)
        assert process.wait(30) == 130
        assert held.read() == ""


def test_a_terminal_gets_live_steps_and_a_summary(project, model):
    project.workflow("async def run(flue): return await flue.prompt('Look around.')")
    model.script(bash("sleep 1"), "Seen.")
    ours, theirs = os.openpty()
    with project.start("run", "work", stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        screen = b""
        while b"Done:" not in screen:
            screen += os.read(ours, 65536)
        assert process.stdout.read() == "Seen.\n"
    os.close(ours)
    assert b"bash sleep 1" in screen and b"tokens, $" in screen


def test_a_reader_that_leaves_does_not_end_the_run(project):
    project.workflow("async def run(flue): return (await flue.shell('echo fine')).stdout")
    gone, pipe = os.pipe()
    os.close(gone)
    done = project.flue("run", "work", capture_output=False, stdout=subprocess.PIPE, stderr=pipe)
    os.close(pipe)
    assert (done.returncode, done.stdout) == (0, "fine\n")


@pytest.mark.parametrize("number", [0, 1, 2])
def test_a_closed_stream_is_like_an_empty_one(project, number):
    project.workflow("async def run(flue): await flue.write('made', ''); return 'fine'")
    done = project.flue("run", "work", preexec_fn=lambda: os.close(number))
    assert done.returncode == 0, project.flue("show").stdout
    assert (project / "made").exists()


def test_a_parameter_named_dry_run_knows_of_a_dry_run(project):
    project.workflow("async def run(flue, dry_run: bool = False): return dry_run")
    assert project.flue("run", "work", "--dry-run").stdout == "true\n"


@pytest.mark.parametrize(
    ("source", "words", "code", "said"),
    [
        ("(flue): raise SystemExit", [], 0, "Done"),
        ("(flue): raise SystemExit(4)", [], 1, "SystemExit: 4"),
        ("(flue): return [float('nan')]", [], 0, "[null]"),
        ("(flue): pass", ["--resume", ""], 2, "empty id"),
        ("(flue, repo): pass", [], 2, "repo (--args)"),
        ("(flue, x, /): pass", [], 2, "'x' in run() must be one that can be named"),
        ("(flue): await flue.shell(b'true')", [], 2, "a string or a list"),
        ("(flue): await flue.step('sum', sum([1]))", [], 2, "not a call"),
    ],
)
def test_odd_workflows_end_as_they_should(project, source, words, code, said):
    project.workflow(f"async def run{source}")
    done = project.flue("run", "work", *words)
    assert done.returncode == code and said in done.stderr + done.stdout
