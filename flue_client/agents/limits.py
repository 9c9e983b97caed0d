"""The run's budget, and the limits of one call."""

import json
import time
from collections import Counter
from dataclasses import dataclass, field

from flue_client.core.errors import LimitError
from flue_client.core.usage import Usage
from flue_client.events import Event, ModelRequested, ModelUsed
from flue_client.models.base import Block

MAX_TURNS = 200
CALL_SECONDS = 3600.0
REPEATS_WARNED, REPEATS_STOPPED = 3, 5
WARN_AT = 0.85


class BudgetSpent(LimitError):
    """The run has used its budget."""


@dataclass
class Budget:
    """A listener that adds up what is spent, and stops a request once it is all gone."""

    max_cost: float
    max_tokens: int
    usage: Usage = field(default_factory=Usage)
    _last_share: float = 0.0

    def __call__(self, event: Event) -> None:
        if isinstance(event, ModelUsed):
            self.usage += event.usage
            self._last_share = self._share(event.usage)
        elif isinstance(event, ModelRequested):
            self.check()

    def check(self) -> None:
        if self.usage.cost >= self.max_cost:
            raise BudgetSpent(
                f"The budget of ${self.max_cost:g} is spent (${self.usage.cost:.4g}); "
                "raise it with --max-cost."
            )
        if self.usage.unpriced_tokens >= self.max_tokens:
            raise BudgetSpent(
                f"The ceiling of {self.max_tokens:,} tokens for models without a known price is "
                "reached; raise it with the setting max_tokens."
            )

    def affords(self, usage: Usage) -> bool:
        return self._share(self.usage + usage) <= 1

    @property
    def nearly_spent(self) -> bool:
        share = self._share(self.usage)
        return share >= WARN_AT or share + 2 * self._last_share >= 1

    def _share(self, usage: Usage) -> float:
        return max(usage.cost / self.max_cost, usage.unpriced_tokens / self.max_tokens)


@dataclass
class Limits:
    budget: Budget
    max_turns: int = MAX_TURNS
    seconds: float = CALL_SECONDS
    _turns: int = 0
    _started: float = field(default_factory=time.monotonic)
    _warned: bool = False
    _failures: Counter[str] = field(default_factory=Counter)

    def next_turn(self) -> str | None:
        """Count a turn. Returns a warning for the model, once, when a limit is near."""
        if self._turns >= self.max_turns:
            raise LimitError(f"The model did not finish in {self.max_turns} turns; see max_turns.")
        self._turns += 1
        nearly_out = {
            "turns": self.max_turns - self._turns < min(max(self.max_turns // 10, 1), 3),
            "time": time.monotonic() - self._started >= self.seconds * WARN_AT,
            "budget": self.budget.nearly_spent,
        }
        resource = next((name for name, near in nearly_out.items() if near), None)
        if self._warned or resource is None:
            return None
        self._warned = True
        return f"You are nearly out of {resource}. Hand in what you have now."

    def excuse(self, seconds: float) -> None:
        """Leave time that was spent waiting in a queue out of the count."""
        self._started += seconds

    def progressed(self) -> None:
        """Something changed, so a call that failed may now work."""
        self._failures.clear()

    def failed(self, call: Block) -> str:
        """Count a failing call. Returns advice to add to its error."""
        key = json.dumps([call["name"], call["input"]], sort_keys=True)
        self._failures[key] += 1
        count = self._failures[key]
        if count >= REPEATS_STOPPED:
            raise LimitError(f"The model made the same failing {call['name']} call {count} times.")
        if count < REPEATS_WARNED:
            return ""
        return f"\n[This call has failed {count} times. Try another way, or the task is stopped.]"
