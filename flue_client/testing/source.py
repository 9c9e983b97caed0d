"""The files that tests start from: the repository as it is on disk, as one commit."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from flue_client.core.credentials import is_env_file
from flue_client.git.host import joined
from flue_client.git.repository import LocalRepository, scratch_repository
from flue_client.project.protected import CODE_FOLDERS
from flue_client.testing.github import FakeGitHub

_ALWAYS = (*CODE_FOLDERS, "AGENTS.md")


class Source:
    """A commit of the user's files, made once and lent to each test's fake GitHub."""

    def __init__(self, root: Path, folder: Path, only: Sequence[str] | None = None) -> None:
        """With `only`, it has just those paths besides the workflows and skills."""
        repository = LocalRepository.at(root)
        self._folder = folder
        self._git = scratch_repository(folder, repository).on(root)
        if repository:  # With its index, only the files that have changed are read.
            own = repository.own
            for file in filter(Path.exists, [own / "index", *own.glob("sharedindex.*")]):
                shutil.copy2(file, folder)
        always = [*_ALWAYS, *_linked_to(root)]
        present = self._listed("--cached", "--others", "--exclude-standard")
        wanted = present
        if only is not None:
            wanted = self._listed("--cached", "--others", "--exclude-standard", *always, *only)
        # A workflow that is kept out of git can be tested too.
        wanted |= self._listed("--others", "--exclude=__pycache__", "--exclude=.*_cache", *always)
        wanted = {path for path in wanted if not is_env_file(os.path.basename(path))}
        self._update(present - wanted, "--force-remove")
        self._update(wanted, "--add", "--remove", "--replace")
        person = ("-c", "user.name=maintainer", "-c", "user.email=maintainer@example.com")
        tree = self._git.text("write-tree")
        self._commit = self._git.text(*person, "commit-tree", "-m", "Start", tree)

    def lend_to(self, github: FakeGitHub) -> None:
        github.git.borrow_from(self._folder)
        (github.git.path / "refs/heads").mkdir(exist_ok=True)
        (github.git.path / "refs/heads/main").write_text(f"{self._commit}\n")

    def _listed(self, *arguments: str) -> set[str]:
        names = self._git.names("ls-files", "-z", *arguments)
        return {name for name in names if not name.endswith("/")}

    def _update(self, paths: set[str], *options: str) -> None:
        self._git.run("update-index", *options, "-z", "--stdin", stdin=joined(sorted(paths)))


def _linked_to(root: Path) -> Iterator[str]:
    """Skills and AGENTS.md are often links to where another tool keeps them."""
    folder = root / ".agents/skills"
    for path in (*(root / name for name in _ALWAYS), folder, *folder.glob("*")):
        if path.is_symlink() and root in (target := path.resolve()).parents:
            yield str(target.relative_to(root))
