"""Automate a repository with plain Python."""
