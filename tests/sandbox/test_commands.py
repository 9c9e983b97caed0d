import asyncio
import os
import shutil
import subprocess
import sys
import uuid

import pytest

from flue_client.core.errors import ConfigError, ShellError
from flue_client.testing import call


async def test_commands(box, repo):
    repo.write("docs/a.txt", "")
    async with box.open(env={"FROM_SETTINGS": "1"}) as flue:
        result = await flue.shell("echo out; echo err >&2; exit 3")
        assert (result.stdout, result.stderr, result.exit_code) == ("out\n", "err\n", 3)
        assert (await flue.shell(["cat"], stdin="é; $x")).stdout == "é; $x"
        assert (await flue.shell(["no-such-program"])).exit_code == 127
        result = await flue.shell("echo $PWD $FROM_SETTINGS$B", cwd="docs", env={"B": "2"})
        assert result.stdout == f"{repo.root}/docs 12\n"


async def test_a_timeout_keeps_the_output_and_the_sandbox(box):
    async with box.open() as flue:
        result = await flue.shell("echo started; sleep 60", timeout=1)
        assert (result.timed_out, result.stdout) == (True, "started\n")
        assert await box.within(flue, "echo next") == "next"


async def test_a_server_lasts_for_the_run_and_no_longer(box, processes):
    mark = uuid.uuid4().hex
    serve = (
        "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1]);"
        "[s.accept()[0].sendall(b'hello') for _ in range(9)]"
    )
    fetch = "import socket; print(socket.create_connection(('127.0.0.1', $(cat port))).recv(9))"
    async with box.open() as flue:
        await box.within(flue, f'setsid python3 -uc "{serve}" {mark} > port &')
        command = f'until [ -s port ]; do sleep 0.05; done; python3 -c "{fetch}"'
        assert await box.within(flue, command) == "b'hello'"
        assert processes(mark)
    assert not processes(mark)


async def test_files(box, repo):
    repo.write("run.sh", "old").chmod(0o755)
    async with box.open() as flue:
        await flue.write("new/file.txt", "é")
        await flue.write("run.sh", "new")
        assert await flue.read_bytes("README.md") == b"# Widgets\n"
        with pytest.raises(FileNotFoundError):
            await flue.read("missing")
    assert (repo / "new/file.txt").read_text() == "é"
    assert os.access(repo / "run.sh", os.X_OK)
    assert sorted(os.listdir(repo.root)) == [".git", "README.md", "new", "run.sh"]


async def test_an_edit_on_a_full_disk_leaves_the_file_whole(bubblewrap, model, repo):
    """The sandbox's first process, which writes the file, may write no more than 4 kB."""
    repo.write("long.txt", text := "first\n" + "line\n" * 2000)
    model.script(call("edit", path="long.txt", old="first", new="changed"), "Done.")
    async with bubblewrap.open() as flue:
        limit = "import resource as r; r.prlimit(1, r.RLIMIT_FSIZE, (4096, r.RLIM_INFINITY))"
        await bubblewrap.within(flue, f"python3 -c '{limit}'")
        await flue.prompt("Edit it.")
        assert await flue.read("long.txt") == text
    assert "File too large" in model.requests[-1].last
    assert sorted(os.listdir(repo.root)) == [".git", "README.md", "long.txt"]


async def test_a_proxy_is_reached_from_every_sandbox(box):
    """Only the egress proxy knows the setting that would allow the request."""
    request = r"printf 'GET http://127.0.0.1:9/ HTTP/1.1\r\n\r\n' >&3"
    answer = await box.sh(f"exec 3<> /dev/tcp/127.0.0.1/${{HTTP_PROXY##*:}}; {request}; cat <&3")
    assert 'network: ["127.0.0.1:9"]' in answer


async def test_the_environment_is_an_allowlist(box):
    os.environ |= {"ANTHROPIC_API_KEY": "made-up-key", "TZ": "Pacific/Apia"}
    seen = await box.sh("env")
    assert "Pacific/Apia" in seen
    assert "made-up-key" not in seen


async def test_a_plain_folder_with_an_odd_name(box, tmp_path):
    box.root = tmp_path / 'my "notes", é'
    box.root.mkdir()
    assert await box.sh("echo text > file; pwd") == str(box.root)
    assert os.listdir(box.root) == ["file"]


async def test_home_and_temporary_files_last_for_one_run(walled):
    await walled.sh("touch $XDG_CACHE_HOME/left ~/left /tmp/left")
    assert await walled.sh("ls $XDG_CACHE_HOME/left ~/left /tmp/left || true") == ""


