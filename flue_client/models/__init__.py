"""Talking to models: one file a protocol, and `Models` for what they all share."""
