import asyncio
import os
import shutil
import subprocess
import sys
import uuid

import pytest

from flue_client.core.errors import ConfigError, ShellError


async def test_commands(box, repo):
    repo.write("docs/a.txt", "")
    async with box.open(env={"FROM_SETTINGS": "1"}) as sandbox:
        result = await sandbox.run("echo out; echo err >&2; exit 3", timeout=30)
        assert (result.stdout, result.stderr, result.exit_code) == ("out\n", "err\n", 3)
        assert (await sandbox.run(["cat"], stdin="é; $x", timeout=30)).stdout == "é; $x"
        assert (await sandbox.run(["no-such-program"], timeout=30)).exit_code == 127
        result = await sandbox.run(
            "echo $PWD $FROM_SETTINGS$B", cwd="docs", env={"B": "2"}, timeout=30
        )
        assert result.stdout == f"{repo.root}/docs 12\n"


async def test_a_timeout_keeps_the_output_and_the_sandbox(box):
    async with box.open() as sandbox:
        result = await sandbox.run("echo started; sleep 60", timeout=1)
        assert (result.timed_out, result.stdout) == (True, "started\n")
        assert await box.within(sandbox, "echo next") == "next"


async def test_a_server_lasts_for_the_run_and_no_longer(box, processes):
    mark = uuid.uuid4().hex
    serve = (
        "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1]);"
        "[s.accept()[0].sendall(b'hello') for _ in range(9)]"
    )
    fetch = "import socket; print(socket.create_connection(('127.0.0.1', $(cat port))).recv(9))"
    async with box.open() as sandbox:
        await box.within(sandbox, f'setsid python3 -uc "{serve}" {mark} > port &')
        command = f'until [ -s port ]; do sleep 0.05; done; python3 -c "{fetch}"'
        assert await box.within(sandbox, command) == "b'hello'"
        assert processes(mark)
    assert not processes(mark)


async def test_files_and_scratch(box, repo):
    async with box.open() as sandbox:
        await sandbox.write("new/file.bin", b"\0\xff")
        await sandbox.write(sandbox.scratch / "note", b"kept")
        assert await sandbox.read("README.md") == b"# Widgets\n"
        assert await box.within(sandbox, f"cat {sandbox.scratch}/note") == "kept"
        with pytest.raises(FileNotFoundError):
            await sandbox.read("missing")
    assert (repo / "new/file.bin").read_bytes() == b"\0\xff"
    assert sorted(os.listdir(repo.root)) == [".git", "README.md", "new"]
    assert box.seen == []


async def test_sockets_and_settings_of_proxies(box):
    def greet(reader, writer):
        writer.write(b"proxied")
        writer.close()

    async with box.open() as sandbox:
        (sandbox.shared / "settings").write_text("shared")
        sandbox.env |= {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": "a.b",
            "GIT_CONFIG_VALUE_0": "c",
        }
        async with await asyncio.start_unix_server(greet, sandbox.shared / "s"):
            port = await sandbox.forward(sandbox.shared / "s")
            command = f"cat {sandbox.shared}/settings - < /dev/tcp/127.0.0.1/{port}; git config a.b"
            assert await box.within(sandbox, command) == "sharedproxiedc"


async def test_the_environment_is_an_allowlist(box):
    os.environ |= {"ANTHROPIC_API_KEY": "made-up-key", "TZ": "Pacific/Apia"}
    seen = await box.sh("env")
    assert "Pacific/Apia" in seen
    assert "made-up-key" not in seen


async def test_one_run_at_a_time(box):
    async with box.open():
        with pytest.raises(ConfigError, match=rf"Another run \(process {os.getpid()}\)"):
            await box.sh("true")
    assert await box.sh("echo free") == "free"


async def test_a_plain_folder_with_an_odd_name(box, tmp_path):
    box.root = tmp_path / 'my "notes", é'
    box.root.mkdir()
    assert await box.sh("echo text > file; pwd") == str(box.root)
    assert os.listdir(box.root) == ["file"]


async def test_caches_last_for_the_repository_and_home_does_not(walled, tmp_path):
    await walled.sh("touch $XDG_CACHE_HOME/wheel ~/in-home /tmp/in-tmp")
    await walled.sh("[ -e $XDG_CACHE_HOME/wheel -a ! -e ~/in-home -a ! -e /tmp/in-tmp ]")
    walled.root = tmp_path / "other"
    walled.root.mkdir()
    assert await walled.sh("ls $XDG_CACHE_HOME") == ""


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
    async with walled.open() as sandbox:
        await walled.within(sandbox, "kill -STOP 1; kill -KILL 1; ! echo junk > /proc/1/fd/1")
        assert await walled.within(sandbox, "echo alive") == "alive"


async def test_only_hard_links_that_lead_out_are_replaced(bubblewrap, repo, tmp_path):
    (stored := tmp_path / "stored").write_text("package")
    stored.chmod(0o755)
    (repo / "installed").hardlink_to(stored)
    (repo / "twin").hardlink_to(repo / "README.md")
    for _ in range(2):
        assert (
            await bubblewrap.sh("[ -x installed -a twin -ef README.md ]; cat installed")
            == "package"
        )
    assert (repo / "installed").stat().st_mtime_ns == stored.stat().st_mtime_ns
    assert stored.stat().st_nlink == 1
    assert bubblewrap.notes == "Hard links out of the checkout were replaced by copies: 1."


async def test_a_checkout_left_locked_is_still_put_right(walled, repo):
    repo.write("skills/a.md", "")
    (repo / ".agents").symlink_to("skills")
    await walled.sh("rm .agents; git init -q nested; chmod 0 .git nested .")
    assert sorted(os.listdir(repo.root)) == [".agents", ".git", "README.md", "nested", "skills"]
    assert os.listdir(repo / "nested") == []


async def test_endless_output_is_stopped(box):
    async with box.open() as sandbox:
        with pytest.raises(ShellError, match="64 MiB of output"):
            await sandbox.run(["cat", "/dev/zero"], timeout=60)
        assert await box.within(sandbox, "echo next") == "next"


async def test_a_cancelled_command_ends(box, repo, processes, until):
    mark = uuid.uuid4().hex
    async with box.open() as sandbox:
        command = ["python3", "-c", "import time; time.sleep(100)", mark]
        running = asyncio.create_task(sandbox.run(command, timeout=100))
        await until(lambda: processes(mark))
        running.cancel()
        await until(lambda: not processes(mark))
