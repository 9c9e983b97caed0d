"""Which symlinks the host may follow when it reads a checkout's files.

A link can arrive in a pull request, and what the host reads can reach the model and so the public.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from flue_client.core.errors import ConfigError

_MOST_LINKS = 40


def links_on_the_way(root: Path, path: Path) -> Iterator[Path]:
    """Each symlink of the checkout that opening `path` passes, also within other links' targets."""
    current, pending, count = Path("/"), list(reversed(path.absolute().parts)), 0
    while pending and count < _MOST_LINKS:
        name = pending.pop()
        step = current.parent if name == ".." else current / name
        if not os.path.islink(step):
            current = step
            continue
        count += 1
        pending += reversed(Path(os.readlink(step)).parts)
        if root in step.parents:
            yield step


def check_links(root: Path, path: Path, *, for_secrets: bool = False) -> None:
    """Raise `ConfigError` if `path` leads out of the checkout, or to a file that is private.

    `for_secrets` is for a file whose content is never shown, which may be any in the checkout.
    """
    root = root.resolve()
    for link in links_on_the_way(root, path):
        target = Path(os.path.realpath(link))
        if root not in target.parents:
            problem = "out of the checkout"
        elif not for_secrets and _is_private(root, link, target):
            problem = f"to the private file {target.relative_to(root)}"
        else:
            continue
        raise ConfigError(
            f"{link.relative_to(root)} is a link {problem}, which flue does not follow; "
            "put a copy in its place."
        )


def _is_private(root: Path, link: Path, target: Path) -> bool:
    from flue_client.core.credentials import is_credential

    name = target.relative_to(root)
    if ".git" in str(name).lower().split("/") or is_credential(f"{name}{'/' * target.is_dir()}"):
        return True
    # A link that git does not track is the user's own.
    return target.exists() and _is_tracked(root, link) and not _is_tracked(root, target)


def _is_tracked(root: Path, path: Path) -> bool:
    from flue_client.git.host import HostGit

    git = HostGit(work_tree=root, as_user=True)
    return bool(git.run("--literal-pathspecs", "ls-files", "--", str(path), check=False))
