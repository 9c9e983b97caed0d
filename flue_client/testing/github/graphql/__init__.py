"""The part of the GraphQL API that `gh` uses for issues and pull requests."""

from flue_client.testing.github.graphql.execution import serve

__all__ = ["serve"]
