"""The server behind `github()`: REST, GraphQL and git."""
