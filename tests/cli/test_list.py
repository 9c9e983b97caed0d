import json
import os

import pytest

GREET = '''
    """Greet a newcomer."""
    from flue_client import on

    print("loading")
    triggers = [on.issue("opened", label="hello"), on.comment("/greet", where="issue")]

    async def run(flue, issue_number: int, loudly: bool = False): ...
'''


def test_it_shows_workflows_and_skills_from_any_folder(project):
    project.workflow(GREET, "greet_user")
    project.workflow("def shared(): ...", "helpers")
    project.skill("wave", "---\nname: wave\ndescription: Use when: \x1b[31mmet.\n---\nWave.")

    done = project.flue("list", cwd=project / ".agents")

    assert done.stdout.splitlines() == [
        "Workflows",
        "  greet-user  Greet a newcomer.",
        "              takes --issue-number [--loudly]",
        "              on issue opened with label hello; comment /greet on issues",
        "",
        "Skills",
        "  wave        Use when: met.",
    ]


def test_a_broken_workflow_hides_no_other_and_shows_no_secret(project):
    project.write(".env", "SHOP_TOKEN=made-up-secret-123\n")
    project.workflow(GREET, "greet")
    project.workflow("import os\nraise ValueError(os.environ['SHOP_TOKEN'])", "broken")

    broken, greet = json.loads(project.flue("list", "--json").stdout)["workflows"]

    assert broken["error"] == ".flue/workflows/broken.py:2: ValueError: [redacted]."
    assert greet["arguments"]["issue_number"]["required"]
    assert greet["file"] == ".flue/workflows/greet.py"


def test_an_empty_repository_is_pointed_to_init(project):
    done = project.flue("list")

    assert (done.returncode, done.stdout) == (0, "")
    assert "flue init" in done.stderr


@pytest.mark.parametrize("words", [["--help"], ["list"], ["check"]])
def test_the_sdk_is_not_imported(project, words):
    project.workflow("from flue_client import FlueClient\nasync def run(f): await f.prompt('Hi')")
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1", "ANTHROPIC_API_KEY": "made-up"}

    done = project.flue(*words, env=env)

    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "click" in imported
    assert not imported & {"anthropic", "github", "aiohttp"}


def test_agents_are_listed(project):
    source = "from flue_client import agent\n@agent\ndef help_desk():\n    'Answer tickets.'\n"
    project.write(".flue/agents/desk.py", source)

    assert project.flue("list").stdout == "Agents\n  help-desk  Answer tickets.\n"
