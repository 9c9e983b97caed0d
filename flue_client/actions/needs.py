"""What a workflow's job needs, read from its code: permissions, model providers, conversations."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from flue_client.models.providers import provider_names
from flue_client.project.syntax import (
    github_calls,
    last_name,
    model_arguments,
    syntax_nodes,
    uses_mcp,
)
from flue_client.project.workflow import Workflow
from flue_client.proxies.declarations import GitHubProxy, declared_proxies
from flue_client.proxies.policy import READ_METHODS

_THREAD = "the scopes of the threads that the triggers lead to"
_WRITES_OF_CALLS = {
    **dict.fromkeys(("comment", "close", "add_labels", "remove_label"), (_THREAD,)),
    **dict.fromkeys(("push", "delete_branch"), ("contents",)),
    "create_issue": ("issues",),
    "review": ("pull-requests",),
    # Where it may not open the pull request, it comments.
    "open_pull": ("contents", "pull-requests", _THREAD),
}
_GH_COMMENT = re.compile(r"\bgh (issue|pr) comment\b")
# A model's name may reach its call through a constant, a default, a list or an f-string.
_MODEL = re.compile(rf"({'|'.join(provider_names())})/\S*")
_SCOPES_OF_PATHS = {
    "issues": (_THREAD, "issues"),
    "labels": ("issues",),
    "pulls": ("pull-requests",),
    "contents": ("contents",),
    "git": ("contents",),
    "releases": ("contents",),
}


@dataclass(frozen=True)
class Needs:
    permissions: dict[str, str]
    models: set[str]
    """Those that its code names."""
    mcp: bool
    conversations: bool
    """Whether it keeps a session by its id."""


def find_needs(workflow: Workflow) -> Needs:
    nodes = syntax_nodes(workflow.path, workflow.root, set())
    calls, texts = github_calls(nodes), "\n".join(_texts(nodes))
    writes = {scope for call in calls for scope in _WRITES_OF_CALLS.get(call, ())}
    writes |= {_THREAD} if _GH_COMMENT.search(texts) else set()
    writes |= {"contents"} if _uses_state(nodes) else set()
    writes |= set(_writes_of_policies(workflow))
    if _THREAD in writes:
        writes = writes - {_THREAD} | _thread_scopes(workflow)
    reads = {"contents", "issues", "pull-requests"}
    if "failed_logs" in calls or re.search(r"\bgh run\b", texts):
        reads.add("actions")
    return Needs(
        {scope: "write" if scope in writes else "read" for scope in sorted(reads | writes)},
        {*_texts(model_arguments(nodes)), *filter(_MODEL.fullmatch, texts.splitlines())},
        uses_mcp(nodes),
        any(map(_is_named_session, nodes)),
    )


def _uses_state(nodes: list[ast.AST]) -> bool:
    """Issues have a `state` too, so the names of the client are looked for first."""
    clients = {"flue"}
    for node in nodes:
        match node:
            case ast.AsyncFunctionDef(name="run", args=ast.arguments(args=[first, *_])):
                clients.add(first.arg)
            case ast.arg(annotation=ast.expr() as kind) if "FlueClient" in ast.unparse(kind):
                clients.add(node.arg)
            case ast.withitem(ast.Call(ast.Attribute(attr="worktree")), ast.Name(name)):
                clients.add(name)
    states = (node for node in nodes if isinstance(node, ast.Attribute) and node.attr == "state")
    return any(last_name(node.value) in clients for node in states)


def _writes_of_policies(workflow: Workflow) -> Iterator[str]:
    for proxy in declared_proxies(workflow.proxies or ()):
        if not (isinstance(proxy, GitHubProxy) and proxy.policy) or proxy.token:
            continue
        if proxy.policy.base == "allow-all":
            yield from ("contents", "issues", "pull-requests")
        for rule in proxy.policy.allow:
            methods = [rule.method] if isinstance(rule.method, str) else rule.method
            if rule.push:
                yield "contents"
            elif any(method.upper() not in READ_METHODS for method in methods):
                part = "".join(rule.path.split("/")[4:5])
                yield from _SCOPES_OF_PATHS.get(part, ())
                if part in ("", "*", "**"):
                    yield from ("issues", "pull-requests")


def _thread_scopes(workflow: Workflow) -> set[str]:
    """Comments and labels take one scope on an issue, and another on a pull request."""
    places = {trigger.where for trigger in workflow.triggers}
    if "pr_number" in workflow.arguments:
        places.add("pull_request")
    if places == {"issue"}:
        return {"issues"}
    return {"pull-requests"} if places == {"pull_request"} else {"issues", "pull-requests"}


def _texts(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """Strings, and lists of them as the command that they would be."""
    for node in nodes:
        parts = node.elts if isinstance(node, ast.List | ast.Tuple) else [node]
        if words := [str(part.value) for part in parts if isinstance(part, ast.Constant)]:
            yield " ".join(words)


def _is_named_session(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Attribute(attr="session"), arguments, keywords):
            return bool(arguments) or any(keyword.arg == "id" for keyword in keywords)
    return False
