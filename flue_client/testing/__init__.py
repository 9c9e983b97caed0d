"""Fakes of the remote services, for testing workflows offline."""

from typing import TYPE_CHECKING

from flue_client.core.lazy import exports

if TYPE_CHECKING:
    from flue_client.testing.bench import Bench as Bench
    from flue_client.testing.github import FakeGitHub as FakeGitHub
    from flue_client.testing.model import FakeModel as FakeModel
    from flue_client.testing.turns import Asked as Asked
    from flue_client.testing.turns import Fault as Fault
    from flue_client.testing.turns import Turn as Turn
    from flue_client.testing.turns import bash as bash
    from flue_client.testing.turns import call as call
    from flue_client.testing.turns import finish as finish
    from flue_client.testing.turns import give_up as give_up
    from flue_client.testing.turns import web_fetch as web_fetch
    from flue_client.testing.turns import web_search as web_search
else:
    __getattr__ = exports(
        __name__,
        {
            "bench": ["Bench"],
            "github": ["FakeGitHub"],
            "model": ["FakeModel"],
            "turns": [
                "Asked",
                "Fault",
                "Turn",
                "bash",
                "call",
                "finish",
                "give_up",
                "web_fetch",
                "web_search",
            ],
        },
    )