async def test_mounts(walled, tmp_path):
    for name in ("data", "out"):
        (tmp_path / name).mkdir()
    (tmp_path / "data/a").write_text("given")
    mounts = [f"{tmp_path}/data", f"{tmp_path}/out:/results:rw"]
    await walled.sh("cp ../data/a /results; ! touch ../data/b", mounts=mounts)
    assert (tmp_path / "out/a").read_text() == "given"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("/no/such", "no file or folder /no/such"),
        ("/a:/b:/c", "not of the form"),
        (".git", "in the checkout"),
        ("..:rw", "holds the checkout"),
    ],
)
async def test_a_bad_mount_is_named_and_leaves_nothing(bubblewrap, repo, entry, message):
    with pytest.raises(ConfigError, match=message):
        await bubblewrap.sh("true", mounts=[entry])
    assert sorted(os.listdir(repo.root)) == [".git", "README.md"]


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


async def test_toolchains_on_the_path_work_read_only(bubblewrap, tmp_path):
    home = tmp_path / "home"
    program(home / ".rbenv/shims/ruby9", "exec ~/.rbenv/versions/9/bin/ruby9")
    program(home / ".rbenv/versions/9/bin/ruby9", "echo ruby")
    program(home / ".cargo/bin/cargo9", "exec ~/.rustup/cargo9")
    program(home / ".rustup/cargo9", "echo cargo")
    program(home / ".nvm/versions/node/v9/lib/npm9", "echo npm")
    (node := home / ".nvm/versions/node/v9/bin").mkdir()
    (node / "npm9").symlink_to("../lib/npm9")
    program(home / ".cache/ms-playwright/chromium", "echo browser")
    tool = home / ".local/share/uv/tools/tool"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tool], check=True)
    program(tool / "bin/tool", f"exec {tool}/bin/python -c 'import sys; print(sys.prefix)'")
    (home / ".local/bin").mkdir()
    (home / ".local/bin/tool").symlink_to(tool / "bin/tool")
    folders = [home / ".rbenv/shims", home / ".cargo/bin", node, home / ".local/bin"]
    os.environ |= {"HOME": str(home), "PATH": ":".join([*map(str, folders), os.environ["PATH"]])}
    os.environ.pop("PLAYWRIGHT_BROWSERS_PATH", None)
    command = "ruby9; cargo9; npm9; tool; $PLAYWRIGHT_BROWSERS_PATH/chromium; ! touch ~/.rustup/x"
    assert (await bubblewrap.sh(command)).split() == ["ruby", "cargo", "npm", str(tool), "browser"]


async def test_the_machines_own_tools_are_the_same_inside(bubblewrap):
    tools = filter(shutil.which, ["git", "python3", "node", "cargo"])
    command = "; ".join(f"{tool} --version || true" for tool in tools)
    outside = subprocess.check_output(command, shell=True, text=True, cwd=bubblewrap.root)
    assert await bubblewrap.sh(command) == outside.strip()


async def test_commands_have_no_privilege_and_cannot_get_a_namespace(walled):
    """From a namespace of their own, they could rename the files that the mounts cover."""
    new_user_namespace = "import ctypes; print(ctypes.CDLL(None).unshare(0x10000000))"
    seen = await walled.sh(f"python3 -c '{new_user_namespace}'; grep CapEff /proc/self/status")
    assert seen.split() == ["-1", "CapEff:", "0" * 16]


async def test_commands_cannot_end_the_helper(walled):
    async with walled.open() as flue:
        await walled.within(flue, "kill -STOP 1; kill -KILL 1; ! echo junk > /proc/1/fd/1")
        assert await walled.within(flue, "echo alive") == "alive"


async def test_endless_output_is_stopped(box):
    async with box.open() as flue:
        with pytest.raises(ShellError, match="64 MiB of output"):
            await flue.shell(["cat", "/dev/zero"], timeout=60)
        assert await box.within(flue, "echo next") == "next"


async def test_a_cancelled_command_ends(box, repo, processes, until):
    mark = uuid.uuid4().hex
    async with box.open() as flue:
        command = ["python3", "-c", "import time; time.sleep(100)", mark]
        running = asyncio.create_task(flue.shell(command, timeout=100))
        await until(lambda: processes(mark))
        running.cancel()
        await until(lambda: not processes(mark))
