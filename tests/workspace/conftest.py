import os
import stat
import subprocess

import pytest

from flue_client import events


@pytest.fixture
def go():
    """Run commands as a workflow, and give the output of the last.

    `meanwhile` is a script that the user runs in the checkout just before the run ends.
    """

    async def run(project, *commands, meanwhile=None, **options):
        lines = [f"out = await flue.shell({each!r}, check=True)" for each in commands]
        if meanwhile:
            script = ["sh", "-ec", meanwhile]
            lines.append(f"subprocess.run({script!r}, cwd={str(project.root)!r}, check=True)")
        body = "".join(f"    {line}\n" for line in [*lines, "return out.stdout"])
        project.workflow(f"import subprocess\n\nasync def run(flue):\n{body}")
        return await project.run(**options)

    return run


@pytest.fixture
def told():
    """The notes and refusals of a project's last run."""

    def text(project):
        refusals = [f"{each.request}: {each.remedy}" for each in project.seen(events.Refused)]
        return "\n".join([*(note.text for note in project.seen(events.Note)), *refusals])

    return text


@pytest.fixture
def state():
    """All that a user has in a checkout, but for the workflows: files, modes and git's state."""

    def read(project):
        found = {}
        for folder, folders, files in os.walk(project.root):
            folders[:] = [name for name in folders if name not in (".git", ".flue")]
            for path in (project.root / folder / name for name in (*folders, *files)):
                mode = path.lstat().st_mode
                content = path.read_bytes() if stat.S_ISREG(mode) else None
                name = str(path.relative_to(project.root))
                found[name] = oct(mode), os.readlink(path) if stat.S_ISLNK(mode) else content
        own = project.root / project.git("rev-parse", "--git-dir")
        for pattern in ("index", "*.lock", "*HEAD", "MERGE_*", "rebase-*/*", "logs/refs/stash"):
            found |= {f".git/{f.relative_to(own)}": f.read_bytes() for f in own.glob(pattern)}
        listing = subprocess.run(["git", "show-ref"], cwd=project.root, capture_output=True)
        return found | {".git/refs": listing.stdout}

    return read


@pytest.fixture
def submodule(project, tmp_path):
    library = type(project)(tmp_path / "library")
    library.write("lib.txt", "one\n")
    library.git("init", "-q")
    library.commit("Library")
    adding = ("submodule", "add", str(library.root), "vendor/lib")
    project.git("-c", "protocol.file.allow=always", *adding)
    project.commit("Add the library")
    return type(project)(project / "vendor/lib")


@pytest.fixture
def linked(project, tmp_path):
    project.git("worktree", "add", "-q", "-b", "side", str(tmp_path / "linked"))
    return type(project)(tmp_path / "linked")
