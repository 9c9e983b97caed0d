"""GitHub as the proxy itself calls it: the token, lookups, and sending what was allowed."""

import asyncio
import json
import re
from base64 import b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urljoin

from flue_client.core.errors import ConfigError
from flue_client.github_api.repository import find_token, token_in_environment
from flue_client.proxies.exchange import Exchange, WholeReply, answer
from flue_client.proxies.github_proxy.site import GitHubSite
from flue_client.proxies.paths import Segments, spell
from flue_client.proxies.refusals import ProxyError
from flue_client.proxies.service import Rejected
from flue_client.proxies.upstream import Upstream, UpstreamCall

MAX_REDIRECTS = 5
_JSON = {"content-type": "application/json", "user-agent": "flue-client"}
_NODE = """query($id: ID!) { node(id: $id) { __typename
    ... on Repository { nameWithOwner }
    ... on Issue { number repository { nameWithOwner } }
    ... on PullRequest { number repository { nameWithOwner } }
    ... on IssueComment { fullDatabaseId repository { nameWithOwner } }
    ... on Label { name repository { nameWithOwner } } } }"""


@dataclass(frozen=True)
class Node:
    """What a GraphQL id names."""

    kind: str
    repository: str
    name: str
    """Its number or name in REST paths."""

    @property
    def root(self) -> Segments:
        return ("repos", *self.repository.split("/"))


class Api:
    def __init__(
        self, site: GitHubSite, upstream: Upstream, token: str | None, hide: Callable[..., None]
    ) -> None:
        self.site = site
        self.nodes: dict[str, Node] = {}
        self._upstream = upstream
        self._token = token
        self._hide = hide

    async def credentials(self, *, git: bool = False, needed: bool = True) -> dict[str, str]:
        try:
            if not (token := self._token or token_in_environment()):
                token = self._token = await asyncio.to_thread(find_token)
        except ConfigError as error:
            raise ProxyError(401, str(error)) from None
        if token is None:
            if needed:
                raise ProxyError(
                    401, "flue has no GitHub token; set GITHUB_TOKEN or run `gh auth login`."
                )
            return {}
        basic = b64encode(f"x-access-token:{token}".encode()).decode()
        self._hide(token, basic)
        return {"authorization": f"Basic {basic}" if git else f"Bearer {token}"}

    def url(self, path: Segments) -> str:
        return self.site.repository.api_url + spell(path)

    async def stream(self, call: UpstreamCall, exchange: Exchange) -> None:
        """Relay a read. Logs and archives lie behind redirects, which go without the token."""
        for _ in range(MAX_REDIRECTS):
            async with self._upstream.open(call) as reply:
                location = reply.headers.get("location")
                if not (location and 300 <= reply.status < 400 and call.body is None):
                    if links := reply.headers.get("link"):
                        reply.headers["link"] = self._paging_links(links, exchange)
                    return await exchange.relay(reply)
            call = UpstreamCall(call.method, urljoin(call.url, location), exchange.headers)
        raise ProxyError(502, f"GitHub redirected more than {MAX_REDIRECTS} times.")

    async def send(self, call: UpstreamCall) -> WholeReply:
        """The whole reply. Raises `Rejected` unless it is a success."""
        async with self._upstream.open(call) as reply:
            whole = answer(reply.status, await reply.read(), reply.headers.get("content-type", ""))
        if reply.status >= 300:
            raise Rejected(whole)
        return whole

    async def json_call(
        self, method: str, url: str, body: object, headers: Mapping[str, str] | None = None
    ) -> UpstreamCall:
        call = UpstreamCall(method, url, {**(headers or {}), **_JSON, **await self.credentials()})
        return call if body is None else replace(call, body=json.dumps(body).encode())

    async def get(self, path: Segments, query: str = "") -> Any:
        return _parsed(await self.send(await self.json_call("GET", self.url(path) + query, None)))

    async def graphql(self, body: object, headers: Mapping[str, str] | None = None) -> WholeReply:
        """Raises `Rejected` for errors, which GraphQL reports with the status 200."""
        call = await self.json_call("POST", self.site.repository.graphql_url, body, headers)
        whole = await self.send(call)
        if _parsed(whole).get("errors"):
            raise Rejected(whole)
        return whole

    async def node(self, node_id: object) -> Node:
        """Asked of GitHub, since what an id seems to encode is the sandbox's to choose."""
        if not isinstance(node_id, str):
            raise ProxyError(400, "The request does not name its target by a node id.")
        if node_id not in self.nodes:
            whole = await self.graphql({"query": _NODE, "variables": {"id": node_id}})
            found = _parsed(whole)["data"]["node"] or {}
            name = found.get("number") or found.get("fullDatabaseId") or found.get("name") or ""
            repository = found.get("repository", found).get("nameWithOwner", "")
            self.nodes[node_id] = Node(found.get("__typename", ""), repository, str(name))
        return self.nodes[node_id]

    def _paging_links(self, links: str, exchange: Exchange) -> str:
        """GitHub names the repository by number there; the policy knows it by name."""
        return re.sub(
            r"<[^>?]*", lambda _: f"<https://{exchange.host}{spell(exchange.path)}", links
        )


def _parsed(whole: WholeReply) -> Any:
    try:
        return json.loads(whole["body"])
    except ValueError:
        raise ProxyError(502, "GitHub's reply was not JSON.") from None
