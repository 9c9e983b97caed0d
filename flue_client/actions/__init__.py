"""GitHub Actions: the files that `flue ci` writes, and what happens inside their jobs."""
