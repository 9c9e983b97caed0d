"""Mend a failed check, and propose the repair as a pull request."""

from datetime import UTC, datetime, timedelta

from project_tests import TEST_COMMAND, failure_of
from pydantic import BaseModel, Field

from flue_client import ConfigError, FlueClient, GaveUp, LimitError, ResultError, on
from flue_client.github.models import FailedJob
from flue_client.proxies import github

triggers = [on.check_failure()]
proxies = [github("allow-read")]
config = {"max_cost": 3}

PREFIX = "flue/fix-ci/"
ATTEMPTS = 3  # In one run.
RUNS_A_WEEK = 3  # For one branch.


class Repair(BaseModel):
    title: str
    summary: str
    check_command: str = Field(min_length=1)


async def run(flue: FlueClient, branch: str | None = None) -> str:
    check = flue.event.check if flue.event else None
    if check and (check.from_fork or not check.branch):
        return "The failure is not on a branch of this repository."
    if not (branch := check.branch if check else branch):
        raise ConfigError("Name the branch whose check failed, as in --branch main.")
    if branch.startswith(PREFIX) or await flue.github.pulls(head=PREFIX + branch):
        return "A repair is waiting for a person already."
    if not (jobs := await flue.github.failed_logs(ref=None if check else branch)):
        return "No job has failed."

    async with flue.worktree() as copy:
        head = await copy.github.checkout(branch)
        if not head.branch or (check and check.sha != head.sha):
            return f"The failure is not at the tip of a branch {branch}."
        if not take_turn(flue, branch):
            return f"{branch} has had its {RUNS_A_WEEK} runs for this week."
        try:
            outcome = await mend(copy, branch, jobs)
        except (GaveUp, LimitError, ResultError) as error:  # A run that fails would save no state.
            outcome = f"I did not mend the failed check. {error}"

    for pull in await flue.github.pulls(head=branch, limit=1):
        await flue.github.comment(pull.number, outcome)
    return outcome


async def mend(flue: FlueClient, branch: str, jobs: list[FailedJob]) -> str:
    args = {"jobs": [job.model_dump(exclude={"url"}) for job in jobs], "test_command": TEST_COMMAND}
    for _ in range(ATTEMPTS):
        repair = await flue.skill("fix-ci", args=args, result=Repair)
        # The model names the check that failed. The tests are not its to choose.
        commands = dict.fromkeys([repair.check_command, TEST_COMMAND])
        failures = [failure for it in commands if (failure := await failure_of(flue, it))]
        if failures:
            args |= {"earlier_attempt": repair.summary, "failure": "\n\n".join(failures)}
            continue
        passed = "\n".join(commands)
        body = f"{repair.summary}\n\nFor {jobs[0].url}. These pass now:\n\n```\n{passed}\n```"
        pull = await flue.github.open_pull(PREFIX + branch, repair.title, body, draft=True)
        if not pull:
            return f"The check passes here with no change to propose. {repair.summary}"
        return f"{repair.summary}\n\nProposed repair: {pull.url}"
    return f"The check still fails after {ATTEMPTS} attempts. The last one: {repair.summary}"


def take_turn(flue: FlueClient, branch: str) -> bool:
    """A branch that stays red would otherwise be paid for at every push."""
    today = datetime.now(UTC).date()
    recent = [day for day in flue.state.get(branch, []) if day > str(today - timedelta(days=7))]
    if len(recent) >= RUNS_A_WEEK:
        return False
    flue.state[branch] = [*recent, str(today)]
    return True
