"""A run's events, arranged for people to read."""
