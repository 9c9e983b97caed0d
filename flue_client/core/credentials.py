"""The names by which files that hold credentials are recognised. docs/sandbox.md lists them."""

import fnmatch
import re

ENV_FILES = (".env", ".env[._ -]*", "*.env", ".envrc", ".envrc.*", ".flaskenv", ".dev.vars*")
TOOL_SETTINGS = (
    *(".npmrc", "npmrc", ".yarnrc", ".yarnrc.yml", ".pypirc", "pip.conf", "pip.ini", ".condarc"),
    *(".netrc", "_netrc", ".git-credentials", ".gitconfig", "gitconfig", ".pgpass", ".my.cnf"),
    *(".s3cfg", ".boto", ".dockercfg", ".htpasswd", ".vault-token", ".vault_pass*", ".terraformrc"),
    *(".sentryclirc", ".mcp.json", ".*_history", "gha-creds-*.json"),
)
KEYS_AND_TOKENS = (
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "*.pem", "*.key", "*.ppk", "*.p8"),
    *("*.p12", "*.pfx", "*.jks", "*.keystore", "*.kdbx", "*.ovpn", "*.token", "*.secret"),
    *("*.tfstate", "*.tfstate.*", "*.tfvars", "*.tfvars.json", "kubeconfig", "*.kubeconfig"),
    *("credentials", ".credentials", "secrets", ".secrets", ".secret", "token", ".token"),
    *("auth.json", "auth.toml", "token.json", "token.txt", "nuget.config", "settings.xml"),
    *("local.properties", "local_settings.py", "*.local.json", "*.local.toml", "*.local.y*ml"),
    *("wp-config.php", "*service?account*.json", "*-key.json", "*adminsdk*.json"),
    *(
        f"*{word}*.{ending}"
        for word in ("secret", "credential", "password")
        for ending in ("json", "y*ml", "toml", "ini", "txt", "xml", "csv", "properties")
    ),
)
FOLDERS = (".ssh", ".gnupg", ".aws", ".azure", ".gcloud", ".kube", ".docker", ".secrets")
PATTERNS = (ENV_FILES, TOOL_SETTINGS, KEYS_AND_TOKENS, FOLDERS)
"""What is kept between runs is made anew when these differ."""
_TEMPLATE = re.compile(r"\.(example|sample|template|dist|pub)$")
_BACKUP_MARKS = re.compile(r"^#|(~|#|\.(bak|backup|old|orig|save|tmp|sw[op]))+$")


def _any_of(*patterns: str) -> re.Pattern[str]:
    # The second dot is that of Vim's swap files.
    return re.compile(rf"\.?(?:{'|'.join(map(fnmatch.translate, patterns))})")


_ENV_FILE = _any_of(*ENV_FILES)
_SETTINGS = _any_of(*ENV_FILES, *TOOL_SETTINGS)
_CREDENTIAL = _any_of(*ENV_FILES, *TOOL_SETTINGS, *KEYS_AND_TOKENS)


def is_env_file(path: str) -> bool:
    return _matches(_ENV_FILE, path)


def is_tool_setting(path: str) -> bool:
    """The narrower test for installed software, which ships certificates and test keys."""
    return _matches(_SETTINGS, path)


def is_credential(path: str) -> bool:
    """Whether the file at this relative path is named like one that holds a credential."""
    return _matches(_CREDENTIAL, path) or any(part in FOLDERS for part in path.split("/")[:-1])


def _matches(pattern: re.Pattern[str], path: str) -> bool:
    name = _BACKUP_MARKS.sub("", path.rpartition("/")[2].lower())
    return bool(pattern.match(name)) and not _TEMPLATE.search(name)
