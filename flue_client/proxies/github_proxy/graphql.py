"""GraphQL requests, judged as the REST requests that read or write the same."""

from typing import Any

from graphql import print_ast
from graphql.language import ast

from flue_client.proxies.exchange import Exchange
from flue_client.proxies.github_proxy import scope
from flue_client.proxies.github_proxy.base import GitHubServiceBase
from flue_client.proxies.github_proxy.documents import Document
from flue_client.proxies.github_proxy.mutations import EQUIVALENTS, as_rest
from flue_client.proxies.github_proxy.posts import described, made_safe
from flue_client.proxies.paths import Segments
from flue_client.proxies.policy import ProxyRequest
from flue_client.proxies.refusals import Forbidden, ProxyError

MAX_ROOT_FIELDS = 100
_ENDPOINT = ("graphql",)
_COLLECTIONS = {
    **dict.fromkeys(("issue", "issues", "issueOrPullRequest"), "issues"),
    **dict.fromkeys(("pullRequest", "pullRequests"), "pulls"),
    **dict.fromkeys(("label", "labels"), "labels"),
    **dict.fromkeys(("milestone", "milestones"), "milestones"),
}


class _TooWide(Exception):
    """A query reads more than a base level allows."""


async def serve(service: GitHubServiceBase, exchange: Exchange) -> None:
    body = exchange.json()
    whole = ProxyRequest("POST", _ENDPOINT, body)
    try:
        document = Document(body)
    except ValueError as error:
        raise Forbidden(whole, str(error), "send one well-formed GraphQL operation") from None
    if service.policy.decide(whole).denied_by_rule:
        service.permit(whole)
    if document.kind == "query":
        await _query(service, exchange, document, whole)
    elif document.kind == "mutation":
        await _mutation(service, exchange, document)
    else:
        raise Forbidden(whole, "it is a subscription", "send a query or a mutation")


async def _query(
    service: GitHubServiceBase, exchange: Exchange, document: Document, whole: ProxyRequest
) -> None:
    paths, too_wide = await _reads(service, document)
    decisions = [(it, service.policy.decide(it)) for it in (_get(path) for path in paths)]
    if service.policy.decide(whole).rule:
        permits = [service.permit(whole)]
        permits += [service.permit(it) for it, decision in decisions if decision.denied_by_rule]
    elif too_wide:
        raise service.needs_rule(whole, too_wide)
    else:
        permits = [service.permit(request) for request, _ in decisions]
        for permit in permits:
            path = permit.request.path
            if not (permit.rule or service.site.owns(path) or path[0] != "repos"):
                reason = "GraphQL needs the token, which is for this repository (`gh api` does not)"
                raise service.needs_rule(permit.request, reason)
    for permit in {permit.quota: permit for permit in permits}.values():
        service.count_read(permit)
    body = {"query": document.text, "variables": document.variables}
    url = service.site.repository.graphql_url
    await service.api.stream(
        await service.api.json_call("POST", url, body, exchange.headers), exchange
    )


def _get(path: Segments) -> ProxyRequest:
    return ProxyRequest("GET", path, ignore_case=True)


async def _reads(
    service: GitHubServiceBase, document: Document
) -> tuple[list[Segments], str | None]:
    """The REST paths that a query reads, and why it needs a rule of its own, if it does."""
    roots = document.fields(document.operation)
    if len(roots) > MAX_ROOT_FIELDS:
        raise ProxyError(400, f"A query may have at most {MAX_ROOT_FIELDS} top-level fields.")
    paths, too_wide = [], None
    if name := document.unlisted_field(document.operation, "Query"):
        too_wide = f"it reads `{name}` where gh's issue and pull request commands do not"
    for root in roots:
        try:
            paths += await _paths(service, document, root)
        except _TooWide as reason:
            too_wide = too_wide or str(reason)
    return list(dict.fromkeys(paths)) or [("meta",)], too_wide


async def _paths(
    service: GitHubServiceBase, document: Document, root: ast.FieldNode
) -> list[Segments]:
    site, given = service.site, document.arguments(root)
    match root.name.value, given:
        case "repository", {"owner": str(owner), "name": str(name)} if "/" not in owner + name:
            inner = [(it.name.value, document.arguments(it)) for it in document.fields(root)]
            base = ("repos", owner, name)
            return [_within(base, *field) for field in inner if field[0] in _COLLECTIONS] or [base]
        case "node", {"id": node_id}:
            node = await service.api.node(node_id)
            if node.kind in ("Issue", "PullRequest"):
                return [(*node.root, "issues" if node.kind == "Issue" else "pulls", node.name)]
        case "search", {"query": str(query), "type": "ISSUE" | "ISSUE_ADVANCED"}:
            if scope.is_own_search(site, query):
                return [(*site.root, "issues")]
            raise _TooWide(
                "its search needs this repository's repo: term, and no OR or NOT beside it"
            )
        case "organization", {"login": str(login)} if login.lower() == site.root[1].lower():
            return []  # Its teams, from which `gh pr edit` picks reviewers.
        case (("viewer" | "user" | "__type" | "__typename"), _):
            return []
    raise _TooWide(f"its `{root.name.value}` is not held to this repository")


def _within(base: Segments, name: str, given: dict[str, Any]) -> Segments:
    number = [str(given["number"])] if "number" in given else []
    return (*base, _COLLECTIONS[name], *number)


async def _mutation(service: GitHubServiceBase, exchange: Exchange, document: Document) -> None:
    api = service.api
    fields = document.fields(document.operation)
    given = document.arguments(fields[0]).get("input") if len(fields) == 1 else None
    if not isinstance(given, dict) or "..." in _selection(field := fields[0]):
        raise Forbidden(
            "POST /graphql",
            "it is not a single mutation with an `input`",
            "send each mutation by itself, without fragments",
        )
    name = field.name.value
    known = name in EQUIVALENTS and not document.unlisted_field(field, "Payload")

    async def requests(given: dict[str, Any]) -> list[ProxyRequest]:
        if known:
            return await as_rest(name, given, api)
        return [ProxyRequest("POST", (*_ENDPOINT, name), given)]

    asked = [service.permit_write(request) for request in await requests(given)]
    given = await made_safe(given, asked[0].request.path, api, service.context)
    permits = [service.permit_write(request) for request in await requests(given)]
    alias = f"{field.alias.value}: " if field.alias else ""
    call = f"{alias}{name}(input: $input) {_selection(field)}"
    query = f"mutation($input: {name[0].upper()}{name[1:]}Input!) {{ {call} }}"
    whole = await service.write(
        [(permit, described(permit.request, name, api)) for permit in permits],
        lambda: api.graphql({"query": query, "variables": {"input": given}}, exchange.headers),
        lambda: api.dry_run_mutation(field, permits[0].request),
    )
    exchange.respond(whole)


def _selection(field: ast.FieldNode) -> str:
    return print_ast(field.selection_set) if field.selection_set else ""
