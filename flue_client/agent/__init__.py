"""The one loop that talks to a model, and what it needs around it."""
