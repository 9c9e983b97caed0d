import os
import re
from pathlib import Path

from flue_client.testing import FakeGitHub, finish

PAGE = Path(__file__).parents[2] / "docs/scale.md"


async def test_the_sweep_looks_at_each_issue_once(project, model):
    project.workflow(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1])
    model.otherwise = lambda asked: finish("bug" if "crashes" in asked.task else "request")
    with FakeGitHub() as hub:
        os.environ.update(hub.env)
        hub.add_issue("It crashes")
        hub.add_issue("Add colours")
        assert await project.run() == {"1": "bug", "2": "request"}
        hub.add_issue("It crashes again")
        assert await project.run() == {"1": "bug", "2": "request", "3": "bug"}
    assert model.batches.sizes == [2, 1]
