"""What a proxy lets through: deny rules first, then allow rules, then the base level."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeVar, get_args

from flue_client.core.errors import ConfigError, nearest
from flue_client.proxies.paths import Segments, folded, matches, normalise, spell

Level = Literal["allow-read", "allow-all", "deny-all"]

READ_METHODS = ("GET", "HEAD", "OPTIONS")
METHODS = (*READ_METHODS, "POST", "PUT", "PATCH", "DELETE")
UNREADABLE: Any = object()
"""The body of a request that is not JSON, or is too large to check."""


@dataclass(frozen=True)
class Push:
    """A push to one ref, as a policy judges it."""

    ref: str
    deletes: bool = False
    to_default: bool = False

    @property
    def name(self) -> str:
        return self.ref.removeprefix("refs/heads/")


@dataclass(frozen=True)
class ProxyRequest:
    """What a policy is asked about."""

    method: str
    path: Segments
    body: Any = None
    push: Push | None = None
    ignore_case: bool = False

    def __str__(self) -> str:
        if self.push:
            return f"git push {'--delete ' * self.push.deletes}{self.push.name}"
        return f"{self.method} {spell(self.path)}"

    def allowing_rule(self) -> str:
        if self.push:
            return str(Rule(push=self.push.name, delete=self.push.deletes))
        return str(Rule(self.method, spell(self.path)))


@dataclass(frozen=True)
class Rule:
    """Matches requests by `method`, `path` and `body`, or git pushes by `push`."""

    method: str | Sequence[str] = "*"
    path: str = "/**"
    limit: int | None = None
    """How many matching requests a run may make."""
    body: Mapping[str, Any] | Callable[[Any], object] | None = None
    """Fields that the JSON body must have, or a function that says whether it matches."""
    push: str | None = None
    """A branch pattern. The default branch is matched only by its exact name."""
    delete: bool = False
    """Whether `push` also covers deleting the branch."""

    def __post_init__(self) -> None:
        for method in self._methods:
            if method not in ("*", *METHODS):
                raise ConfigError(f"A rule has the method {method!r}{nearest(method, METHODS)}")
        if problem := self._problem():
            raise ConfigError(f"In the rule {self}, {problem}.")

    def __str__(self) -> str:
        given = [(f.name, getattr(self, f.name), f.default) for f in fields(self)]
        shown = (f'"{name}": {_shown(value)}' for name, value, usual in given if value != usual)
        return "{" + ", ".join(shown) + "}"

    def allows(self, request: ProxyRequest) -> bool:
        if push := request.push:
            named = self.push in (push.name, push.ref) or not push.to_default
            return self._covers(push) and named and (self.delete or not push.deletes)
        pattern, path = normalise(self.path), request.path
        if request.ignore_case:
            pattern, path = folded(pattern), folded(path)
        found = self.push is None and self._takes(request.method) and all(_readings(pattern, path))
        return found and self._accepts(request.body, in_doubt=False)

    def denies(self, request: ProxyRequest) -> bool:
        """Whether a deny rule matches, however a server reads case and encoded slashes."""
        if self.push is not None:
            push = request.push
            return push is not None and self._covers(push) and (push.deletes or not self.delete)
        pattern, path = folded(normalise(self.path)), folded(request.path)
        found = self._takes(request.method) and any(_readings(pattern, path))
        return found and self._accepts(request.body, in_doubt=True)

    @property
    def _methods(self) -> list[str]:
        several = self.method if isinstance(self.method, list | tuple) else [self.method]
        return [str(method).upper() for method in several]

    def _takes(self, method: str) -> bool:
        return not {"*", method, "GET" if method == "HEAD" else method}.isdisjoint(self._methods)

    def _covers(self, push: Push) -> bool:
        if self.push is None:
            return False
        pattern = self.push if self.push.startswith("refs/") else f"refs/heads/{self.push}"
        return matches(pattern.split("/"), push.ref.split("/"))

    def _accepts(self, body: Any, *, in_doubt: bool) -> bool:
        if self.body is None:
            return True
        if body is UNREADABLE:
            return in_doubt
        if isinstance(self.body, Mapping):
            return _contains(body, self.body)
        try:
            return bool(self.body(body))
        except Exception:  # The sandbox chooses the body, so it can make any check raise.
            return in_doubt

    def _problem(self) -> str | None:
        if not self._methods:
            return "`method` is empty"
        if not _is_pattern(self.path):
            return "`path` must start with / and have no query, as in /repos/*/*/issues/**"
        if self.limit is not None and (type(self.limit) is not int or self.limit < 1):
            return "`limit` must be a whole number from 1 up"
        if not (self.body is None or isinstance(self.body, Mapping) or callable(self.body)):
            return "`body` must be a dict or a function"
        if inspect.iscoroutinefunction(self.body):
            return "`body` must be a plain function, not an async one"
        if not isinstance(self.delete, bool) or (self.delete and self.push is None):
            return "`delete` is True or False, and goes with `push`"
        if self.push is not None and not (isinstance(self.push, str) and self.push):
            return "`push` must be a branch pattern, such as fix/*"
        if self.push and (self.method, self.path, self.body) != ("*", "/**", None):
            return "`push` does not go with `method`, `path` or `body`"
        return None


@dataclass(frozen=True)
class Decision:
    """A policy's answer to a request."""

    allowed: bool
    rule: Rule | None = None
    """The rule that decided, or `None` where the base level did."""

    @property
    def denied_by_rule(self) -> bool:
        return not self.allowed and self.rule is not None


