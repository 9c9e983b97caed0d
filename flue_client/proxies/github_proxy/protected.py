"""Keeps a push from carrying changes to the folders that later runs trust."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from flue_client.core.tasks import in_thread
from flue_client.git.host import GitError, HostGit, config_variables
from flue_client.git.repository import LocalRepository, scratch_repository
from flue_client.project.protected import OPT_IN, ProtectedPaths, changed_by_new_commits
from flue_client.proxies.github_proxy.packets import Update
from flue_client.proxies.refusals import Forbidden

_DEFAULT = "refs/default"


async def refuse_protected_changes(
    updates: Sequence[Update],
    protected: ProtectedPaths,
    *,
    pack: IO[bytes],
    checkout: Path,
    url: str,
    authorization: str,
) -> None:
    """The pack is opened in a scratch repository, which borrows the checkout's objects."""
    if not updates:
        return
    start = pack.tell()
    with TemporaryDirectory(prefix="flue-push-") as folder:
        git = scratch_repository(Path(folder), repository := LocalRepository.at(checkout))
        access = {
            "http.extraHeader": f"Authorization: {authorization}",
            "http.followRedirects": "false",
        }
        if repository and (promisor := repository.config.promisor()):
            access[f"remote.{promisor}.url"] = url
        git = git.using(**config_variables(access))

        def inspect() -> None:
            pack.seek(start)
            git.run("index-pack", "--stdin", "--fix-thin", "--strict", stdin=pack)
            for update in updates:
                if paths := _protected_changes(git, protected, update):
                    raise Forbidden(f"git push {update.ref}", f"it changes {min(paths)}", OPT_IN)

        async def check(refs: Sequence[str]) -> None:
            options = ["--quiet", "--no-tags", "--update-head-ok", "--no-auto-maintenance"]
            options += ["--depth=100"] if Path(folder, "shallow").exists() else []
            await git.run_async(
                "fetch", *options, url, f"+HEAD:{_DEFAULT}", *(f"+{r}:{r}" for r in refs)
            )
            await in_thread(inspect)

        try:
            try:
                await check([update.ref for update in updates if not update.creates])
            except GitError:  # A pack leaves out what any branch or tag on GitHub has.
                await check(["refs/heads/*", "refs/tags/*"])
        except GitError as error:
            reason = f"its commits cannot be checked ({str(error)[:300]})"
            raise Forbidden("git push", reason, "set `allow_protected_changes: true`") from None


def _protected_changes(git: HostGit, protected: ProtectedPaths, update: Update) -> list[str]:
    fetched = git.text("for-each-ref", "--format=%(objectname)").split()
    if paths := list(filter(protected.covers, changed_by_new_commits(git, update.new, fetched))):
        return paths
    # A reset or a merge can bring back an old version, with no commit that changes it.
    trusted = [_DEFAULT, *([] if update.creates else [update.old])]
    trusted += git.text("merge-base", _DEFAULT, update.new, check=False).split()
    return min((protected.changed_between(git, commit, update.new) for commit in trusted), key=len)
