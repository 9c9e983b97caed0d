import asyncio
import base64
import re

import pytest

from flue_client import ToolError
from flue_client.testing import bash, call

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


@pytest.mark.parametrize(
    ("made", "content", "failed"),
    [
        (bash("echo a; echo b >&2"), "a\nb", False),
        (bash("true"), "(no output)", False),
        (bash("echo a; exit 2"), "a\n[exit code 2]", True),
        (bash(r"printf '\033[31m10%%\r100%%\033[0m\n'"), "100%", False),
        (bash("echo a; sleep 60", timeout=1), "a\n[timed out after 1 s", True),
        (call("read", path="src/a.py"), "one\ntwo\nthree", False),
        (call("read", path="src/a.py", offset=2, limit=1), "two\n[lines 2-2; go on with", False),
        (call("read", path="src/a.py", offset=9), "src/a.py has only 3 lines", True),
        (call("read", path="src"), "src: ", True),
        (call("read", path="nowhere"), "nowhere: No such file", True),
        (call("read", path="data.bin"), "data.bin is not text", True),
        (call("read"), "Mend the arguments and call again: path", True),
        (call("grep", pattern=r"t\w+o"), "src/a.py:2:two", False),
        (call("grep", pattern="two", glob="*.md"), "No matches.", False),
        (call("grep", pattern="two", path="build"), "build/a.py:1:two", False),
        (call("grep", pattern="("), "The search failed", True),
        (call("glob", pattern="**/*.{py,md}"), "README.md\nsrc/a.py", False),
        (call("edit", path="src/a.py", old="t", new="x"), "old occurs 2 times", True),
        (call("edit", path="src/a.py", old="four", new="x"), "old is not in src/a.py", True),
        (call("bassh", command="ls"), "There is no tool 'bassh'; did you mean 'bash'?", True),
    ],
)
async def test_built_in_tools(tool, project, made, content, failed):
    project.write("src/a.py", "one\ntwo\nthree\n")
    project.write("build/a.py", "two\n")
    project.write(".gitignore", "build/\n")
    project.write("data.bin", b"\0\1")
    result = await tool(made)
    assert result["content"].startswith(content)
    assert result.get("is_error", False) == failed


async def test_edit_keeps_line_endings_bom_and_mode(tool, project):
    file = project.write("run.bat", b"\xef\xbb\xbfa\r\nb\r\nc \xe9\r\n")
    file.chmod(0o755)
    await tool(call("edit", path="run.bat", old="a\nb", new="x\ny\nz"))
    assert file.read_bytes() == b"\xef\xbb\xbfx\r\ny\r\nz\r\nc \xe9\r\n"
    assert file.stat().st_mode & 0o777 == 0o755


async def test_images_are_sent_as_what_they_are(tool, model, project):
    project.write("shot.jpg", PNG)
    result = await tool(call("read", path="shot.jpg"), images=["shot.jpg", PNG])
    assert result["content"][0]["source"]["media_type"] == "image/png"
    assert [block["type"] for block in model.requests[0].body["messages"][0]["content"]] == [
        *("text", "image", "image")
    ]


async def test_long_output_is_cut_and_kept_whole(ask, model):
    def open_the_rest(asked):
        assert len(asked.last) < 10_000 and "50000" in asked.last
        path = re.search(r"at (/\S+)\]", asked.last)[1]
        return call("read", path=path, offset=25_000, limit=1)

    model.script(bash("seq 50000"), open_the_rest, "Done.")
    await ask()
    assert model.requests[-1].last.startswith("25000\n")


async def test_python_functions_are_tools(ask, model):
    def add(a: int, b: int = 1) -> int:
        """Add two numbers."""
        return a + b

    async def explode(politely: bool):
        raise ToolError("Try add.") if politely else KeyError("oops")

    calls = [call("add", a=2), call("explode", politely=True), call("explode", politely=False)]
    model.script(calls, "Done.")
    await ask(tools=[add, explode])
    definition = model.requests[0].body["tools"][0]
    assert definition["description"] == "Add two numbers."
    assert definition["input_schema"]["required"] == ["a"]
    assert model.requests[0].tools == ["add", "explode", "finish", "give_up"]
    contents = [result["content"] for result in model.requests[1].results]
    assert contents[:2] == ["3", "Try add."] and "KeyError: 'oops'" in contents[2]


async def test_changes_keep_their_order(ask, model):
    read = call("read", path="f")
    model.script([bash("sleep 0.2; echo a > f"), read, read, bash("echo b > f"), read], "Done.")
    await ask()
    contents = [result["content"] for result in model.requests[1].results]
    assert contents == ["(no output)", "a", "a", "(no output)", "b"]


async def test_reads_run_side_by_side(ask, model, project):
    model.script([call("grep", pattern="Widgets"), call("glob", pattern="*")], "Done.")
    await asyncio.wait_for(ask(), 60)
    names = [type(event).__name__ for event in project.events if "Tool" in type(event).__name__]
    assert names == ["ToolStarted", "ToolStarted", "ToolFinished", "ToolFinished"]
