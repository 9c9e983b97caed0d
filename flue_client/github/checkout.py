"""Checking out a pull request or a ref: fetched on the host, and touched only in the sandbox."""

import re
import tempfile
from pathlib import Path

from flue_client.core.errors import GitHubError
from flue_client.github.branches import Branches
from flue_client.github.context import GitHubContext
from flue_client.github.models import Checkout
from flue_client.github.reads import from_fork
from flue_client.github_api.remote import Remote, ref_name

_DEPTHS = (50, 1_000, 2**31 - 1)
_TIMEOUT = 600
# A commit ends the history only while a parent of it is missing, so the history never shrinks.
_RECEIVE = r"""
set -e
git index-pack --stdin < "$1" > /dev/null
shift
file=$(git rev-parse --git-path shallow)
ends=
for commit in $(printf '%s\n' "$@" $(cat "$file" 2> /dev/null) | sort -u); do
    for parent in $(git cat-file commit "$commit" 2> /dev/null | sed -n '/^$/q; s/^parent //p'); do
        git cat-file -e "$parent" 2> /dev/null || { ends="$ends $commit"; break; }
    done
done
if [ -n "$ends" ]; then printf '%s\n' $ends > "$file"; else rm -f "$file"; fi
"""
# The sandbox's .env is a mount point, which git can neither replace nor remove. So this writes
# it in place, and git then finds it up to date. What a command put there is left for git to judge.
_AROUND_ENV_FILE = r"""
target=$1
shift
entry() { git ls-tree "$1" -- .env | grep '^100'; }
follow() {
    set -- $(entry "$1")
    if [ $# = 0 ]; then
        git update-index --force-remove .env && : > .env
    else
        git cat-file blob "$3" > .env && chmod "${1#100}" .env && git update-index --add .env
    fi
}
old=$(entry HEAD) new=$(entry "$target")
if [ "$old" = "$new" ] || [ -h .env ] || [ ! -f .env ] || { [ -z "$old" ] && [ -s .env ]; }; then
    exec "$@"
fi
[ -z "$new" ] || follow "$target"
"$@"
status=$?
follow HEAD
exit $status
"""


async def checkout(branches: Branches, target: int | str) -> Checkout:
    context, remote = branches.context, branches.remote
    overwrite = await _may_overwrite(branches)
    if isinstance(target, int):
        pull = await context.connection.get(f"pulls/{target}")
        source, base = f"refs/pull/{target}/head", pull["base"]["ref"]
        branch = None if from_fork(pull) else pull["head"]["ref"]
    else:
        source, base = await _resolve(remote, target), None
        branch = source.removeprefix("refs/heads/") if source.startswith("refs/heads/") else None
    tips = await _fetch(remote, source, base)
    before = context.steps.earlier_result()
    if before and before["sha"] != tips[0] and await _is_own_push(branches, tips[0]):
        tips = await _fetch(remote, before["sha"], base)  # A resume's later steps began there.
    await _hand_over(context, remote, tips)
    if base:
        await _inside(context, "git", "update-ref", f"refs/remotes/origin/{base}", tips[1])
    option = "--force" if overwrite else "--no-overwrite-ignore"
    around = ("sh", "-c", _AROUND_ENV_FILE, "sh", tips[0]) if context.sandbox.isolated else ()
    with context.sandbox.checking_out(tips[0]):
        await _inside(context, *around, "git", "checkout", "--quiet", "--detach", option, tips[0])
    return Checkout(sha=tips[0], branch=branch, base=base, snapshot=await context.snapshots.take())


async def _is_own_push(branches: Branches, tip: str) -> bool:
    context, signature = branches.context, await branches.remote.signature(tip)
    recorded = any(tip in str((write.details, write.answer)) for write in context.gate.writes)
    return recorded or bool(signature and signature.workflow == context.workflow)


async def _may_overwrite(branches: Branches) -> bool:
    """In a private copy, the user's uncommitted work is only a copy. The run's own is not."""
    context = branches.context
    if not context.sandbox.files.samefile(context.root):
        safe = {context.baseline, *(pushed.snapshot for pushed in branches.pushed.values())}
        if await context.snapshots.take() in safe:
            return True
    if status := await _inside(context, "git", "status", "--porcelain", "--untracked-files=no"):
        raise GitHubError(
            f"checkout would lose uncommitted changes to {status.splitlines()[0][3:]}; commit "
            "them, or check out in a copy of its own with `async with flue.worktree() as copy`."
        )
    return False


async def _resolve(remote: Remote, name: str) -> str:
    candidates = [f"refs/heads/{ref_name(name)}", f"refs/tags/{name}", name]
    found = await remote.tips(*candidates)
    if ref := next((ref for ref in candidates if ref in found), None):
        return ref
    if re.fullmatch(r"[0-9a-f]{40}", name):
        return name
    raise GitHubError(
        f"GitHub has no branch or tag {name!r}; give one, a whole commit id, "
        "or a pull request's number as an int."
    )


async def _fetch(remote: Remote, source: str, base: str | None) -> list[str]:
    """The head and the base's tip, with history down to where they part."""
    sources = [source, f"refs/heads/{base}"] if base else [source]
    for depth in _DEPTHS:
        tips = await remote.fetch(*sources, depth=depth if remote.shallow else None)
        if not base or not remote.shallow or await remote.merge_base(*tips):
            break
    return tips


async def _hand_over(context: GitHubContext, remote: Remote, tips: list[str]) -> None:
    """Give the sandbox the objects that it cannot borrow from the user's repository."""
    # A shallow clone lacks what lies behind its own refs.
    cut_off = remote.shallow or await _is_shallow(context)
    known = [] if cut_off else ["--not", "--alternate-refs"]
    objects = await remote.git("rev-list", "--objects", *tips, *known)
    ends = (remote.directory / "shallow").read_text().split() if remote.shallow else []
    with tempfile.TemporaryDirectory(dir=context.sandbox.shared) as folder:
        name = await remote.line("pack-objects", "--local", f"{folder}/fetched", stdin=objects)
        pack = Path(folder, f"fetched-{name}.pack")
        await _inside(context, "sh", "-c", _RECEIVE, "sh", str(pack), *ends)


async def _is_shallow(context: GitHubContext) -> bool:
    return await _inside(context, "git", "rev-parse", "--is-shallow-repository") == "true"


async def _inside(context: GitHubContext, *command: str) -> str:
    result = await context.sandbox.run(command, timeout=_TIMEOUT)
    if not result.ok:
        reason = " ".join(result.stderr.split()).rstrip(".") or "git took too long"
        raise GitHubError(f"checkout failed: {reason}.")
    return result.stdout.rstrip()
