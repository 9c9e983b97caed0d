"""Optional packages, and how to get them."""

import importlib.util
import json
import re
import shlex
from contextlib import suppress

from flue_client.core.errors import ConfigError


def require(extra: str, package: str, feature: str) -> None:
    """Raise an error that says how to install `extra`, unless its `package` is there."""
    with suppress(ModuleNotFoundError):
        if importlib.util.find_spec(package):
            return
    origin = installed_origin() or "git+https://HOST/OWNER/flue-client"
    source = re.sub(r"//[^/@]*:[^/@]*@", "//", origin)  # Without a password.
    command = shlex.join(["pip", "install", f"flue-client[{extra}] @ {source}"])
    raise ConfigError(f"{feature} needs the extra {extra!r}; install it with: {command}")


def installed_origin() -> str | None:
    """Where this copy came from, as its installer noted it (PEP 610)."""
    from importlib import metadata

    try:
        origin = json.loads(metadata.distribution("flue-client").read_text("direct_url.json") or "")
    except (metadata.PackageNotFoundError, ValueError):
        return None
    url = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if folder := origin.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return str(url)
