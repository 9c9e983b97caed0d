"""Keys for steps and writes, which come out the same in every attempt at a run."""

import hashlib
import json
from collections import Counter


class Keys:
    """Hands out keys made of what was asked for and how often it was asked before."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()

    def next(self, *identity: object) -> str:
        name = digest(*identity)
        self._seen[name] += 1
        return f"{name}-{self._seen[name]}"


def digest(*values: object, length: int = 16, sort_keys: bool = True) -> str:
    """A short hash of JSON values. Records and conversations store these, so it must not change."""
    return hashlib.sha256(json.dumps(values, sort_keys=sort_keys).encode()).hexdigest()[:length]


def digest_in(key: str) -> str:
    return key.partition("-")[0]
