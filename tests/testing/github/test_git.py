import os
import random

import pytest


@pytest.fixture(autouse=True)
def seeded(github, repo):
    os.environ["GIT_TERMINAL_PROMPT"] = "0"
    github.seed(repo.root)
    repo.git("remote", "add", "origin", signed_in(github, github.token))


def signed_in(github, token):
    return github.clone_url.replace("://", f"://x-access-token:{token}@")


def test_a_large_push_and_a_clone(github, repo, tmp_path):
    content = random.Random(0).randbytes(3_000_000)
    repo.write("large.bin", content)
    sha = repo.commit()
    repo.git("push", "origin", "HEAD:refs/heads/large")
    repo.git("clone", "--depth=1", "--branch=large", github.clone_url, str(tmp_path / "clone"))

    assert github.branches["large"] == sha
    assert (tmp_path / "clone/large.bin").read_bytes() == content


def test_a_pull_ref_follows_its_branch_and_is_read_only(github, repo):
    pull = github.add_pull("Fix", head="fix")
    repo.git("pull", "origin", "refs/pull/1/head")
    sha = repo.commit()
    repo.git("push", "origin", "HEAD:fix")

    assert pull.head_sha == sha
    with pytest.raises(AssertionError, match="hidden ref"):
        repo.git("push", "origin", "HEAD:refs/pull/1/head")


def test_a_fork_is_reached_by_the_pull_ref(github, repo):
    github.add_pull("Fix", files={"app.py": "theirs"}, author="stranger", fork=True)
    repo.git("fetch", "origin", "refs/pull/1/head")

    assert repo.git("show", "FETCH_HEAD:app.py") == "theirs"
    assert list(github.branches) == ["main"]


def test_the_token_is_checked(github, repo):
    github.private = True
    with pytest.raises(AssertionError, match="Authentication failed"):
        repo.git("fetch", signed_in(github, "made-up"))
    with pytest.raises(AssertionError, match="could not read Username"):
        repo.git("fetch", github.clone_url)
    github.permissions["contents"] = "read"
    repo.git("fetch", "origin")
    with pytest.raises(AssertionError, match="403"):
        repo.git("push", "origin", "HEAD:refs/heads/new")


def test_only_a_person_may_push_a_change_to_the_workflows(github, repo):
    repo.write(".github/workflows/ci.yml", "on: push\n")
    sha = repo.commit()
    with pytest.raises(AssertionError, match="without `workflows` permission"):
        repo.git("push", "origin", "main")
    repo.git("push", signed_in(github, github.add_token("alice").value), "main")
    assert github.branches == {"main": sha}
