"""Which GitHub requests may use the token without an allow rule."""

import re

from flue_client.proxies.github_proxy.site import GitHubSite
from flue_client.proxies.paths import spell
from flue_client.proxies.policy import ProxyRequest

_READS = re.compile(
    r"""(?x) (
        /( contents | readme | commits | branches | tags | git | releases | languages | license
         | tarball | zipball | compare/[^:]*
         | issues | pulls | labels | milestones | assignees | comments
         | check-runs | check-suites | statuses | actions/(runs|jobs|workflows)
        )(/.*)?
    )?"""
)
_SETTINGS = re.compile(r"/branches/.+/protection(/.*)?")
# Merges and the contents and refs APIs are left out: each could move the default branch.
_WRITES = re.compile(
    r"""(?x)
        /(issues|labels|milestones)(/.*)?
      | /pulls(/\d+(/(comments|reviews|requested_reviewers)(/.*)?)? | /comments/.*)?"""
)
_PUBLIC = re.compile(r"/repos/[^/]+/[^/]+(/.*)?|/gists/.+|/search/.+|/users/[^/]+|/(meta)?")
_WIDENING = re.compile(r"(?<![a-z])(?:repo|org|user|owner|enterprise)\s*:[^\s)]*")


def is_own_read(site: GitHubSite, request: ProxyRequest) -> bool:
    rest = spell(request.path[3:]).rstrip("/").lower()
    return site.owns(request.path) and bool(_READS.fullmatch(rest)) and not _SETTINGS.match(rest)


def is_own_write(site: GitHubSite, request: ProxyRequest) -> bool:
    return site.owns(request.path) and bool(_WRITES.fullmatch(spell(request.path[3:])))


def is_public_read(site: GitHubSite, request: ProxyRequest) -> bool:
    """Whether the request may go to GitHub without the token, to read public data."""
    return not site.owns(request.path) and bool(_PUBLIC.fullmatch(spell(request.path)))


def is_own_search(site: GitHubSite, query: str) -> bool:
    """Whether every result must be in this repository, however GitHub pairs the quotes."""
    own = f"repo:{site.repository.full_name}".lower()
    if not site.repository.full_name or _WIDENING.findall(query.lower()) != [own]:
        return False
    readings = (query, re.sub(r'"[^"]*"', "x", query), re.sub(r'"(\\.|[^"\\])*"', "x", query))
    return query.count('"') % 2 == 0 and all(_requires(own, reading) for reading in readings)


def _requires(term: str, query: str) -> bool:
    depth, outermost = 0, []
    for word in re.findall(r"[()]|[^\s()]+", query, re.ASCII):
        depth += {"(": 1, ")": -1}.get(word, 0)
        if depth < 0:
            return False
        if depth == 0:
            outermost.append(word)
    return term in map(str.lower, outermost) and {"OR", "NOT"}.isdisjoint(outermost)
