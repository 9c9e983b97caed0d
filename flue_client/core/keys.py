"""Names for steps and writes that come out the same in every attempt at a run."""

import hashlib
import json
from collections import Counter


class Keys:
    """A key is what was asked for and how often it was asked before: never when."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()

    def next(self, *identity: object) -> str:
        name = digest(*identity)
        self._seen[name] += 1
        return f"{name}-{self._seen[name]}"


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def digest_in(key: str) -> str:
    return key.partition("-")[0]
