"""How long to pause before trying something again."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count


@dataclass(frozen=True)
class Backoff:
    """Pauses, in seconds, that grow by `factor` from `first` up to `longest`."""

    first: float
    longest: float
    factor: float = 2
    retries: int | None = None
    """How many pauses there are. `None` is no limit."""

    def pauses(self) -> Iterator[float]:
        """Yield the pauses, each up to a quarter shorter so that callers spread out."""
        pause = self.first
        for _ in count() if self.retries is None else range(self.retries):
            yield pause * random.uniform(0.75, 1)
            pause = min(pause * self.factor, self.longest)
