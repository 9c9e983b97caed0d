"""The model's part in the demo, when no model is given. The commands and edits really run."""

from flue_client.demo.sample import TEST_COMMAND
from flue_client.testing.script import Script
from flue_client.testing.turns import bash, call

_EVEN_SPLIT = "    def test_an_even_split(self):\n"
_NEW_TEST = """\
    def test_left_over_cents_go_to_the_first_people(self):
        self.assertEqual(split(1000, 3), [334, 333, 333])

"""
_FAULT = "    return [total // people] * people"
_REPAIR = """\
    share, left_over = divmod(total, people)
    return [share + 1] * left_over + [share] * (people - left_over)"""
_CAUSE = "`split` in tab.py divides with `//` and drops the remainder."


def scripted() -> Script:
    script = Script()
    script.skill("triage/classify.md", returns={"kind": "bug", "searches": ["split bill"]})
    script.skill("triage/duplicates.md", returns=None)
    script.skill(
        "triage/reproduce.md",
        turns=[bash("python3 -B -c 'import tab; print(sum(tab.split(1000, 3)))'")],
        returns={"reproduced": True, "evidence": "sum(split(1000, 3)) is 999, not 1000."},
    )
    script.skill(
        "triage/diagnose.md",
        turns=[call("read", path="tab.py")],
        returns={"cause": _CAUSE, "files": ["tab.py", "test_tab.py"]},
    )
    script.skill(
        "triage/verify.md",
        turns=[call("grep", pattern="add up")],
        returns={"verdict": "fix", "reason": "README.md promises that the shares add up."},
    )
    script.skill(
        "triage/fix.md",
        turns=[
            call("edit", path="test_tab.py", old=_EVEN_SPLIT, new=_NEW_TEST + _EVEN_SPLIT),
            bash(TEST_COMMAND),
            call("edit", path="tab.py", old=_FAULT, new=_REPAIR),
        ],
        returns={
            "title": "Hand out the cents that a split leaves over",
            "summary": f"{_CAUSE} Now the first people each pay one of those cents.",
        },
    )
    comment = f"I reproduced this: the shares add up to 999. {_CAUSE}"
    script.skill("triage/report.md", returns={"comment": comment, "labels": ["bug", "has fix"]})
    return script
