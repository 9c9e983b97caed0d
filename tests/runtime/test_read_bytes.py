import os
from pathlib import Path

import pytest

EVERY_BYTE = bytes(range(256)) + "é\r\n".encode()


async def test_it_gives_a_file_of_the_workspace_byte_for_byte(client, project):
    project.write("in.bin", EVERY_BYTE)
    async with client() as flue:
        await flue.shell("cat in.bin in.bin > out.bin")
        assert await flue.read_bytes(Path("out.bin")) == EVERY_BYTE * 2
        with pytest.raises(FileNotFoundError):
            await flue.read_bytes("absent")


async def test_a_resume_gets_the_same_bytes(client, project):
    async def read(flue):
        await flue.shell("head -c 4096 /dev/urandom | cat in.bin - > out.bin")
        return await flue.read_bytes("out.bin")

    project.write("in.bin", EVERY_BYTE)
    with pytest.raises(ZeroDivisionError):
        async with client() as flue:
            first = await read(flue)
            raise ZeroDivisionError
    async with client(resume=True) as flue:
        assert await read(flue) == first
    assert first.startswith(EVERY_BYTE)


@pytest.mark.parametrize("secret", ["made-up-token-0123456789", "made-up-pässword-0123456789"])
async def test_a_secret_among_the_bytes_stays_out_of_the_record(client, project, secret):
    os.environ["SHOP_TOKEN"] = secret
    content = b"\xff\x00" + secret.encode() + b"\xfe"
    project.write("dump.bin", content)
    project.commit()
    with pytest.raises(ZeroDivisionError):
        async with client() as flue:
            assert await flue.read_bytes("dump.bin") == content
            raise ZeroDivisionError
    files = filter(Path.is_file, Path(os.environ["FLUE_HOME"]).rglob("*"))
    record = b"".join(map(Path.read_bytes, files))
    assert b"dump.bin" in record and b"0123456789" not in record
    async with client(resume=True) as flue:
        assert await flue.read_bytes("dump.bin") == content
