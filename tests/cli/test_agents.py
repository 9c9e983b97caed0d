import json
import os
from pathlib import Path

import pytest

from flue_client.testing import Fault, call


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
