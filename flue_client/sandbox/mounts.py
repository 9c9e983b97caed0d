"""What a sandbox sees of the host, outside the checkout."""

import contextlib
import glob
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from flue_client.core.credentials import is_credential, is_tool_setting
from flue_client.core.errors import ConfigError
from flue_client.core.folders import cache_home, home
from flue_client.core.trees import is_within, outermost


class Mount(NamedTuple):
    """A folder or file of the host, and where commands see it."""

    source: Path | None
    """None for an empty folder in memory."""
    target: Path
    writable: bool = False
    layer: Path | None = None
    """A folder with `lower`, `upper` and `work`, whose overlay is first mounted on `source`."""


_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/gnu/store"),
    *("/sys/devices/system/cpu", "/opt/google", "/opt/microsoft", "/var/cache/fontconfig"),
)
# Not all of /etc: it holds keys, and package managers' passwords.
_SYSTEM_SETTINGS = (
    *("alternatives", "ld.so.*", "passwd", "group", "nsswitch.conf", "hosts", "os-release"),
    *("localtime", "timezone", "protocols", "services", "mime.types", "debian_version", "fonts"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "java*", "python3*", "perl", "php"),
    *("R", "chromium*", "firefox*", "maven/m2.conf", "maven/logging", "ImageMagick*", "texmf"),
)
_MANAGERS = {".pyenv", ".nvm", ".rbenv", ".nodenv", ".goenv", ".asdf", ".volta", ".sdkman", "mise"}
_SIGNS_OF_A_TOOLCHAIN = ("pyvenv.cfg", "conda-meta", "Cellar", "pkg/tool", "lib/modules", "jmods")
_BESIDE_PROGRAMS = ("lib", "lib64", "libexec", "include", "share")
_TOOLCHAIN_VARIABLES = (
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "NVM_DIR", "JAVA_HOME", "GOROOT", "RUSTUP_HOME"),
    *("RUNNER_TOOL_CACHE", "PLAYWRIGHT_BROWSERS_PATH", "UV_PYTHON_INSTALL_DIR", "LD_LIBRARY_PATH"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT"),
)
_DOWNLOADS = (
    *(".rustup", ".pyenv/versions", ".local/share/uv/python"),
    *(".cache/ms-playwright", ".cache/puppeteer", ".cache/selenium", ".cache/Cypress"),
)
# Where version managers and conda keep their installations, below their own folder.
_INSTALLATIONS = ("versions/*", "versions/node/*", "installs/*/*", "envs/*", "candidates/*/*")
_VARIABLES = ("vars", ".rbenv-vars", "conda-meta/state", "etc/conda/activate.d")
_LIBRARIES = (".jar", ".so", ".py", ".js", ".mjs", ".cjs", ".rb", ".pl", ".pm", ".dll", ".phar")
_ACTIONS_FILES = ("ENV", "PATH", "OUTPUT", "STATE", "STEP_SUMMARY")


def host_tools(root: Path) -> list[Mount]:
    """The system, the runner's Python and the toolchains on PATH, all read-only."""
    user = Path.home()
    wanted = {*_SYSTEM, sys.prefix, sys.base_prefix, os.path.realpath(sys.executable)}
    wanted.update(path for name in _SYSTEM_SETTINGS for path in glob.glob(f"/etc/{name}"))
    wanted.update(str(user / name) for name in _DOWNLOADS)
    for name in _TOOLCHAIN_VARIABLES:
        wanted.update(os.environ.get(name, "").split(os.pathsep))
    wanted.update(_toolchains(os.get_exec_path(), str(root)))

    def is_safe(path: str) -> bool:
        too_wide = any(is_within(str(kept), path) for kept in (user, "/tmp", "/run", "/var/run"))
        return not too_wide and not is_within(path, str(root))

    found = set()
    for path in map(os.path.normpath, filter(os.path.isabs, wanted)):
        if os.path.exists(path) and is_safe(path) and is_safe(real := os.path.realpath(path)):
            found |= {path} if path.startswith("/etc/") else {path, real}
    return [Mount(Path(path), Path(path)) for path in outermost(found)]


def _toolchains(folders: Iterable[str], root: str) -> Iterator[str]:
    """Each folder of programs, what it needs beside it, and where its symlinks lead."""
    pending = [os.path.normpath(folder) for folder in folders if os.path.isabs(folder)]
    seen = {"/bin", "/sbin", "/usr/bin", "/usr/sbin"}
    for folder in pending:
        if folder in seen or is_within(os.path.realpath(folder), root):
            continue
        seen.add(folder)
        yield from _installation(Path(folder))
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for link in [entry.path for entry in entries if entry.is_symlink()]:
                step = os.path.normpath(os.path.join(folder, os.readlink(link)))
                if os.path.isfile(link) and os.access(link, os.X_OK):
                    for target in (step, os.path.realpath(link)):
                        yield target
                        if (parent := os.path.dirname(target)).endswith("/bin"):
                            pending.append(parent)


