import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs/testing.md"


@pytest.mark.flue(files=[])
def test_the_example_passes(flue):
    workflow, tests = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    flue.github.commit("main", {".flue/workflows/answer.py": workflow})
    exec(tests, names := {})

    names["test_a_bug_gets_a_label_and_a_test"](flue)

    assert [run.status for run in flue.runs] == ["done"]
