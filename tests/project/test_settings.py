import pytest

from flue_client.project.settings import load_settings

CONFIG = """\
workspace: commit
include: data/fixtures
setup:
  - run: uv sync --frozen
    inputs: [uv.lock, pyproject.toml]
  - ./scripts/start-database &
setup_network: [python]
allow_protected_changes:
  - /.github/dependabot.yml
  - AGENTS.md
"""


@pytest.mark.parametrize(
    "saved", [CONFIG, "\ufeff" + CONFIG.replace("\n", " \r\n")], ids=["LF", "CRLF"]
)
def test_the_workspace_settings_are_read(repo, saved):
    repo.write(".flue/config.yaml", saved)

    assert load_settings(repo.root).model_dump(exclude_defaults=True) == {
        "workspace": "commit",
        "include": ["data/fixtures"],
        "setup": [
            {"run": "uv sync --frozen", "inputs": ["uv.lock", "pyproject.toml"]},
            {"run": "./scripts/start-database &"},
        ],
        "setup_network": ["python"],
        "allow_protected_changes": ["/.github/dependabot.yml", "AGENTS.md"],
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("true", True),
        ("No", False),
        ("CODEOWNERS", ["CODEOWNERS"]),
        (".github, AGENTS.md", [".github", "AGENTS.md"]),
    ],
)
def test_a_variable_allows_all_protected_changes_none_or_some(repo, text, expected):
    settings = load_settings(repo.root, environ={"FLUE_ALLOW_PROTECTED_CHANGES": text})
    assert settings.allow_protected_changes == expected
