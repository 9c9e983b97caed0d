"""Keeps a push from carrying changes to the folders that later runs trust."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from flue_client.git.host import GitError, git, git_directories
from flue_client.github_api.remote import settings
from flue_client.proxies.github_proxy.packets import Update
from flue_client.proxies.refusals import Forbidden
from flue_client.workspace.protected import LIST_CHANGES, LIST_CHANGES_OF_EACH, OPT_IN, pathspecs

_REMEDY = f"set {OPT_IN}"


async def refuse_protected_changes(
    updates: Sequence[Update], *, pack: IO[bytes], checkout: Path, url: str, authorization: str
) -> None:
    """The pack is opened in a bare repository of our own, which borrows the checkout's objects."""
    if not updates:
        return
    start = pack.tell()
    with TemporaryDirectory(prefix="flue-push-") as folder:
        store = Path(folder)

        async def check(refs: Sequence[str]) -> None:
            await _fetch(store, url, authorization, refs)
            pack.seek(start)
            await git("index-pack", "--stdin", "--fix-thin", "--strict", cwd=store, stdin=pack)
            for update in updates:
                if paths := await _protected_changes(store, update):
                    raise Forbidden(f"git push {update.ref}", f"it changes {paths[0]}", _REMEDY)

        try:
            await _prepare(store, checkout)
            try:
                await check([update.ref for update in updates if not update.creates])
            except GitError:  # A pack leaves out what any branch or tag on GitHub has.
                await check(["refs/heads/*", "refs/tags/*"])
        except GitError as error:
            reason = f"its commits cannot be checked ({str(error)[:300]})"
            raise Forbidden("git push", reason, _REMEDY) from None


async def _prepare(store: Path, checkout: Path) -> None:
    await git("init", "--quiet", "--bare", "--template=", cwd=store)
    if directories := git_directories(checkout):
        common = directories[1].absolute()
        (store / "objects/info/alternates").write_text(f"{common / 'objects'}\n")
        with suppress(FileNotFoundError):
            shutil.copy(common / "shallow", store)


async def _fetch(store: Path, url: str, authorization: str, refs: Sequence[str]) -> None:
    header = f"Authorization: {authorization}"
    env = settings({"http.extraHeader": header, "http.followRedirects": "false"})
    options = ["--quiet", "--no-tags", "--no-auto-maintenance"]
    options += ["--depth=100"] if (store / "shallow").exists() else []
    wanted = ["+HEAD:refs/default", *(f"+{ref}:{ref}" for ref in refs)]
    await git("fetch", *options, url, *wanted, cwd=store, env=env)


async def _protected_changes(store: Path, update: Update) -> list[str]:
    async def changed(*arguments: str, stdin: bytes = b"") -> list[str]:
        listed = await git(*arguments, *pathspecs(), cwd=store, stdin=stdin)
        return listed.decode().splitlines()

    new = await git("rev-list", update.new, "--not", "--all", cwd=store)
    if paths := await changed(*LIST_CHANGES_OF_EACH, stdin=new):
        return paths
    # A reset or a merge can bring back an old version, with no commit that changes it.
    trusted = ["refs/default", *([] if update.creates else [update.old])]
    with suppress(GitError):  # They have nothing in common.
        base = await git("merge-base", "refs/default", update.new, cwd=store)
        trusted.append(base.decode().strip())
    return min([await changed(*LIST_CHANGES, commit, update.new) for commit in trusted], key=len)
