"""Opens a workflow's proxies for one sandbox, and tells its commands where they are.

Servers are imported inside the functions that start them, at the first connection.
"""

import secrets
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from flue_client.events import Events
from flue_client.gate import Gate
from flue_client.github.repository import Repository
from flue_client.proxies.context import Context
from flue_client.proxies.declarations import (
    AnthropicProxy,
    GitHubProxy,
    Proxy,
    declared_proxies,
)
from flue_client.proxies.hub.site import Site
from flue_client.proxies.listener import Server, serve_on_demand
from flue_client.proxies.network import Network
from flue_client.sandbox import Sandbox


def check_proxies(declared: object, network: Sequence[str]) -> None:
    """Raise `ConfigError` if a workflow's `proxies` or the `network` setting is wrong."""
    declared_proxies(declared)
    Network(network)


@asynccontextmanager
async def open_proxies(
    declared: object,
    *,
    sandbox: Sandbox,
    network: Sequence[str],
    gate: Gate,
    events: Events,
    repository: Callable[[], Repository | None],
    own_number: int | None,
    shell_is_running: Callable[[], bool],
    allow_protected_changes: bool = False,
) -> AsyncIterator[None]:
    """Serve `declared` and `network` to the sandbox, adding their variables to `sandbox.env`."""
    key = f"flue-{secrets.token_hex(16)}"
    context = Context(
        gate, events, key, sandbox.root, own_number, shell_is_running, allow_protected_changes
    )
    async with AsyncExitStack() as stack:

        async def listen(path: Path, server: Server) -> str:
            await stack.enter_async_context(serve_on_demand(path, server))
            return f"http://127.0.0.1:{await sandbox.forward(path)}"

        egress = partial(_egress_server, Network(network), events)
        sandbox.env |= _egress_variables(await listen(sandbox.shared / "egress.sock", egress))
        for index, proxy in enumerate(declared_proxies(declared)):
            path = sandbox.shared / f"proxy{index}.sock"
            for secret in proxy.secrets():
                events.secrets.add(secret)
            if isinstance(proxy, GitHubProxy):
                site = Site.of(repository())
                url = await listen(path, partial(_github_server, proxy, site, context))
                site.configure(sandbox.env, path, url, key)
            else:
                url = await listen(path, partial(_other_server, proxy, context))
                sandbox.env |= proxy.variables(url, key)
        yield


def _egress_variables(url: str) -> dict[str, str]:
    names = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": "localhost,127.0.0.1,::1"}
    lower = {name.lower(): value for name, value in names.items()}
    return {**names, **lower, "NODE_USE_ENV_PROXY": "1", "YARN_HTTPS_PROXY": url}


def _egress_server(
    network: Network, events: Events, listener: socket.socket
) -> AbstractAsyncContextManager[None]:
    from flue_client.proxies.egress import serve_egress

    return serve_egress(listener, network, events)


def _github_server(
    proxy: GitHubProxy, site: Site, context: Context, listener: socket.socket
) -> AbstractAsyncContextManager[None]:
    from flue_client.proxies.hub.service import GitHubService

    return GitHubService(proxy, site, context).listening(listener)


def _other_server(
    proxy: Proxy | AnthropicProxy, context: Context, listener: socket.socket
) -> AbstractAsyncContextManager[None]:
    if isinstance(proxy, Proxy):
        from flue_client.proxies.generic import GenericService

        return GenericService(proxy, context).listening(listener)
    from flue_client.proxies.messages import AnthropicService

    return AnthropicService(proxy, context).listening(listener)
