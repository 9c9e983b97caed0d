"""Requests to GitHub's API: all pages, rate limits waited out, and no write made twice.

A run makes one `Connection(root, events)`, for its guard and all its clients, and closes it.
Making one costs nothing: the repository, the token and PyGithub are found at the first request.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from flue_client.core.errors import ConfigError, GitHubError
from flue_client.events import Events, Note
from flue_client.github_api.failures import RequestFailed, explain, rate_limit_wait
from flue_client.github_api.repository import (
    GitHubRepository,
    find_repository,
    find_token,
    token_in_environment,
)

if TYPE_CHECKING:
    from github.Requester import Requester

T = TypeVar("T")
Json = dict[str, Any]

RETRY_PAUSES = (0.1, 1.0, 4.0)
MAX_RATE_LIMIT_WAIT = 15 * 60
TIMEOUT = 30
PAGE_SIZE = 100
_CONCURRENT_REQUESTS = 8
_FIRST_IMAGINED_NUMBER = 900_001


class Connection:
    def __init__(
        self,
        root: Path,
        events: Events,
        *,
        repository: GitHubRepository | None = None,
        token: str | None = None,
    ) -> None:
        self.locks: defaultdict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._root = root
        self._events = events
        self._repository = repository
        self._token = token
        self._idle: list[Requester] = []
        self._slots = asyncio.Semaphore(_CONCURRENT_REQUESTS)
        self._not_before = 0.0
        self._known: dict[Hashable, Any] = {}
        self._imagined: dict[int, Json] = {}

    @cached_property
    def repository(self) -> GitHubRepository:
        if found := self._repository or find_repository(self._root):
            return found
        raise ConfigError(
            "This checkout has no remote on GitHub; add one, or set GITHUB_REPOSITORY to "
            "owner/name (and GH_HOST for an Enterprise server)."
        )

    @cached_property
    def _found_token(self) -> str | None:
        return find_token()

    @property
    def token(self) -> str:
        if not (token := self._token or token_in_environment() or self._found_token):
            raise ConfigError("There is no GitHub token; set GITHUB_TOKEN or run gh auth login.")
        self._events.secrets.add(token)
        return token

    def requester_options(self) -> dict[str, Any]:
        from github import Auth

        current = type("Current", (Auth.Token,), {"token": property(lambda _: self.token)})
        return {
            "auth": current(self.token),
            "base_url": self.repository.api_url,
            "timeout": TIMEOUT,
            "user_agent": "flue-client",
            "per_page": PAGE_SIZE,
            "verify": True,
            "retry": None,
            "pool_size": None,
        }

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    async def get(self, path: str, **query: Any) -> Any:
        """A path without a leading slash is inside the repository."""
        if (imagined := self._recall(path)) is not None:
            return imagined
        return (await self._repeat("GET", path, query))[1]

    async def pages(
        self, path: str, *, inside: str | None = None, **query: Any
    ) -> AsyncIterator[Json]:
        """Each item of a list, which may lie `inside` a field. Pages are fetched as needed."""
        if self._recall(path) is not None:
            return
        query["per_page"] = PAGE_SIZE
        while True:
            headers, page = await self._repeat("GET", path, query)
            for item in page[inside] if inside else page:
                yield item
            if not (following := re.search(r'<([^>]+)>; *rel="next"', headers.get("link", ""))):
                return
            path, query = following[1], {}

    async def all(self, path: str, *, inside: str | None = None, **query: Any) -> list[Json]:
        return [item async for item in self.pages(path, inside=inside, **query)]

    async def redirect(self, path: str) -> str:
        """Where a download is."""
        return (await self._repeat("GET", path, {}))[0].get("location", "")

    async def change(self, method: str, path: str, body: Json | None = None) -> Any:
        """A write that does no harm when it is made twice."""
        return (await self._repeat(method, path, {}, body))[1]

    async def create(
        self, path: str, body: Json, find: Callable[[], Awaitable[Json | None]]
    ) -> Json:
        """A POST that is sent again only if `find` shows that it did not take effect."""
        pauses = iter(RETRY_PAUSES)
        while True:
            try:
                return cast(Json, (await self._send("POST", path, {}, body))[1])
            except RequestFailed as error:
                if not error.passing:
                    raise
                pause = next(pauses, None)
                # GitHub may still be at work on a request that its gateway gave up on.
                for wait in (0, max(pause or 0, 1)):
                    await asyncio.sleep(wait)
                    if found := await find():
                        return found
                if pause is None:
                    raise

    async def once(self, name: Hashable, fetch: Callable[[], Awaitable[T]]) -> T:
        """What `fetch` gave the first time that this run asked."""
        async with self.locks[name]:
            if name not in self._known:
                self._known[name] = await fetch()
            return cast(T, self._known[name])

    async def login(self) -> str:
        """The account that the token acts as."""
        return await self.once("login", self._ask_login)

    async def default_branch(self) -> str:
        return str((await self.once("repository", lambda: self.get("")))["default_branch"])

    def imagine(self, kind: str, fields: Json) -> Json:
        """Make up the `issues` or `pull` entry that a dry run did not open, for later calls."""
        number = _FIRST_IMAGINED_NUMBER + len(self._imagined)
        url = f"{self.repository.server_url}/{self.repository.full_name}/{kind}/{number}"
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        made_up = {"number": number, "html_url": url, "created_at": now, "updated_at": now}
        self._imagined[number] = {**fields, **made_up, "state": "open"}
        return self._imagined[number]

    def _recall(self, path: str) -> Json | None:
        thread = re.match(r"(?:issues|pulls)/(\d+)", path)
        return self._imagined.get(int(thread[1])) if thread else None

    async def _ask_login(self) -> str:
        try:
            return str((await self.get("/user"))["login"])
        except RequestFailed as error:
            if error.status != 403:
                raise
        # The token of Actions, or of another app, is no user's.
        query = {"query": "query { viewer { login } }"}
        answer = await self.change("POST", self.repository.graphql_url, query)
        if not answer.get("data"):
            raise GitHubError("GitHub would not say whose token this is; try again later.")
        return str(answer["data"]["viewer"]["login"]).removesuffix("[bot]") + "[bot]"

    async def _repeat(
        self, method: str, path: str, query: Json, body: Json | None = None
    ) -> tuple[dict[str, str], Any]:
        for pause in RETRY_PAUSES:
            try:
                return await self._send(method, path, query, body)
            except RequestFailed as error:
                if not error.passing:
                    raise
            await asyncio.sleep(pause)
        return await self._send(method, path, query, body)

    async def _send(
        self, method: str, path: str, query: Json, body: Json | None
    ) -> tuple[dict[str, str], Any]:
        name = self.repository.full_name
        if not path.startswith(("/", "http://", "https://")):
            path = f"/repos/{name}/{path}".rstrip("/")
        query = {key: value for key, value in query.items() if value is not None}
        deadline = time.monotonic() + MAX_RATE_LIMIT_WAIT
        while True:
            async with self._slots:
                await asyncio.sleep(self._not_before - time.monotonic())
                status, headers, answer = await self._exchange(method, path, query, body)
            if (wait := rate_limit_wait(status, headers, answer)) is None:
                break
            self._hold(max(wait, RETRY_PAUSES[0]), deadline)
        # A write to a renamed repository gets a redirect, and has not happened.
        if status >= (400 if method == "GET" else 300):
            raise explain(f"{method} {path}", name, status, headers, answer)
        return headers, answer

    def _hold(self, wait: float, deadline: float) -> None:
        """Make every request of the run wait."""
        now = time.monotonic()
        if now + wait > deadline:
            raise GitHubError(
                f"GitHub's rate limit lasts another {wait / 60:.0f} minutes, and flue waits "
                f"{MAX_RATE_LIMIT_WAIT // 60} at most; go on later with --resume."
            )
        if self._not_before < now:
            self._events.emit(Note(f"Waiting {wait:.0f} s for GitHub's rate limit."))
        self._not_before = max(self._not_before, now + wait)

    async def _exchange(
        self, method: str, path: str, query: Json, body: Json | None
    ) -> tuple[int, dict[str, str], Any]:
        from github.Requester import Requester

        # A requester serves one thread at a time.
        requester = self._idle.pop() if self._idle else Requester(**self.requester_options())
        try:
            status, headers, text = await asyncio.to_thread(
                requester.requestJson, method, path, query, None, body
            )
        except OSError as error:
            requester.close()
            raise RequestFailed(
                f"{self.repository.api_url} did not answer ({type(error).__name__}); "
                "check the network.",
                0,
            ) from error
        self._idle.append(requester)
        with contextlib.suppress(ValueError):
            return status, headers, json.loads(text)
        if text and status < 300:
            raise GitHubError(
                f"{self.repository.api_url} did not answer with JSON; check GITHUB_API_URL."
            )
        return status, headers, None
