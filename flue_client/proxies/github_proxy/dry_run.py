"""Plausible answers for the writes of a dry run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from flue_client.proxies.exchange import WholeReply, answer, json_answer
from flue_client.proxies.github_proxy.api import Api, Node
from flue_client.proxies.policy import ProxyRequest

if TYPE_CHECKING:
    from graphql.language import ast

MADE_UP_NUMBER = 999_999


def rest_answer(request: ProxyRequest, api: Api) -> WholeReply:
    if request.method == "DELETE":
        return answer(204, b"")
    given = request.body if isinstance(request.body, dict) else {}
    names = given.get("labels", request.body)
    labels = [{"name": name} for name in names] if isinstance(names, list) else []
    if request.path[5:] == ("labels",):
        return json_answer(200, labels)
    thing = _thing(request, api)
    made_up = {**thing, "id": MADE_UP_NUMBER, "node_id": thing["id"], "html_url": thing["url"]}
    status = 201 if request.method == "POST" else 200
    return json_answer(status, {"state": "open", **given, **made_up, "labels": labels})


def graphql_answer(field: ast.FieldNode, request: ProxyRequest, api: Api) -> WholeReply:
    values = _thing(request, api) | {"__typename": "Payload", "locked": request.method == "PUT"}

    def filled(node: ast.FieldNode) -> Any:
        if node.selection_set is None:
            return values.get(node.name.value)
        inner: Any = node.selection_set.selections
        return {(it.alias or it.name).value: filled(it) for it in inner}

    return json_answer(200, {"data": {(field.alias or field.name).value: filled(field)}})


def _thing(request: ProxyRequest, api: Api) -> dict[str, Any]:
    """Its id works in later writes: `gh pr create --label` changes what it has just created."""
    repository, rest = "/".join(request.path[1:3]), request.path[3:]
    numbered = len(rest) > 1 and rest[1].isdecimal() and len(rest[1]) < 12
    number = int(rest[1]) if numbered else MADE_UP_NUMBER
    kind, page = ("PullRequest", "pull") if rest[:1] == ("pulls",) else ("Issue", "issues")
    node_id = f"dry-run-{kind}-{number}"
    api.nodes[node_id] = Node(kind, repository, str(number))
    anchor = f"#issuecomment-{MADE_UP_NUMBER}" if "comments" in rest else ""
    url = f"{api.site.repository.server_url}/{repository}/{page}/{number}{anchor}"
    return {"id": node_id, "number": number, "url": url}
