from pathlib import Path

from flue_client.github_api.identity import RepositoryIdentity


def test_stored_logs_keep_their_names(repo):
    """Users' state and conversations lie under these names. Never change them."""
    folder = RepositoryIdentity.of(repo.root, clone_of=Path("/srv/widgets"))
    repo.git("remote", "add", "origin", "git@github.com:Acme/Widgets.git")
    hosted = RepositoryIdentity.of(repo.root)
    assert folder.state_log("work") == "state/839509c20ec486a9b67b371557a19845"
    assert folder.conversation_log("one") == "conversations/ba12aa79b2629864-one"
    assert hosted.state_log("work") == "state/4659aff09bee3d1743c0e449cbab9f02"
    assert hosted.conversation_log("one") == "conversations/59985e4b5d80b6cc-one"