def _installation(programs: Path) -> list[str]:
    """A folder on PATH may belong to any project, so its parent is taken only when recognised."""
    prefix = programs.parent
    for parent in reversed(programs.parents):
        if parent.name in _MANAGERS or parent.name == "node_modules":
            return [str(parent)]
    if programs.name not in ("bin", "sbin") or prefix == Path.home():
        return [str(programs)]
    if any(os.path.exists(prefix / sign) for sign in _SIGNS_OF_A_TOOLCHAIN):
        return [str(prefix)]
    beside = ("lib",) if prefix.name == ".local" else _BESIDE_PROGRAMS
    return [str(programs), *(str(prefix / name) for name in beside)]


def configured_mounts(entries: Iterable[str], root: Path) -> list[Mount]:
    """Each entry is `PATH`, `PATH:INSIDE`, or either with `:ro` or `:rw` after it."""
    mounts = []
    for entry in entries:
        parts = entry.split(":")
        writable = parts[-1] in ("ro", "rw") and len(parts) > 1 and parts.pop() == "rw"
        if len(parts) > 2 or not all(parts):
            raise ConfigError(f"mounts: {entry!r} is not of the form PATH[:INSIDE][:rw].")
        paths = [Path(os.path.normpath(root / os.path.expanduser(part))) for part in parts]
        source, target = paths[0], paths[-1]
        if not os.path.exists(source):
            raise ConfigError(f"mounts: there is no file or folder {source}.")
        if any(path.is_relative_to(root) for path in (source, source.resolve(), target)):
            raise ConfigError(f"mounts: {entry!r} is in the checkout, which is mounted already.")
        if writable and root.is_relative_to(source.resolve()):
            raise ConfigError(f"mounts: {entry!r} holds the checkout, so it cannot be writable.")
        mounts.append(Mount(source, target, writable))
    return mounts


def masks(mounts: Iterable[Mount], empty_file: Path, secret: Iterable[Path] = ()) -> list[Mount]:
    """Covers for the credentials, and for flue's own files, that these mounts would show."""
    actions = [os.environ.get(f"GITHUB_{name}") for name in _ACTIONS_FILES]
    ours = (home(), cache_home(), *secret, *map(Path, filter(None, actions)))
    hidden = {os.path.realpath(path) for path in ours}
    covers = {}
    for source, target, *_ in mounts:
        if source and os.path.isdir(real := os.path.realpath(source)):
            inner = [path for path in hidden if is_within(path, real)]
            for path in filter(os.path.exists, (*inner, *_settings_in(real))):
                is_folder = os.path.isdir(path)
                covers[str(target) + path.removeprefix(real)] = None if is_folder else empty_file
    return [Mount(covers[path], Path(path)) for path in outermost(covers)]


def _settings_in(top: str) -> Iterator[str]:
    """The settings, variables and env files that people keep beside their programs."""
    if top.startswith("/etc/") or (top.startswith("/usr/") and top.count("/") == 2):
        return
    is_personal = is_within(top, os.path.realpath(Path.home()))
    prefixes = [top, "/usr/local"] if top == "/usr" else [top]
    prefixes += [
        path for each in _INSTALLATIONS for path in glob.glob(f"{glob.escape(top)}/{each}")
    ]
    for prefix in (path for path in prefixes if os.path.realpath(path) == path):
        found = [f"{prefix}/{name}" for name in _VARIABLES]
        found += [file.path for file in _files(f"{prefix}/etc") if is_tool_setting(file.name)]
        found += [file.path for file in _files(prefix) if is_tool_setting(file.name)]
        if is_personal:
            programs = prefix if Path(prefix) in map(Path, os.get_exec_path()) else f"{prefix}/bin"
            found += [file.path for file in _files(programs) if not _is_program(file)]
            below = glob.glob("*/*", root_dir=programs, include_hidden=True)
            secret = (name for name in below if "." in name and is_credential(name))
            found += [f"{programs}/{name}" for name in (".git", *secret)]
        yield from (
            path for path in found if os.path.exists(path) and path == os.path.realpath(path)
        )


def _is_program(file: os.DirEntry[str]) -> bool:
    if "." in file.name and is_credential(file.name):
        return False
    return os.access(file.path, os.X_OK) or file.name.endswith(_LIBRARIES)


def _files(folder: str) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return [entry for entry in entries if entry.is_file(follow_symlinks=False)]
    return []
