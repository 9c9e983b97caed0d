"""Commands do not inherit the kernel keyring of the user's session."""

import os
import platform
import subprocess
import sys

import pytest

from flue_client.testing.offline import why_no_sandbox

# x86-64's calls: add_key is 248, and keyctl 250. -3 stands for the session's keyring.
ADD_A_KEY_AND_RUN = """
import ctypes, os, sys
call = ctypes.CDLL(None).syscall
call(250, 1, None)
if call(248, b"user", b"made-up", b"canary", 6, -3) < 0:
    sys.exit("no keyring")
os.execv(sys.argv[1], sys.argv[1:])
"""
SEARCH = "import ctypes; print(ctypes.CDLL(None).syscall(250, 10, -3, b'user', b'made-up', 0) > 0)"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it makes x86-64's system calls")
@pytest.mark.parametrize(("sandbox", "found"), [("auto", "False"), ("none", "True")])
def test_a_key_of_the_session_is_out_of_reach(project, sandbox, found):
    if cause := why_no_sandbox():
        pytest.skip(cause)
    command = ["python3", "-c", SEARCH]
    project.workflow(f"async def run(flue): return (await flue.shell({command!r})).stdout")
    flue = os.path.join(os.path.dirname(sys.executable), "flue")
    words = [sys.executable, "-c", ADD_A_KEY_AND_RUN, flue, "run", "work", "--sandbox", sandbox]
    done = subprocess.run(words, cwd=project.root, capture_output=True, text=True)
    if "no keyring" in done.stderr:
        pytest.skip("this kernel has no keyrings")
    assert done.stdout.strip() == found
