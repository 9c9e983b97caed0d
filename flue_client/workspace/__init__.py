"""The private copy of a checkout that a run works on, and how its changes come back."""
