"""GitHub's API and git server, with no knowledge of runs."""
