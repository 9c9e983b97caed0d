"""Where run records, conversations and state are kept."""
