"""A run's record on its way to the next attempt, sealed with the job's secrets.

Whoever can read a repository can download its artifacts.
"""

import hashlib
import os
import subprocess
from pathlib import Path

from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

from flue_client.core.folders import home


def pack(key: str) -> Path:
    tar = ["tar", "-czf", "-", "-C", str(home()), "runs"]
    archive = subprocess.run(tar, stdout=subprocess.PIPE, check=True).stdout
    path = _folder() / f"{int(os.environ.get('GITHUB_RUN_ATTEMPT', '1')):03}.sealed"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(_box(key).encrypt(archive))
    return path


def unpack(key: str) -> bool:
    """Restore a sealed record, and say whether it opened. A replaced secret prevents that."""
    if not (latest := max(_folder().glob("*.sealed"), default=None)):
        return False
    try:
        archive = _box(key).decrypt(latest.read_bytes())
    except CryptoError:
        return False
    home().mkdir(parents=True, exist_ok=True, mode=0o700)
    subprocess.run(["tar", "-xzf", "-", "-C", str(home())], input=archive, check=True)
    return True


def _folder() -> Path:
    return home().with_name("records")


def _box(key: str) -> SecretBox:
    run = f"{os.environ.get('GITHUB_REPOSITORY')} {os.environ.get('GITHUB_RUN_ID')}"
    return SecretBox(hashlib.scrypt(key.encode(), salt=run.encode(), n=2**14, r=8, p=1, dklen=32))
