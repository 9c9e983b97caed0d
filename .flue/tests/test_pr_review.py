import pytest

from flue_client.testing import call

pytestmark = pytest.mark.flue(files=[])


def finds(flue, *lines, turns=()):
    comments = [{"path": "mean.py", "line": line, "body": words} for line, words in lines]
    flue.skill("review", turns=turns, returns={"summary": "Read it.", "comments": comments})


def opened(flue, **options):
    code = "def mean(items):\n    return sum(items) / len(items)\n"
    return flue.github.add_pull("Add mean", files={"mean.py": code, "uv.lock": "x\n"}, **options)


def test_running_twice_leaves_one_review_of_a_forks_code(flue):
    pull = opened(flue, fork=True)
    finds(flue, (2, "It divides by zero."), turns=[call("read", path="mean.py")])

    first, second = (flue.run("pr-review", flue.github.events.pull_request(pull)) for _ in "12")

    assert [(it.line, it.body[:19]) for it in pull.review_comments] == [(2, "It divides by zero.")]
    assert (len(pull.reviews), second.skills) == (1, [])
    review = first.step("skill review")
    assert "def mean" in review.tool_results[0]
    assert "\n2+    return sum" in review.args["diff"]
    assert review.args["diff"].endswith("+++ b/uv.lock")


def test_the_next_push_gets_only_what_is_new(flue):
    pull = opened(flue)
    finds(flue, (2, "It divides by zero."))
    finds(flue, (2, "An empty list fails."), (1, "The name is taken."))
    finds(flue, (1, "Still taken."))

    for push in "123":
        flue.github.commit(pull.head, {"notes.txt": push})
        flue.run("pr-review", flue.github.events.pull_request(pull, "synchronize"))

    assert [[it.line for it in review.comments] for review in pull.reviews] == [[2], [1]]


def test_a_draft_waits_until_a_maintainer_asks(flue):
    pull = opened(flue, draft=True)
    finds(flue)
    assert flue.run("pr-review", flue.github.events.pull_request(pull)).skills == []

    asking = flue.github.add_comment(pull.number, "/review Mind the speed.", author="maintainer")
    run = flue.run("pr-review", flue.github.events.comment(asking))

    assert run.step("skill review").inputs["instructions"] == "Mind the speed."
    assert len(pull.reviews) == 1
