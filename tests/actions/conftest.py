import os
import shutil
import textwrap

import pytest
import yaml

from flue_client.actions.files import write_ci_files

SOURCE = "git+https://github.com/acme/flue-client@v1"


@pytest.fixture
def tool():
    def tool(name):
        if not (path := shutil.which(name)):
            stop = pytest.fail if os.environ.get("REQUIRE_CI_TOOLS") == "1" else pytest.skip
            stop(f"{name} is not installed")
        return path

    return tool


@pytest.fixture
def declare(repo):
    def declare(triggers="", body="pass", *, name="triage", parameters="", top=""):
        repo.write(
            f".flue/workflows/{name}.py",
            f"from flue_client import on\n{textwrap.dedent(top)}\ntriggers = [{triggers}]\n"
            f"async def run(flue, {parameters}):\n"
            + textwrap.indent(textwrap.dedent(body), "    "),
        )

    return declare


@pytest.fixture
def generate(repo, declare):
    """Declare the workflow `triage`, and give its Actions file."""

    def generate(*arguments, **options):
        declare(*arguments, **options)
        write_ci_files(repo.root, source=SOURCE)
        return yaml.load((repo / ".github/workflows/flue-triage.yml").read_text(), yaml.BaseLoader)

    return generate
