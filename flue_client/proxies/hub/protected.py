"""Keeps a push from carrying changes to the folders that later runs trust."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from flue_client.git import GitError, git, git_directories
from flue_client.proxies.hub.packets import Update
from flue_client.proxies.refusals import Refusal

PROTECTED = (".flue", ".agents", ".env", ".github/workflows")
_REMEDY = "set `allow_protected_changes: true` in .flue/config.yaml"


async def refuse_protected_changes(
    updates: Sequence[Update], *, pack: IO[bytes], checkout: Path, url: str, authorization: str
) -> None:
    """Each protected path must end up as GitHub's default branch, or the pushed one, has had it.

    The pack is opened in a bare repository of our own, which borrows the checkout's objects.
    """
    if not updates:
        return
    with TemporaryDirectory(prefix="flue-push-") as folder:
        store = Path(folder)
        try:
            await _prepare(store, checkout)
            await _fetch(store, url, authorization, [it.ref for it in updates if not it.creates])
            await _unpack(store, pack)
            for update in updates:
                if path := await _changed_path(store, update):
                    raise Refusal(f"git push {update.ref}", f"it changes {path}", _REMEDY)
        except GitError:
            reason = "it builds on commits that neither the checkout nor these branches have"
            raise Refusal("git push", f"{reason}, so it cannot be checked", _REMEDY) from None


async def _prepare(store: Path, checkout: Path) -> None:
    await git("init", "--quiet", "--bare", "--template=", cwd=store)
    if directories := git_directories(checkout):
        common = directories[1].absolute()
        (store / "objects/info/alternates").write_text(f"{common / 'objects'}\n")
        with suppress(FileNotFoundError):
            shutil.copy(common / "shallow", store)


async def _fetch(store: Path, url: str, authorization: str, refs: Sequence[str]) -> None:
    env = {
        "GIT_CONFIG_COUNT": "2",
        "GIT_CONFIG_KEY_0": "http.extraHeader",
        "GIT_CONFIG_VALUE_0": f"Authorization: {authorization}",
        "GIT_CONFIG_KEY_1": "http.followRedirects",
        "GIT_CONFIG_VALUE_1": "false",
    }
    wanted = ["+HEAD:refs/default", *(f"+{ref}:{ref}" for ref in refs)]
    await git("fetch", "--quiet", "--no-tags", "--depth=100", url, *wanted, cwd=store, env=env)


async def _unpack(store: Path, pack: IO[bytes]) -> None:
    await git("index-pack", "--stdin", "--fix-thin", cwd=store, stdin=pack.read())


async def _changed_path(store: Path, update: Update) -> str | None:
    trusted = ["refs/default", *([] if update.creates else [update.ref])]
    with suppress(GitError):  # They have nothing in common.
        base = await git("merge-base", "refs/default", update.new, cwd=store)
        trusted.append(base.decode().strip())
    known = [await _protected_entries(store, commit) for commit in trusted]
    pushed = await _protected_entries(store, update.new)
    changed = (it for it in PROTECTED if all(pushed.get(it) != each.get(it) for each in known))
    return next(changed, None)


async def _protected_entries(store: Path, commit: str) -> dict[str, str]:
    listing = (await git("ls-tree", commit, "--", *PROTECTED, cwd=store)).decode()
    entries: dict[str, str] = {}
    for entry, _, path in (line.partition("\t") for line in listing.splitlines()):
        entries[path] = entries.get(path, "") + entry
    return entries
