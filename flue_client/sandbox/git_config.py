"""The part of the user's git configuration that is safe to show: no credential, no program."""

import os
import re
import subprocess
from pathlib import Path

from flue_client.core.errors import ConfigError

_HARMLESS = re.compile(
    r"""user\.(name|email) | (author|committer)\.(name|email) | init\.defaultbranch
    | core\.(filemode|symlinks|ignorecase|precomposeunicode|autocrlf|eol|checkstat|trustctime)
    | core\.sparsecheckout(cone)? | extensions\.(objectformat|partialclone) | pull\.(rebase|ff)
    | remote\..+\.(url|fetch|promisor|partialclonefilter) | branch\..+\.(remote|merge)
    | submodule\.(active|.+\.(url|active)) | filter\.lfs\.(clean|smudge|process|required)""",
    re.VERBOSE,
)
_URL_SECRETS = re.compile(r"(?<=://)(?!git@)[^/]*@|\?.*")
_INCLUDE = re.compile(r"include(if\..*)?\.path")
_IDENTITY = {"user.name": "GIT_AUTHOR_NAME", "user.email": "GIT_AUTHOR_EMAIL"}
_NOBODY = {"user.name": "flue", "user.email": "flue@localhost"}


class GitConfig:
    """Every setting that the user's own git would see in a repository, includes followed."""

    def __init__(self, worktree: Path, git_dir: Path) -> None:
        self._worktree = worktree
        self._entries: list[tuple[str, str, str]] = []
        command = ["git", f"--git-dir={git_dir}", "config", "--list", "--show-origin", "-z"]
        done = subprocess.run(command, cwd="/", capture_output=True, check=False)
        if done.returncode:
            reason = " ".join(done.stderr.decode(errors="replace").split())
            raise ConfigError(f"git cannot read its configuration: {reason}")
        fields = os.fsdecode(done.stdout).split("\0")
        for origin, entry in zip(fields[::2], fields[1::2], strict=False):
            key, has_value, value = entry.partition("\n")
            self._entries.append((origin, key, value if has_value else "true"))

    def get(self, name: str) -> str:
        return next((value for _, key, value in reversed(self._entries) if key == name), "")

    def identity(self) -> str:
        """The user's name and e-mail, as the text of a configuration file."""
        return "".join(
            _setting(key, os.environ.get(variable) or self.get(key) or _NOBODY[key])
            for key, variable in _IDENTITY.items()
        )

    def harmless(self) -> str:
        kept = [
            _setting(key, _URL_SECRETS.sub("", value) if "://" in value else value)
            for _, key, value in self._entries
            if _HARMLESS.fullmatch(key) and not _URL_SECRETS.search(key)
        ]
        return _setting("core.repositoryformatversion", "1") + "".join(kept) + self.identity()

    def ignored(self) -> bytes:
        """The user's own list of files to ignore in every repository."""
        folder = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
        path = self._path(self.get("core.excludesfile") or f"{folder}/git/ignore")
        return path.read_bytes() if os.path.isfile(path) else b""

    def files(self) -> set[Path]:
        """The files that git reads settings from, or would if they existed."""
        found = set()
        for origin, key, value in self._entries:
            if origin.startswith("file:"):
                found.add(file := Path(origin.removeprefix("file:")))
                if _INCLUDE.fullmatch(key):
                    found.add(file.parent / os.path.expanduser(value))
        return found

    def programs(self) -> set[Path]:
        """The hooks folder and the file monitor, if they are configured."""
        found = set()
        if hooks := self.get("core.hookspath"):
            path = self._path(hooks)
            found.add(path.parent if path.name == "_" else path)  # Husky's `_` runs its parent's.
        if "/" in (monitor := self.get("core.fsmonitor")):
            found.add(self._path(monitor))
        return found

    def _path(self, value: str) -> Path:
        return self._worktree / os.path.expanduser(value)


def _setting(key: str, value: str) -> str:
    section, _, rest = key.partition(".")
    subsection, _, name = rest.rpartition(".")
    heading = f"{section} {_quoted(subsection)}" if subsection else section
    return f"[{heading}]\n\t{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
