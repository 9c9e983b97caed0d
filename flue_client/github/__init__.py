"""GitHub: triggers, events, reads and writes."""
