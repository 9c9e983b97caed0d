"""Talking to models: a file for each protocol and provider, and `Models` for what they share."""
