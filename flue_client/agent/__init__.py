import sys
from types import ModuleType
from typing import Any


class _AlsoTheDecorator(ModuleType):
    """`from flue_client import agent` gives this package, which hides an export of that name."""

    def __call__(self, function: Any = None) -> Any:
        from flue_client.agent.agents import agent

        return agent(function)


sys.modules[__name__].__class__ = _AlsoTheDecorator
