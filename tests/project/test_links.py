"""No read on the host follows a link out of the checkout, or to a private file."""

import pytest

from flue_client import ConfigError

SECRET = "canary-of-the-user"
READ_BY_THE_HOST = [
    "AGENTS.md",
    ".agents/skills/look/SKILL.md",
    ".flue/config.yaml",
    ".flue/lib/helpers.py",
    ".flue/workflows/other.py",
]


@pytest.fixture(autouse=True)
def workflow(project):
    project.workflow("async def run(flue): return await flue.skill('look')")
    project.skill("look", "Look.")
    project.write(".gitignore", "ignored.md\n")
    project.commit()


def link(project, path, target):
    project.write(path, "").unlink()
    (project / path).symlink_to(target)


@pytest.mark.parametrize("path", [*READ_BY_THE_HOST, ".env"])
async def test_a_link_out_of_the_checkout_is_refused(project, model, tmp_path, path):
    (tmp_path / "key").write_text(f"KEY={SECRET}\n")
    link(project, path, tmp_path / "key")
    with pytest.raises(ConfigError, match=f"{path} is a link out of the checkout"):
        await project.run()
    assert not model.requests


@pytest.mark.parametrize("target", [".npmrc", ".git/config", "ignored.md", "untracked.md"])
@pytest.mark.parametrize("path", READ_BY_THE_HOST[:2])
async def test_a_committed_link_to_a_private_file_is_refused(project, model, path, target):
    link(project, path, project / target)
    project.commit()
    with open(project / target, "a") as file:
        file.write(f"# {SECRET}\n")
    with pytest.raises(ConfigError, match=f"is a link to the private file {target}"):
        await project.run()
    assert not model.requests


@pytest.mark.parametrize("folder", [".agents", ".agents/skills", ".agents/skills/look"])
async def test_a_linked_folder_is_no_way_out(project, model, tmp_path, folder):
    (project / folder).rename(tmp_path / "elsewhere")
    (project / folder).symlink_to(tmp_path / "elsewhere")
    with pytest.raises(ConfigError, match="is a link out of the checkout"):
        await project.run()
    assert not model.requests


@pytest.mark.parametrize("committed", [False, True])
async def test_a_link_to_another_tools_notes_is_followed(project, model, committed):
    project.write("CLAUDE.md", "Use tabs.")
    link(project, "AGENTS.md", "CLAUDE.md")
    if committed:
        project.commit()
    model.script("Done.")
    await project.run()
    assert "Use tabs." in str(model.requests[0].body)
