"""Steps, and how a resumed run takes them from its record."""
