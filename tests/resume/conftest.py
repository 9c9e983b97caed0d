import itertools
import os
import shutil

import pytest


@pytest.fixture
def bubblewrap():
    if not shutil.which("bwrap"):
        (pytest.fail if os.environ.get("REQUIRE_SANDBOX_TESTS") else pytest.skip)(
            "needs bubblewrap"
        )
    os.environ["FLUE_SANDBOX"] = "auto"


@pytest.fixture(params=["none", "auto"])
def every_sandbox(request):
    if request.param == "auto":
        request.getfixturevalue("bubblewrap")


@pytest.fixture
def clone(tmp_path):
    """A fresh clone of a project, at another path."""
    numbers = itertools.count()

    def make(project, *options):
        path = tmp_path / f"clone-{next(numbers)}"
        project.git("clone", "-q", "--no-local", *options, ".", str(path))
        return type(project)(path)

    return make
