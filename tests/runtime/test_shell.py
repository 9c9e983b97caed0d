import os
import select

import pytest

from flue_client import ConfigError, ShellError


@pytest.fixture
def held(fifo):
    """The reading end. It gives None while a process holds the other."""
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
        yield file


def has_ended(pipe):
    select.select([pipe], [], [], 60)
    return pipe.read() == b""


async def test_gives_both_streams_and_the_exit_code(client):
    async with client() as flue:
        result = await flue.shell("echo out; echo err >&2; exit 3")
    assert (result.stdout, result.stderr, result.exit_code) == ("out\n", "err\n", 3)
    assert not result.ok


async def test_a_list_is_not_read_by_a_shell(client, project):
    async with client() as flue:
        result = await flue.shell(["echo", "$(touch planted); `id`"])
    assert result.stdout == "$(touch planted); `id`\n"
    assert not (project / "planted").exists()


async def test_takes_stdin_env_and_cwd(client, project):
    project.write("sub/x", "")
    async with client() as flue:
        result = await flue.shell('cat; echo " $A"; ls', stdin="é", env={"A": "b"}, cwd="sub")
        assert result.stdout == "é b\nx\n"
        assert (await flue.shell("cat")).stdout == ""


async def test_check_names_the_command_and_its_complaint(client):
    async with client() as flue:
        with pytest.raises(ShellError, match=r"`ls nowhere` exited with \d: .*nowhere") as caught:
            await flue.shell("ls nowhere", check=True)
    assert not caught.value.result.ok


async def test_the_environment_is_an_allowlist_plus_the_config(client, project):
    project.write(".flue/config.yaml", "env:\n  VERSION: 3.10\n")
    project.write(".env", "DEPLOY_TOKEN=made-up-deploy-token\n")
    os.environ["ODD_VARIABLE"] = "x"
    async with client() as flue:
        shown = (await flue.shell("env")).stdout
    assert "VERSION=3.10\n" in shown
    assert not [word for word in ("ODD_VAR", "made-up-deploy", "sk-ant") if word in shown]


async def test_a_background_process_lives_until_the_run_ends(client, held, fifo):
    async with client() as flue:
        await flue.shell(f"exec 3> {fifo}; sleep 600 &", check=True)
        await flue.shell("true")
        assert held.read() is None
    assert has_ended(held)


async def test_a_timeout_kills_the_group_and_keeps_the_output(client, held, fifo):
    async with client() as flue:
        result = await flue.shell(f"exec 3> {fifo}; sleep 600 & echo begun; wait", timeout=1)
        assert (result.timed_out, result.ok, result.stdout) == (True, False, "begun\n")
        assert has_ended(held)


async def test_bytes_that_are_not_utf8_are_replaced(client):
    async with client() as flue:
        assert (await flue.shell(r"printf 'a\377b'")).stdout == "a\ufffdb"


async def test_endless_output_is_an_error(client):
    async with client() as flue:
        with pytest.raises(ShellError, match="64 MiB"):
            await flue.shell("yes")


@pytest.mark.parametrize("options", [{"command": ""}, {"command": "true", "timeout": -1}])
async def test_bad_arguments_are_named(client, options):
    async with client() as flue:
        with pytest.raises(ConfigError, match=r"command|timeout"):
            await flue.shell(**options)


async def test_reads_and_writes_files(client, project):
    async with client() as flue:
        await flue.write("new/folder/é.txt", "a\r\nb")
        assert await flue.read("new/folder/é.txt") == "a\r\nb"
        with pytest.raises(FileNotFoundError, match="missing"):
            await flue.read("missing")
    assert (project / "new/folder/é.txt").read_bytes() == b"a\r\nb"
