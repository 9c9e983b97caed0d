"""Names for steps and writes that come out the same in every attempt at a run."""

import hashlib
import json
from collections import Counter


class Keys:
    """A key is what was asked for and how often it was asked before: never when."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()

    def next(self, *identity: object) -> str:
        text = json.dumps(identity, sort_keys=True)
        digest = hashlib.sha256(text.encode()).hexdigest()[:16]
        self._seen[digest] += 1
        return f"{digest}-{self._seen[digest]}"
