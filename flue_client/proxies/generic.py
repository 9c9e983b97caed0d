"""The server behind a `Proxy`."""

from typing import Any
from urllib.parse import urljoin

from flue_client.gate import Write
from flue_client.proxies.context import ProxyContext
from flue_client.proxies.declarations import Proxy
from flue_client.proxies.exchange import MIB, Exchange, WholeReply, answer, json_answer
from flue_client.proxies.paths import spell
from flue_client.proxies.policy import READ_METHODS, UNREADABLE, Policy, ProxyRequest, as_policy
from flue_client.proxies.service import Permit, Rejected, Service
from flue_client.proxies.upstream import UpstreamCall, UpstreamReply

MAX_RECORDED_BYTES = MIB
_NOT_KEPT = {"message": "An earlier attempt made this write, and its reply was over 1 MiB."}


class GenericService(Service):
    """Relays the requests that a `Proxy`'s policy allows, with its headers added."""

    def __init__(self, proxy: Proxy, context: ProxyContext) -> None:
        super().__init__(proxy.name, context)
        self._target = proxy.target.rstrip("/")
        self._headers = {name.lower(): value.strip() for name, value in proxy.headers.items()}
        self._policy = as_policy(proxy.policy)
        self.hide(*proxy.secrets())

    @property
    def policy(self) -> Policy:
        return self._policy

    async def serve(self, exchange: Exchange) -> None:
        digest = await exchange.receive()
        body = exchange.json()
        permit = self.permit(ProxyRequest(exchange.method, exchange.path, body))
        slash = "/" if exchange.path and exchange.request.rel_url.raw_path.endswith("/") else ""
        where = spell(exchange.path) + slash + exchange.suffix
        headers = {**exchange.headers, **self._headers}
        if body not in (None, UNREADABLE) and permit.rule and permit.rule.body is not None:
            headers["content-type"] = "application/json"  # As a form it could say something else.
        content = exchange.body if exchange.size else None
        call = UpstreamCall(exchange.method, self._target + where, headers, content)
        if exchange.method in READ_METHODS:
            self.count_read(permit)
            async with self.upstream.open(call) as reply:
                await exchange.relay(self._redirected_here(reply, call, exchange))
        else:
            shown = body is not UNREADABLE and exchange.size <= MAX_RECORDED_BYTES
            details: dict[str, Any] = {"json": body} if shown else {"sha256": digest}
            write = Write(self.name, exchange.method, where, details)
            await self._write(exchange, call, permit, write)

    async def _write(
        self, exchange: Exchange, call: UpstreamCall, permit: Permit, write: Write
    ) -> None:
        kept = bytearray()

        def keep(chunk: bytes) -> None:
            if len(kept) <= MAX_RECORDED_BYTES:
                kept.extend(chunk)

        async def perform() -> WholeReply:
            async with self.upstream.open(call) as reply:
                await exchange.relay(self._redirected_here(reply, call, exchange), keep)
            whole = answer(reply.status, bytes(kept), reply.headers.get("content-type", ""))
            if reply.status >= 400 or reply.status in (307, 308):
                raise Rejected(whole)
            return whole if len(kept) <= MAX_RECORDED_BYTES else json_answer(409, _NOT_KEPT)

        whole = await self.write([(permit, write)], perform, lambda: json_answer(200, {}))
        if exchange.response is None:
            exchange.respond(whole)

    def _redirected_here(
        self, reply: UpstreamReply, call: UpstreamCall, exchange: Exchange
    ) -> UpstreamReply:
        """Point a redirect within the target at the proxy, so that the policy judges it too."""
        if "location" in reply.headers:
            location = urljoin(call.url, reply.headers["location"])
            if location.startswith(f"{self._target}/"):
                here = f"http://{exchange.request.host}/{self.context.key}"
                location = here + location.removeprefix(self._target)
            reply.headers["location"] = location
        return reply
