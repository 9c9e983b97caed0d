"""Optional packages, and how to get them."""

import importlib.util

from flue_client.errors import ConfigError


def require(extra: str, package: str, feature: str) -> None:
    try:
        found = importlib.util.find_spec(package)
    except ModuleNotFoundError:
        found = None
    if not found:
        raise ConfigError(
            f"{feature} needs the extra {extra!r}; install it with: "
            f"pip install 'flue-client[{extra}] @ SOURCE', where SOURCE is flue's git URL or path."
        )
