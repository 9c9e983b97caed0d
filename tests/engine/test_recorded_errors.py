"""A replayed step raises the error that it raised when it ran."""

import pytest

from flue_client import events

WORKFLOW = """
    from flue_client import GitHubError, MapError, ShellError

    class Declined(ValueError):
        def __init__(self, who, *, code):
            super().__init__(f"{{who}} declined")
            self.code = code

    def decline():
        raise Declined("The bank", code=7)

    async def run(flue):
        async def divide(number):
            return 6 // number

        async def divide_all():
            return await flue.map(divide, [2, 0])

        try:
            await {call}
        except {kind} as error:
            return [type(error).__name__, str(error), repr({detail})]
"""
CASES = [
    ("GitHubError", "flue.github.issue(404)", "error.args"),
    ("ShellError", "flue.shell('echo no >&2; exit 3', check=True)", "error.result"),
    ("OSError", "flue.read('missing')", "(error.errno, error.filename)"),
    ("OSError", "flue.step('open', open, '/')", "(error.errno, error.filename)"),
    ("MapError", "flue.step('all', divide_all)", "(error.results, error.failures)"),
    ("MapError", "divide_all()", "(error.results, error.failures)"),
    ("Declined", "flue.step('pay', decline)", "error.code"),
]


@pytest.mark.parametrize(("kind", "call", "detail"), CASES, ids=[case[1] for case in CASES])
async def test_a_caught_error_is_the_same_in_a_replay(project, hub, kind, call, detail):
    project.workflow(WORKFLOW.format(kind=kind, call=call, detail=detail))
    caught = await project.run()
    assert caught and await project.run(replay=project.seen(events.RunStarted)[0].run_id) == caught
