"""PyGithub's own repository object, with its writes sent through the gate."""

import json
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

from github import GithubException, GithubRetry
from github.Repository import Repository
from github.Requester import Requester

from flue_client.github.context import GitHubContext
from flue_client.github_api.connection import MAX_RATE_LIMIT_WAIT, RETRY_PAUSES

T = TypeVar("T")
Answer = tuple[int, dict[str, Any], str]

_USUAL_STATUS = {"POST": 201, "DELETE": 204}


def open_repository(context: GitHubContext) -> Repository:
    # PyGithub would repeat a POST, and wait for a rate limit without end.
    retry = GithubRetry(
        total=len(RETRY_PAUSES),
        allowed_methods={"GET", "HEAD"},
        max_rate_limit_wait=MAX_RATE_LIMIT_WAIT,
    )
    connection = context.connection
    requester = _GatedRequester(context, {**connection.requester_options(), "retry": retry})
    return Repository(requester, url=f"/repos/{connection.repository.full_name}")


class _GatedRequester(Requester):
    def __init__(self, context: GitHubContext, options: dict[str, Any]) -> None:
        super().__init__(**options)
        self._context = context
        self._one_thread = threading.RLock()

    def _Requester__withArguments(self, **changes: Any) -> Requester:
        """Behind `withLazy`, `withAuth` and the like, whose copies would go round the gate."""
        return _GatedRequester(self._context, self.kwargs | changes)

    def requestJson(
        self,
        verb: str,
        url: str,
        parameters: dict[str, Any] | None = None,
        headers: dict[str, Any] | None = None,
        input: Any = None,
        *rest: Any,
        **options: Any,
    ) -> Answer:
        send = super().requestJson
        return self._pass(
            verb, url, input, lambda: send(verb, url, parameters, headers, input, *rest, **options)
        )

    def requestMultipart(self, verb: str, url: str, *rest: Any, **options: Any) -> Answer:
        send = super().requestMultipart
        return self._pass(verb, url, None, lambda: send(verb, url, *rest, **options))

    def requestBlob(self, verb: str, url: str, *rest: Any, **options: Any) -> Answer:
        send = super().requestBlob
        return self._pass(verb, url, None, lambda: send(verb, url, *rest, **options))

    def requestMemoryBlobAndCheck(
        self, verb: str, url: str, *rest: Any, **options: Any
    ) -> tuple[dict[str, Any], Any]:
        send = super().requestMemoryBlobAndCheck
        answer = self._pass(
            verb, url, None, lambda: (201, {}, json.dumps(send(verb, url, *rest, **options)[1]))
        )
        return {}, json.loads(answer[2])

    def _pass(self, verb: str, url: str, body: Any, send: Callable[[], Answer]) -> Answer:
        async def perform() -> list[Any]:
            status, headers, text = send()
            if status >= 400:
                raise _ErrorAnswer(status, headers, text)
            return [status, {}, text]

        def pretend() -> list[Any]:
            return [_USUAL_STATUS.get(verb, 200), {}, json.dumps(self._plausible(verb, url, body))]

        with self._one_thread:
            if verb in ("GET", "HEAD") or (url == self.graphql_url and _only_reads(body["query"])):
                return send()
            details = body if isinstance(body, dict) else {"input": body} if body else {}
            sending = self._context.send(verb, urlsplit(url).path, details, perform, pretend)
            try:
                return cast(Answer, tuple(_at_once(sending)))
            except _ErrorAnswer as refusal:
                return cast(Answer, refusal.args)

    def _plausible(self, verb: str, url: str, body: Any) -> dict[str, Any]:
        if url == self.graphql_url:
            return {"data": {}}
        given = body.items() if isinstance(body, dict) else ()
        fields = {name: value for name, value in given if not isinstance(value, dict | list)}
        if verb != "POST":
            return {**fields, "url": url}
        made_up = self._context.connection.imagine("issues", fields)
        number = made_up["number"]
        return {"id": number, "sha": "0" * 40, **made_up, "url": f"{url}/{number}"}


class _ErrorAnswer(Exception):
    """Carries an error's answer past the gate, which must not count the write as finished."""


def _only_reads(query: str) -> bool:
    import graphql

    try:
        definitions = graphql.parse(query).definitions
    except graphql.GraphQLSyntaxError as error:
        raise GithubException(400, message=error.message) from None
    operations = (getattr(definition, "operation", None) for definition in definitions)
    return graphql.OperationType.MUTATION not in operations


def _at_once(coroutine: Coroutine[Any, Any, T]) -> T:
    """PyGithub cannot await, and the gate does not suspend unless the write does."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return cast(T, finished.value)
    coroutine.close()
    raise RuntimeError("The gate suspended a synchronous write.")
