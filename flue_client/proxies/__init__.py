"""The sandbox's only ways out: proxies that add a credential and apply a policy."""

from typing import TYPE_CHECKING

from flue_client.core.lazy import exports

if TYPE_CHECKING:
    from flue_client.proxies.declarations import Proxy, anthropic, github
    from flue_client.proxies.policy import Policy, Rule
    from flue_client.proxies.wiring import check_proxies, open_proxies
else:
    __getattr__ = exports(
        __name__,
        {
            "declarations": ["Proxy", "anthropic", "github"],
            "policy": ["Policy", "Rule"],
            "wiring": ["check_proxies", "open_proxies"],
        },
    )

__all__ = ["Policy", "Proxy", "Rule", "anthropic", "check_proxies", "github", "open_proxies"]
