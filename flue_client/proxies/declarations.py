"""What a workflow lists in its `proxies`."""

import re
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from urllib.parse import quote, urlsplit

from flue_client.core.errors import ConfigError
from flue_client.proxies.policy import Policy, PolicyLike, as_policy

MIN_SECRET_LENGTH = 8
_PUBLIC_HEADER = re.compile(r"accept.*|content-type|user-agent|.*version", re.IGNORECASE)
_PARAMETER_VALUE = re.compile(r'="?([^\s";,]+)')
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_TARGET = re.compile(r"https?://[^\s/@?#]+(/[^\s?#]*)?")


@dataclass(frozen=True)
class Proxy:
    """A way to any HTTP service. Commands find its address in `NAME_URL`."""

    name: str
    target: str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Added to each request, and never shown to the sandbox."""
    policy: PolicyLike = "allow-read"
    env: Mapping[str, str] = field(default_factory=dict)
    """More variables for commands, in which `{url}` stands for the proxy's address."""

    def __post_init__(self) -> None:
        as_policy(self.policy)
        if problem := self._problem():
            raise ConfigError(f"The proxy {self.name!r} {problem}.")

    def variables(self, url: str, key: str) -> dict[str, str]:
        address = f"{url}/{key}"
        named = {f"{self.name.upper().replace('-', '_')}_URL": "{url}", **self.env}
        return {name: value.replace("{url}", address) for name, value in named.items()}

    def secrets(self) -> set[str]:
        """The secrets in `headers`, in the forms in which a service might repeat them."""
        found = set()
        for name, value in self.headers.items():
            if not _PUBLIC_HEADER.fullmatch(name):
                *scheme, secret = value.split()
                found |= {secret, *_PARAMETER_VALUE.findall(value)}
                if scheme == ["Basic"]:
                    with suppress(ValueError):
                        found.add(max(b64decode(secret).decode().split(":", 1), key=len))
        return {
            spelling
            for secret in found
            if len(secret) >= MIN_SECRET_LENGTH
            for spelling in (secret, quote(secret, safe=""), secret.replace("/", r"\/"))
        }

    def _problem(self) -> str | None:
        if not (isinstance(self.name, str) and re.fullmatch(r"[A-Za-z][\w-]*", self.name, re.A)):
            return "needs a name of letters, digits, - and _"
        if not _is_target(self.target):
            return "needs a target such as https://api.example.com, with no password or query"
        if not (isinstance(self.headers, Mapping) and isinstance(self.env, Mapping)):
            return "needs dicts for `headers` and `env`"
        for name, value in (*self.headers.items(), *self.env.items()):
            if not (isinstance(value, str) and value.strip() and value.strip().isprintable()):
                return f"needs one line of text for {name!r}"
            if not _HEADER_NAME.fullmatch(str(name)):
                return f"cannot use {name!r} as a name"
        return None


@dataclass(frozen=True)
class GitHubProxy:
    """What `github()` returns: a proxy for GitHub's API and git."""

    policy: Policy | None
    token: str | None = field(repr=False)
    name = "github"

    def secrets(self) -> set[str]:
        return {self.token} if self.token else set()


@dataclass(frozen=True)
class AnthropicProxy:
    """What `anthropic()` returns: a proxy for the Messages API."""

    policy: Policy
    api_key: str | None = field(repr=False)
    name = "anthropic"

    def variables(self, url: str, key: str) -> dict[str, str]:
        return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": key}

    def secrets(self) -> set[str]:
        return {self.api_key} if self.api_key else set()


Declared = Proxy | GitHubProxy | AnthropicProxy


def github(policy: PolicyLike | None = None, *, token: str | None = None) -> GitHubProxy:
    """GitHub for `gh` and `git`. With no policy: read, and comment on the run's own thread."""
    return GitHubProxy(None if policy is None else as_policy(policy), _one_word(token, "token"))


def anthropic(policy: PolicyLike = "allow-all", *, api_key: str | None = None) -> AnthropicProxy:
    """The Messages API, for programs in the sandbox that call the model themselves."""
    return AnthropicProxy(as_policy(policy), _one_word(api_key, "api_key"))


def declared_proxies(declared: object) -> list[Declared]:
    """A workflow's `proxies` as a list. In a dict, the key names a `Proxy`."""
    if isinstance(declared, Mapping):
        declared = [
            replace(proxy, name=key) if isinstance(proxy, Proxy) else proxy
            for key, proxy in declared.items()
        ]
    if not isinstance(declared, list | tuple):
        raise ConfigError("`proxies` must be a list or a dict, as in `proxies = [github()]`.")
    names = set()
    for proxy in declared:
        if not isinstance(proxy, Declared):
            raise ConfigError(
                f"`proxies` holds a {type(proxy).__name__}; "
                "each entry must be `github(...)`, `anthropic(...)` or `Proxy(...)`."
            )
        if (name := proxy.name.lower().replace("-", "_")) in names:
            raise ConfigError(f"`proxies` has two proxies named {proxy.name!r}.")
        names.add(name)
    return list(declared)


def _one_word(secret: str | None, name: str) -> str | None:
    if secret is None:
        return None
    if not (isinstance(secret, str) and re.fullmatch(r"[!-~]+", secret.strip())):
        raise ConfigError(f"A proxy's `{name}` is empty or has a character that no {name} has.")
    return secret.strip()


def _is_target(target: object) -> bool:
    if not (isinstance(target, str) and _TARGET.fullmatch(target)):
        return False
    try:
        return urlsplit(target).port != 0
    except ValueError:
        return False
