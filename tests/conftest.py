import os
import subprocess

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SERVICE_VARIABLES = ("FLUE_", "ANTHROPIC_", "GITHUB_", "GH_", "GIT_", "OLLAMA_", "OPENAI_", "AWS_")


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory):
    """No test sees the developer's credentials, git settings or records, or leaves a variable."""
    before = dict(os.environ)
    for name in before:
        if name.startswith((*SERVICE_VARIABLES, "RUNNER_", "ACTIONS_")):
            del os.environ[name]
    state = tmp_path_factory.mktemp("state")
    (state / "gitconfig").write_text(
        "[user]\nname = Test Maintainer\nemail = maintainer@example.com\n"
        "[init]\ndefaultBranch = main\n"
    )
    os.environ.update(
        FLUE_HOME=str(state / "flue"),
        XDG_CACHE_HOME=str(state / "cache"),
        ANTHROPIC_CONFIG_DIR=str(state / "anthropic"),
        GH_CONFIG_DIR=str(state / "gh"),
        GIT_CONFIG_GLOBAL=str(state / "gitconfig"),
        GIT_CONFIG_NOSYSTEM="1",
    )
    yield
    os.environ.clear()
    os.environ.update(before)


class Repo:
    """A real git repository to work on."""

    def __init__(self, root):
        self.root = root

    def __truediv__(self, path):
        return self.root / path

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def git(self, *arguments):
        done = subprocess.run(["git", *arguments], cwd=self.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, message="Change"):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def repo(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.write("README.md", "# Widgets\n")
    repo.git("init", "-q")
    repo.commit("Start")
    return repo
