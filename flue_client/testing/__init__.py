"""Fakes of the remote services, for testing workflows offline."""
