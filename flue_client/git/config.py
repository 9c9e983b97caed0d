"""The user's git configuration, and the part of it that holds no credential and no program."""

import os
import re
from collections.abc import Container
from pathlib import Path

from flue_client.core.errors import ConfigError
from flue_client.git.host import NO_PROGRAMS, GitError, HostGit

_ABOUT_CONTENT = r"""core\.(filemode|symlinks|ignorecase|precomposeunicode|autocrlf|eol)
    | core\.sparsecheckout(cone)? | extensions\.(objectformat|partialclone)
    | remote\..+\.(promisor|partialclonefilter)"""
_FOR_COMMANDS = rf"""{_ABOUT_CONTENT} | (author|committer)\.(name|email) | init\.defaultbranch
    | pull\.(rebase|ff) | remote\..+\.(url|fetch) | branch\..+\.(remote|merge)
    | submodule\.(active|.+\.(url|active)) | filter\.lfs\.(clean|smudge|process|required)"""
# A copy has new inodes and change times; comparing them would mean reading every file.
_ALWAYS = {
    "core.repositoryformatversion": "1",
    "core.checkstat": "minimal",
    "core.trustctime": "false",
}
_URL_SECRETS = re.compile(r"(?<=://)(?!git@)[^/]*@|\?.*")
_NAMED = re.compile(r"(remote|branch)\.")
_INCLUDE = re.compile(r"include(if\..*)?\.path")
_IDENTITY = {"user.name": "GIT_AUTHOR_NAME", "user.email": "GIT_AUTHOR_EMAIL"}
_NOBODY = {"user.name": "flue", "user.email": "flue@localhost"}


class GitConfig:
    """Every setting that the user's own git would see in a repository, includes followed."""

    def __init__(self, work_tree: Path, git_dir: Path | None) -> None:
        self._work_tree = work_tree
        self._entries: list[tuple[str, str, str]] = []
        git = HostGit(env={"GIT_DIR": str(git_dir or os.devnull)}, as_user=True)
        try:
            fields = os.fsdecode(git.run("config", "--list", "--show-origin", "-z")).split("\0")
        except GitError as error:
            raise ConfigError(f"git cannot read its configuration: {error}") from None
        for origin, entry in zip(fields[::2], fields[1::2], strict=False):
            key, has_value, value = entry.partition("\n")
            if origin != "command line:" or f"{key}={value}" not in NO_PROGRAMS:
                self._entries.append((origin, key, value if has_value else "true"))

    def get(self, name: str) -> str:
        return next((value for _, key, value in reversed(self._entries) if key == name), "")

    def is_on(self, name: str) -> bool:
        return self.get(name).lower() in ("true", "yes", "on", "1")

    @property
    def algorithm(self) -> str:
        return self.get("extensions.objectformat") or "sha1"

    def remotes(self) -> dict[str, str]:
        """Each one's address. The one chosen with `gh repo set-default` is first, then origin."""
        found = (re.fullmatch(r"remote\.(.+)\.url", key) for _, key, _ in self._entries)
        names = sorted(
            dict.fromkeys(match[1] for match in found if match),
            key=lambda name: (self.get(f"remote.{name}.gh-resolved") != "base", name != "origin"),
        )
        return {name: self.get(f"remote.{name}.url") for name in names}

    def promisor(self) -> str | None:
        """The remote that has the objects which a partial clone lacks."""
        marked = (name for name in self.remotes() if self.is_on(f"remote.{name}.promisor"))
        return next(marked, self.get("extensions.partialclone") or None)

    def identity(self) -> str:
        """The user's name and e-mail, as the text of a configuration file."""
        return "".join(
            _setting(key, os.environ.get(variable) or self.get(key) or _NOBODY[key])
            for key, variable in _IDENTITY.items()
        )

    def for_host(self) -> str:
        """The configuration of a scratch repository that treats files as this one does."""
        return self._text(_ABOUT_CONTENT)

    def for_commands(self, only: Container[str] | None = None) -> str:
        """The configuration that commands get, of `only` some sections like `branch.main`."""
        return self._text(_FOR_COMMANDS, only) + self.identity()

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

    def _text(self, pattern: str, only: Container[str] | None = None) -> str:
        kept = [
            (key, _URL_SECRETS.sub("", value) if "://" in value else value)
            for _, key, value in self._entries
            if re.fullmatch(pattern, key, re.VERBOSE) and not _URL_SECRETS.search(key)
            if only is None or not _NAMED.match(key) or key.rpartition(".")[0] in only
        ]
        return "".join(_setting(*pair) for pair in (*_ALWAYS.items(), *kept))

    def _path(self, value: str) -> Path:
        return self._work_tree / os.path.expanduser(value)


def _setting(key: str, value: str) -> str:
    section, _, rest = key.partition(".")
    subsection, _, name = rest.rpartition(".")
    heading = f"{section} {_quoted(subsection)}" if subsection else section
    return f"[{heading}]\n\t{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
