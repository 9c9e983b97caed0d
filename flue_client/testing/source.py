"""The files that tests start from: the repository as it is on disk, as one commit."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from flue_client.core.credentials import is_env_file
from flue_client.git.host import GitError
from flue_client.git.repository import LocalRepository
from flue_client.project.protected import CODE_FOLDERS
from flue_client.testing.github import FakeGitHub
from flue_client.testing.github.git import BareRepository

_ALWAYS = (*CODE_FOLDERS, "AGENTS.md")


class Source:
    """Made once, and lent to each test's fake GitHub. The user's repository is only read."""

    def __init__(self, root: Path, folder: Path, only: Sequence[str] | None = None) -> None:
        """With `only`, it has just those paths besides the workflows and skills."""
        self._root = root
        self._git = BareRepository(folder, "main")
        self._borrow_index()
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
        tree = self._run("write-tree").strip()
        self._commit = self._run(*person, "commit-tree", "-m", "Start", tree).strip()

    def lend_to(self, github: FakeGitHub) -> None:
        github.git.borrow_from(self._git.path)
        (github.git.path / "refs/heads").mkdir(exist_ok=True)
        (github.git.path / "refs/heads/main").write_text(f"{self._commit}\n")

    def _borrow_index(self) -> None:
        """So that only the files that have changed are read."""
        if found := LocalRepository.at(self._root):
            own, common = found.own, found.common
            self._git.borrow_from(common)
            (self._git.path / "info").mkdir()
            for file in filter(Path.exists, [own / "index", *own.glob("sharedindex.*")]):
                shutil.copy2(file, self._git.path)
            if (common / "info/exclude").exists():
                shutil.copy2(common / "info/exclude", self._git.path / "info")

    def _listed(self, *arguments: str) -> set[str]:
        names = self._run("ls-files", "-z", *arguments).split("\0")
        return {name for name in names if name and not name.endswith("/")}

    def _update(self, paths: set[str], *options: str) -> None:
        self._run("update-index", *options, "-z", "--stdin", stdin="\0".join(sorted(paths)))

    def _run(self, *arguments: str, stdin: str = "") -> str:
        where = ("-C", str(self._root), "--work-tree=.")
        done = self._git.execute(*where, *arguments, stdin=os.fsencode(stdin))
        if done.returncode:
            raise GitError(arguments[0], done.stderr)
        return os.fsdecode(done.stdout)


def _linked_to(root: Path) -> Iterator[str]:
    """Skills and AGENTS.md are often links to where another tool keeps them."""
    folder = root / ".agents/skills"
    for path in (*(root / name for name in _ALWAYS), folder, *folder.glob("*")):
        if path.is_symlink() and root in (target := path.resolve()).parents:
            yield str(target.relative_to(root))
