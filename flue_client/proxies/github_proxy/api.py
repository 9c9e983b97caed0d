"""The proxy's requests to GitHub: its token, its lookups, and relaying what was allowed."""

import asyncio
import itertools
import json
import re
from base64 import b64encode
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urljoin

from flue_client.core.errors import ConfigError, GitHubError
from flue_client.github_api.connection import Connection
from flue_client.github_api.dry_run import DryRunAnswers, mutation_answer
from flue_client.github_api.failures import RequestFailed
from flue_client.github_api.transport import MAX_REDIRECTS, USER_AGENT
from flue_client.proxies.exchange import Exchange, WholeReply, answer, json_answer
from flue_client.proxies.github_proxy.site import GitHubSite
from flue_client.proxies.paths import Segments, spell
from flue_client.proxies.policy import ProxyRequest
from flue_client.proxies.refusals import ProxyError
from flue_client.proxies.service import Rejected, Service
from flue_client.proxies.upstream import UpstreamCall

DRY_RUN_NUMBER = 999_999
_JSON = {"content-type": "application/json", "user-agent": USER_AGENT}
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
    """The proxy's way to GitHub. Its own lookups use a `Connection`; the rest is relayed."""

    def __init__(self, site: GitHubSite, service: Service, token: str | None) -> None:
        context = service.context
        self.site = site
        self.connection = Connection(
            context.checkout, context.events, repository=site.repository, token=token
        )
        self._service = service
        self._nodes: dict[str, Node] = {}
        self._dry_run_answers = DryRunAnswers(site.repository, itertools.repeat(DRY_RUN_NUMBER))

    async def credentials(self, *, git: bool = False, needed: bool = True) -> dict[str, str]:
        try:
            token = await asyncio.to_thread(self.connection.optional_token)
        except ConfigError as error:
            raise ProxyError(401, str(error)) from None
        if token is None:
            if needed:
                raise ProxyError(
                    401, "flue has no GitHub token; set GITHUB_TOKEN or run `gh auth login`."
                )
            return {}
        basic = b64encode(f"x-access-token:{token}".encode()).decode()
        self._service.hide(token, basic)
        return {"authorization": f"Basic {basic}" if git else f"Bearer {token}"}

    @asynccontextmanager
    async def lookup(self) -> AsyncIterator[Connection]:
        """The connection, with its errors turned into answers for the command."""
        await self.credentials()
        try:
            yield self.connection
        except GitHubError as error:
            status = error.status if isinstance(error, RequestFailed) else 0
            message = self._service.context.events.secrets.redact(str(error))
            raise ProxyError(status if status >= 400 else 502, message) from None

    def url(self, path: Segments) -> str:
        return self.site.repository.api_url + spell(path)

    async def stream(self, call: UpstreamCall, exchange: Exchange) -> None:
        """Relay a read. Logs and archives lie behind redirects, which go without the token."""
        for _ in range(MAX_REDIRECTS):
            async with self._service.upstream.open(call) as reply:
                location = reply.headers.get("location")
                if not (location and 300 <= reply.status < 400 and call.body is None):
                    if links := reply.headers.get("link"):
                        reply.headers["link"] = self._paging_links(links, exchange)
                    return await exchange.relay(reply)
            call = UpstreamCall(call.method, urljoin(call.url, location), exchange.headers)
        raise ProxyError(502, f"GitHub redirected more than {MAX_REDIRECTS} times.")

    async def send(self, call: UpstreamCall) -> WholeReply:
        """Send a request and read its whole reply. Raises `Rejected` unless it succeeds."""
        async with self._service.upstream.open(call) as reply:
            whole = answer(reply.status, await reply.read(), reply.headers.get("content-type", ""))
        if reply.status >= 300:
            raise Rejected(whole)
        return whole

    async def json_call(
        self, method: str, url: str, body: object, headers: Mapping[str, str] | None = None
    ) -> UpstreamCall:
        call = UpstreamCall(method, url, {**(headers or {}), **_JSON, **await self.credentials()})
        return call if body is None else replace(call, body=json.dumps(body).encode())

    async def graphql(self, body: object, headers: Mapping[str, str] | None = None) -> WholeReply:
        """Send a mutation. Raises `Rejected` for errors, which come with the status 200."""
        call = await self.json_call("POST", self.site.repository.graphql_url, body, headers)
        whole = await self.send(call)
        if _parsed(whole).get("errors"):
            raise Rejected(whole)
        return whole

    async def node(self, node_id: object) -> Node:
        """Ask GitHub what an id names, since a command can forge what one seems to encode."""
        if not isinstance(node_id, str):
            raise ProxyError(400, "The request does not name its target by a node id.")
        if node_id not in self._nodes:
            async with self.lookup() as connection:
                result = await connection.query(_NODE, id=node_id)
            if result.get("errors"):
                raise Rejected(
                    json_answer(200, self._service.context.events.secrets.redact(result))
                )
            found = result["data"]["node"] or {}
            name = found.get("number") or found.get("fullDatabaseId") or found.get("name") or ""
            repository = found.get("repository", found).get("nameWithOwner", "")
            self._nodes[node_id] = Node(found.get("__typename", ""), repository, str(name))
        return self._nodes[node_id]

    def dry_run_rest(self, request: ProxyRequest) -> WholeReply:
        status, made_up = self._dry_run_answers.rest(
            request.method, self.url(request.path), request.body
        )
        if isinstance(made_up, dict):
            made_up = {"id": DRY_RUN_NUMBER, "state": "open", "labels": [], **made_up}
            made_up["node_id"] = self._dry_run_node(request)["id"]
        return answer(status, b"") if made_up is None else json_answer(status, made_up)

    def dry_run_mutation(self, field: object, request: ProxyRequest) -> WholeReply:
        values = {"__typename": "Payload", "locked": request.method == "PUT"}
        data = mutation_answer([field], values | self._dry_run_node(request))
        return json_answer(200, {"data": data})

    def _dry_run_node(self, request: ProxyRequest) -> dict[str, Any]:
        """A made-up node that later writes can name, as `gh pr create --label` does."""
        repository, path = "/".join(request.path[1:3]), "/".join(request.path[3:])
        thread = self._dry_run_answers.locate(repository, path, DRY_RUN_NUMBER)
        kind = "PullRequest" if path.startswith("pulls") else "Issue"
        node_id = f"dry-run-{kind}-{thread['number']}"
        self._nodes[node_id] = Node(kind, repository, str(thread["number"]))
        return {"id": node_id, "number": thread["number"], "url": thread["html_url"]}

    def _paging_links(self, links: str, exchange: Exchange) -> str:
        """Point paging links at the proxy, by the repository's name, which the policy knows."""
        return re.sub(
            r"<[^>?]*", lambda _: f"<https://{exchange.host}{spell(exchange.path)}", links
        )


def _parsed(whole: WholeReply) -> Any:
    try:
        return json.loads(whole["body"])
    except ValueError:
        raise ProxyError(502, "GitHub's reply was not JSON.") from None
