"""The kinds of sandbox. A module here is found by its `BACKEND`, and needs no listing."""
