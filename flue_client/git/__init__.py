"""Git on the host, and the git directories that commands get."""
