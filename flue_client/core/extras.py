"""Optional packages, and how to get them."""

import importlib.util
import re
import shlex
from contextlib import suppress

from flue_client.core.errors import ConfigError


def require(extra: str, package: str, feature: str) -> None:
    with suppress(ModuleNotFoundError):
        if importlib.util.find_spec(package):
            return
    from flue_client.actions.source import installed_origin

    source = "git+https://HOST/OWNER/flue-client"
    with suppress(ConfigError):
        source = re.sub(r"//[^/@]*:[^/@]*@", "//", installed_origin())  # Without a password.
    command = shlex.join(["pip", "install", f"flue-client[{extra}] @ {source}"])
    raise ConfigError(f"{feature} needs the extra {extra!r}; install it with: {command}")
