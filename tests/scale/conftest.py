import json
import re

import pytest


@pytest.fixture
def number_in():
    """The `n` in a request's args."""
    return lambda asked: json.loads(re.search(r'\{"n": .*\}', asked.task)[0])["n"]
