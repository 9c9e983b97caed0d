"""Real package managers, through the egress proxy, against an index on loopback."""

import io
import json
import os
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from flue_client.testing.http import Response, json_response

WHEEL = "tiny-1.0-py3-none-any.whl"
BULK = os.urandom(3_000_000)
# Loopback is the sandbox's own unless a program is told otherwise.
THROUGH_THE_PROXY = "cd /tmp; export NO_PROXY= no_proxy=\n"


def wheel():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("tiny.py", "print('tiny is here')")
        archive.writestr("tiny.bin", BULK)
        archive.writestr(
            "tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n"
        )
        archive.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("tiny-1.0.dist-info/RECORD", "")
    return buffer.getvalue()


def tarball():
    files = {
        "package.json": json.dumps({"name": "tiny", "version": "1.0.0"}).encode(),
        "index.js": b"console.log('tiny is here')",
        "tiny.bin": BULK,
    }
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture
def index(service):
    release = {"name": "tiny", "version": "1.0.0", "dist": {"tarball": f"{service.url}/tiny.tgz"}}
    link = f'<a href="/{WHEEL}">{WHEEL}</a>'.encode()
    pages = {
        "/simple/tiny/": Response(200, link, {"Content-Type": "text/html"}),
        f"/{WHEEL}": Response(200, wheel()),
        "/tiny": json_response({"name": "tiny", "versions": {"1.0.0": release}}),
        "/tiny.tgz": Response(200, tarball()),
    }
    service.reply = lambda request: pages.get(request.path, Response(404, b""))
    return service


@pytest.fixture(params=["pip", "npm"])
def install(request, index):
    if request.param == "npm":
        if not shutil.which("npm"):
            pytest.skip("npm is not installed")
        options = f"--registry {index.url} --no-audit --no-update-notifier"
        return f"npm install {options} tiny\nnode -e 'require(\"tiny\")'"
    ensurepip = pytest.importorskip("ensurepip")
    if not (pip := next(Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl"), None)):
        pytest.skip("this Python comes without pip")
    options = f"--index-url {index.url}/simple --retries 0 --disable-pip-version-check --target ."
    return f"{sys.executable} {pip}/pip install {options} tiny\n{sys.executable} -m tiny"


async def test_a_package_installs_only_from_an_index_that_is_named(proxied, index, install):
    address = index.url.removeprefix("http://")
    async with proxied() as closed:
        await closed.fails(THROUGH_THE_PROXY + install)
    assert address in closed.refused[0].remedy
    assert index.requests == []

    async with proxied(network=[address]) as opened:
        assert "tiny is here" in await opened.ok(THROUGH_THE_PROXY + install)
    assert opened.refused == []
