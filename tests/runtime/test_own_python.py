"""A workflow's own Python works on the user's checkout, and its commands on the workspace."""

import os
import textwrap

import pytest

from flue_client import FlueError
from flue_client.events import Note
from flue_client.testing import call

pytestmark = pytest.mark.usefixtures("sandboxed")

HEADER = """
import asyncio, os, shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[2]

def readme() -> str:
    "Read the README."
    return (ROOT / "README.md").read_text()

async def run(flue):
"""
CHANGE = "await flue.shell('echo changed > README.md; echo new > new.txt', check=True)\n"


@pytest.fixture
def run(project, monkeypatch):
    """Runs a workflow with this body, from the root of the checkout."""
    monkeypatch.chdir(project.root)

    async def run(body, **options):
        project.workflow(HEADER + textwrap.indent(textwrap.dedent(body), "    "))
        return await project.run(**options)

    return run


@pytest.mark.parametrize(
    "reading",
    [
        "open(ROOT / 'README.md').read()",
        "readme()",
        "open('README.md', 'rb').read()",
        "Path('.flue/../README.md').read_bytes()",
        "Path('link').read_text()",
        "shutil.copy('README.md', 'copy')",
        "await flue.step('read', readme)",
        "await flue.step('read', Path('README.md').read_text)",
        "await asyncio.get_running_loop().run_in_executor(None, readme)",
        "ThreadPoolExecutor().submit(readme).result()",
    ],
)
async def test_a_file_that_the_run_has_changed_cannot_be_opened(run, project, reading):
    (project / "link").symlink_to("README.md")
    with pytest.raises(FlueError, match=r"use `await flue.read\('README.md'\)`"):
        await run(f"assert readme() == '# Widgets\\n'\n{CHANGE}return {reading}")


@pytest.mark.parametrize("workspace", ["checkout", "commit"])
async def test_nor_can_a_file_that_it_has_made(run, workspace):
    with pytest.raises(FlueError, match=r"flue.read\('new.txt'\)"):
        await run(f"{CHANGE}open('new.txt')", workspace=workspace)


async def test_a_tool_function_gets_no_stale_content(run, model):
    model.script(call("readme"), "Done.")
    with pytest.raises(FlueError, match=r"flue.read\('README.md'\)"):
        await run(f"{CHANGE}await flue.prompt('Read it.', tools=[readme])")
    assert len(model.requests) == 1


@pytest.mark.parametrize("writing", ["open('README.md', 'a')", "os.remove('README.md')"])
async def test_writing_to_such_a_file_names_flue_write(run, project, writing):
    with pytest.raises(FlueError, match=r"flue.write\('README.md', ...\)"):
        await run(CHANGE + writing)
    assert (project / "README.md").read_text() == "# Widgets\n"


async def test_other_files_open_as_ever(run, project, tmp_path):
    project.write("other.txt", "mine")
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/README.md").touch()
    removal = f"shutil.rmtree({str(tmp_path / 'elsewhere')!r})\n"
    reading = "return Path('other.txt').read_text(), await flue.read('README.md')"
    assert await run(CHANGE + removal + reading) == ("mine", "changed\n")


async def test_commands_see_what_python_does_and_may_go_on_from_it(run, project):
    for path in ("old/a", "gone/b", "gone/deep/c"):
        project.write(path, "text\n")
    seen = await run("""
        await flue.shell("true")
        Path("notes").mkdir()
        Path("notes/draft").write_text("one\\n")
        os.replace("notes/draft", "notes/list")
        os.symlink("notes/list", "link")
        os.rename("old", "new")
        shutil.rmtree("gone")
        first = await flue.shell("find * ! -type d | sort; cat link")
        Path("notes/list").write_text("two\\n")
        await flue.shell("echo three >> notes/list")
        return first.stdout.split()
    """)
    assert seen == ["README.md", "link", "new/a", "notes/list", "one"]
    assert (project / "notes/list").read_text() == "two\nthree\n"


@pytest.mark.parametrize("workspace", ["checkout", "commit"])
async def test_what_python_writes_is_published(run, project, hub, workspace):
    hub.seed(project.root)
    project.write("mine.txt", "private")
    body = """
        Path("CHANGES.md").write_text("News\\n")
        with open("README.md", "a") as file:
            file.write("More\\n")
        await flue.github.open_pull("news", "Add news", "")
    """
    await run(body, workspace=workspace)
    assert {file.path for file in hub.git.changes("main", "news")} == {"CHANGES.md", "README.md"}
    assert hub.read("README.md", "news") == "# Widgets\nMore\n"


async def test_python_brings_none_of_the_users_work_into_a_commit_workspace(run, project):
    project.write("README.md", "My private draft\n")
    body = """
        with open("README.md", "a") as file:
            file.write("More\\n")
        os.rename("drafts", "posts")
        return (await flue.shell("ls; cat README.md")).stdout
    """
    project.write("drafts/plan", "My private plan\n")
    assert await run(body, workspace="commit") == "README.md\n# Widgets\n"
    assert any("Commands do not see README.md" in note.text for note in project.seen(Note))


async def test_a_resume_knows_what_was_changed_and_what_python_wrote(run):
    body = f"""
        Path("list").write_text("one\\n")
        {CHANGE}
        assert os.environ.get("MENDED")
        assert (await flue.shell("cat list new.txt")).stdout == "one\\nnew\\n"
        readme()
    """
    with pytest.raises(AssertionError):
        await run(body)
    os.environ["MENDED"] = "1"
    with pytest.raises(FlueError, match=r"flue.read\('README.md'\)"):
        await run(body, resume=True)
