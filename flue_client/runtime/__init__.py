"""A run from its start to its end, and the client that a workflow is given."""
