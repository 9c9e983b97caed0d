"""Which checkouts count as one repository, and so share their state and conversations."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from flue_client.core.keys import digest
from flue_client.github_api.repository import find_repository


@dataclass(frozen=True)
class RepositoryIdentity:
    """A repository on GitHub, wherever it is cloned; or else one folder.

    Stored logs are found by the names that the methods give, so those must not change.
    """

    name: str
    """`owner/name` in lower case, or the folder."""
    address: str
    """The clone URL in lower case, or the folder."""
    on_github: bool

    @classmethod
    def of(cls, root: Path, clone_of: Path | None = None) -> Self:
        """Off GitHub, a clone counts as the checkout `clone_of`, if that is given."""
        if repository := find_repository(root):
            return cls(repository.full_name.lower(), repository.git_url.lower(), on_github=True)
        folder = str(clone_of or root)
        return cls(folder, folder, on_github=False)

    def state_log(self, workflow: str) -> str:
        return f"state/{digest(self.address, workflow, length=32)}"

    def conversation_log(self, conversation: str) -> str:
        return f"conversations/{digest(self.name)}-{conversation}"
