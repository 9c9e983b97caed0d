"""A GraphQL request, parsed. It is not validated, since some of `gh`'s queries would fail."""

from collections.abc import Iterator
from typing import Any

from graphql import GraphQLError, Undefined, parse, print_ast, value_from_ast_untyped
from graphql.language import ast

from flue_client.proxies.github_proxy.fields import fields_of

MAX_TOKENS = 10_000
MAX_CHARACTERS = 256 * 1024


class Document:
    """One operation with its fragments and variables. Raises `ValueError` for anything else."""

    def __init__(self, body: Any) -> None:
        if not (isinstance(body, dict) and isinstance(text := body.get("query"), str)):
            raise ValueError("it is not a JSON object with a query")
        if not isinstance(given := body.get("variables") or {}, dict):
            raise ValueError("its variables are not an object")
        if len(text) > MAX_CHARACTERS:
            raise ValueError(f"its query is longer than {MAX_CHARACTERS} characters")
        try:
            tree = parse(text, no_location=True, max_tokens=MAX_TOKENS)
            # GitHub gets our spelling, so that it cannot read the text in another way than we did.
            self.text = print_ast(tree)
        except GraphQLError as error:
            raise ValueError(f"it does not parse ({error.message.rstrip('.')})") from None
        except RecursionError:
            raise ValueError("it is nested too deeply") from None
        self._fragments = {
            part.name.value: part
            for part in tree.definitions
            if isinstance(part, ast.FragmentDefinitionNode)
        }
        operations = [it for it in tree.definitions if isinstance(it, ast.OperationDefinitionNode)]
        if len(operations) != 1 or len(tree.definitions) != len(self._fragments) + 1:
            raise ValueError("it is not one operation and its fragments")
        self.operation = operations[0]
        self.kind: str = self.operation.operation.value
        declared = self.operation.variable_definitions or ()
        defaults = {
            it.variable.name.value: value_from_ast_untyped(it.default_value)
            for it in declared
            if it.default_value
        }
        if len({it.variable.name.value for it in declared}) < len(declared):
            raise ValueError("it declares a variable twice")
        self.variables: dict[str, Any] = _defined(defaults | given)

    def fields(self, parent: ast.FieldNode | ast.OperationDefinitionNode) -> list[ast.FieldNode]:
        """What is selected directly under `parent`, through any fragments."""
        return list(self._flatten(parent.selection_set, set()))

    def arguments(self, field: ast.FieldNode) -> dict[str, Any]:
        values = {
            argument.name.value: value_from_ast_untyped(argument.value, self.variables)
            for argument in field.arguments or ()
        }
        repeated = len(values) < len(field.arguments or ())
        return {} if repeated else _defined(values)

    def unlisted_field(
        self, parent: ast.FieldNode | ast.OperationDefinitionNode, kind: str
    ) -> str | None:
        """A field under `parent` that `gh` would not ask for, if there is one."""
        waiting = [(parent.selection_set, kind)]
        spread: dict[str, set[str]] = {}
        while waiting:
            selections, kind = waiting.pop()
            known = fields_of(kind)
            for field in self._flatten(selections, spread.setdefault(kind, set())):
                if field.name.value not in known:
                    return field.name.value
                if field.selection_set:
                    waiting.append((field.selection_set, known[field.name.value]))
        return None

    def _flatten(
        self, selections: ast.SelectionSetNode | None, spread: set[str]
    ) -> Iterator[ast.FieldNode]:
        """Unfold fragments into their fields, skipping those already in `spread`."""
        waiting = list(selections.selections) if selections else []
        for selection in waiting:
            if isinstance(selection, ast.FieldNode):
                yield selection
            elif isinstance(selection, ast.InlineFragmentNode):
                waiting += selection.selection_set.selections
            elif isinstance(selection, ast.FragmentSpreadNode):
                name = selection.name.value
                if name not in spread and name in self._fragments:
                    spread.add(name)
                    waiting += self._fragments[name].selection_set.selections


def _defined(value: Any) -> Any:
    """The value without the variables that were not given."""
    if isinstance(value, dict):
        return {key: _defined(item) for key, item in value.items() if item is not Undefined}
    if isinstance(value, list):
        return [_defined(item) for item in value if item is not Undefined]
    return value
