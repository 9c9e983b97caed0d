"""What later runs trust, so that a run may change it only with the user's consent."""

from collections.abc import Iterable

CODE_FOLDERS = (".flue", ".agents")
ACTIONS_FOLDER = ".github/workflows"
PROTECTED_PATHS = (*CODE_FOLDERS, ".env", ACTIONS_FOLDER)
OPT_IN = "`allow_protected_changes: true` in .flue/config.yaml"

LIST_CHANGES = ("diff-tree", "-r", "--name-only", "--no-commit-id", "--no-renames")
"""Git's arguments for the paths that differ between two commits."""
LIST_CHANGES_OF_EACH = (*LIST_CHANGES, "--stdin", "--root", "-c")
"""The same for each commit on standard input; of a merge, what it adds to all of its parents."""


def pathspecs(paths: Iterable[str] = PROTECTED_PATHS) -> list[str]:
    """In any case, since the repository may be cloned to a file system that ignores it."""
    return ["--", *(f":(top,icase,literal){path}" for path in paths)]