@dataclass(frozen=True, init=False)
class Policy:
    """A base level of access, with the rules that allow more or less."""

    base: Level
    allow: tuple[Rule, ...]
    deny: tuple[Rule, ...]

    def __init__(
        self,
        base: Level = "allow-read",
        allow: Sequence[Rule | Mapping[str, Any]] = (),
        deny: Sequence[Rule | Mapping[str, Any]] = (),
    ) -> None:
        if base not in (levels := get_args(Level)):
            raise ConfigError(f"There is no policy level {base!r}{nearest(str(base), levels)}")
        vars(self).update(base=base, allow=_rules(allow, "allow"), deny=_rules(deny, "deny"))
        if limited := next((rule for rule in self.deny if rule.limit), None):
            raise ConfigError(f"The deny rule {limited} has a limit, which only allow rules take.")

    def decide(self, request: ProxyRequest) -> Decision:
        for rule in self.deny:
            if rule.denies(request):
                return Decision(False, rule)
        for rule in self.allow:
            if rule.allows(request):
                return Decision(True, rule)
        if push := request.push:
            ordinary = push.ref.startswith("refs/heads/") and not (push.deletes or push.to_default)
            return Decision(self.base == "allow-all" and ordinary)
        reads = request.method in READ_METHODS
        return Decision(self.base == "allow-all" or (self.base == "allow-read" and reads))


PolicyLike = Policy | Level | Mapping[str, Any]
T = TypeVar("T", Policy, Rule)


def as_policy(given: PolicyLike) -> Policy:
    return Policy(given) if isinstance(given, str) else _built(Policy, given)


def _rules(given: object, key: str) -> tuple[Rule, ...]:
    if not isinstance(given, list | tuple):
        raise ConfigError(f"A policy's {key!r} must be a list of rules.")
    return tuple(_built(Rule, rule) for rule in given)


def _built(kind: type[T], given: object) -> T:
    if isinstance(given, kind):
        return given
    noun = kind.__name__.lower()
    if not isinstance(given, Mapping):
        raise ConfigError(f"A {noun} is a dict or a {kind.__name__}, not {given!r}.")
    known = [field.name for field in fields(kind)]
    for key in given:
        if key not in known:
            raise ConfigError(f"A {noun} has no key {key!r}{nearest(str(key), known)}")
    return kind(**given)


def _readings(pattern: Segments, path: Segments) -> tuple[bool, bool]:
    """Whether they match for a server that keeps %2F in its segment, and for one that splits."""

    def split(segments: Segments) -> list[str]:
        return [part for segment in segments for part in segment.split("/") if part]

    return matches(pattern, path), matches(split(pattern), split(path))


def _is_pattern(path: object) -> bool:
    if not isinstance(path, str) or not path.startswith("/") or "?" in path:
        return False
    try:
        normalise(path)
    except ValueError:
        return False
    return True


def _contains(value: Any, wanted: Any) -> bool:
    if not isinstance(wanted, Mapping):
        return bool(value == wanted)
    return isinstance(value, dict) and all(
        key in value and _contains(value[key], item) for key, item in wanted.items()
    )


def _shown(value: object) -> str:
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    return getattr(value, "__name__", None) or repr(value)
