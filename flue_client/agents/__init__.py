"""The loop, and the tasks, sessions and agents that run on it."""
