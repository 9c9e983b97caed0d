import json
import os
import shutil
from contextlib import nullcontext

import pytest

from flue_client import ConfigError, FlueError, GaveUp, LimitError, ModelError, events
from flue_client.core.errors import ApplyError
from flue_client.testing import FakeGitHub, Fault, Turn, bash, call, finish, give_up

pytestmark = pytest.mark.usefixtures("sandboxed")
in_place_too = pytest.mark.usefixtures("every_sandbox")

THREE_SKILLS = """
    async def run(flue, word: str = "one"):
        first = await flue.skill("first", args={"word": word}, result=int)
        second = await flue.skill("second", args={"first": first})
        return [first, second, (await flue.shell("cat *.txt")).stdout]
"""


def shell_steps(*commands):
    calls = "".join(f"    out = await flue.shell({command})\n" for command in commands)
    return f"async def run(flue):\n{calls}    return out.stdout\n"


def live(project):
    labels = {event.step: event.label for event in project.seen(events.StepStarted)}
    return [labels[end.step] for end in project.seen(events.StepFinished) if not end.replayed]


@pytest.fixture
async def stopped(project, model):
    """A run whose first skill is done, and whose second failed after an edit."""
    project.workflow(THREE_SKILLS)
    project.skill("first", "Be first.")
    project.skill("second", "Be second.")
    project.write(".gitignore", "report.md\n")
    project.commit()
    model.script(bash("echo 1 >> a.txt; echo found >> report.md"), finish(1))
    model.script(bash("echo 2 >> a.txt; rm README.md"), Fault(401))
    with pytest.raises(ModelError):
        await project.run(args={"word": "uno"})
    model.requests.clear()


@in_place_too
async def test_an_interrupted_skill_goes_on_from_its_last_turn(project, model, stopped):
    model.script("Two.")
    assert await project.run(resume=True) == [1, "Two.", "1\n2\n"]
    (request,) = model.requests
    assert request.turn == 1 and "/tmp are gone" in request.last
    assert project.seen(events.RunFinished)[0].usage.requests == 4


@in_place_too
async def test_a_fresh_clone_gets_the_files_back(project, model, stopped, clone):
    model.script("Two.")
    fresh = clone(project)
    assert await fresh.run(resume=True) == [1, "Two.", "1\n2\n"]
    assert (fresh / "report.md").read_text() == "found\n"
    assert not (fresh / "README.md").exists()


@in_place_too
async def test_a_mended_skill_alone_is_paid_for_and_starts_from_before_it(project, model, stopped):
    project.skill("second", "Be better.")
    model.script(bash("echo 3 >> a.txt"), "Better.")
    assert await project.run(resume=True) == [1, "Better.", "1\n3\n"]
    assert len(model.requests) == 2 and (project / "README.md").exists()
    assert await project.run(resume=True) == [1, "Better.", "1\n3\n"]
    assert live(project) == []


@in_place_too
async def test_steps_after_a_miss_run_live(project, model, stopped):
    model.script("Two.")
    await project.run(resume=True)
    project.skill("first", "Be otherwise.")
    model.script(bash("echo 4 >> a.txt"), finish(1), "Again.")
    assert await project.run(resume=True) == [1, "Again.", "4\n"]
    assert not (project / "report.md").exists()


@pytest.mark.parametrize("path", ["a.txt", "new.py", "report.md", ".gitignore"])
async def test_with_no_sandbox_a_persons_edit_is_named_and_kept(project, model, path):
    os.environ["FLUE_SANDBOX"] = "none"
    project.write(".gitignore", "report.md\n")
    project.workflow(shell_steps("'echo 1 | tee a.txt report.md b.txt'"))
    await project.run()
    project.write(path, "report.md\nmine\n")
    with pytest.raises(ApplyError, match=f"differs from what the run left in {path};"):
        await project.run(resume=True)
    assert (project / path).read_text() == "report.md\nmine\n" and (project / "b.txt").exists()


async def test_a_persons_edit_that_clashes_costs_no_finished_turn(project, model, stopped):
    project.write("a.txt", "mine\n")
    model.script("Two.")
    with pytest.raises(ApplyError, match=r"your changes to a\.txt clash"):
        await project.run(resume=True)
    assert (project / "a.txt").read_text() == "mine\n"
    (project / "a.txt").unlink()
    assert await project.run(resume=True) == [1, "Two.", "1\n2\n"] and live(project) == []


@in_place_too
async def test_instructions_may_be_edited_and_committed(project, model, stopped):
    project.write("AGENTS.md", "Use tabs.")
    project.git("add", "AGENTS.md")
    project.git("commit", "-m", "Add notes")
    model.script("Two.")
    assert await project.run(resume=True) == [1, "Two.", "1\n2\n"]
    assert project.git("log", "-1", "--format=%s") == "Add notes"
    assert (project / "AGENTS.md").read_text() == "Use tabs."


async def test_other_arguments_are_refused(project, stopped):
    with pytest.raises(ConfigError, match="another word"):
        await project.run(resume=True, args={"word": "dos"})


@in_place_too
async def test_the_users_uncommitted_work_survives(project):
    project.write("README.md", "staged\n")
    project.git("add", "README.md")
    project.write("README.md", "unstaged\n")
    project.workflow(shell_steps("'echo step >> README.md'"))
    await project.run()
    project.workflow(shell_steps("'echo other >> README.md'"))
    await project.run(resume=True)
    assert (project / "README.md").read_text() == "unstaged\nother\n"
    assert project.git("show", ":README.md") == "staged"
    assert project.git("stash", "list") == ""


@pytest.mark.parametrize("elsewhere", [False, True])
@in_place_too
async def test_commits_branch_and_staged_changes_come_back(project, clone, elsewhere):
    steps = [
        "'git checkout -qb fix && echo a > a && chmod +x a && ln -s a link && git add a link'",
        '\'git commit -qm Fix && echo b > b && git add b && echo c > "$(printf "c\\\\377")"\'',
    ]
    project.workflow(shell_steps(*steps))
    project.commit()
    await project.run()
    tip = project.git("rev-parse", "HEAD")
    target = clone(project, "--single-branch", "--branch", "main") if elsewhere else project
    target.workflow(
        shell_steps(*steps, "'git status -sb -- . \":!.flue\"; ./a 2>&1; readlink link'")
    )
    shown = await target.run(resume=True)
    assert shown.startswith('## fix\nA  b\n?? "c\\377"\n') and shown.endswith("not found\na\n")
    assert len(live(target)) == 1
    assert target.git("rev-parse", "fix", "HEAD").split() == [tip, tip]


@in_place_too
async def test_a_commit_that_is_made_anew_replaces_the_old_one(project):
    project.workflow(
        shell_steps("'echo a > a; git add a; git commit -qm Old'", "'false', check=True")
    )
    with pytest.raises(FlueError):
        await project.run()
    project.workflow(shell_steps("'echo b > b; git add b; git commit -qm New'"))
    await project.run(resume=True)
    assert project.git("log", "--format=%s").split() == ["New", "Start"]
    assert project.git("status", "--porcelain") == "?? .flue/"


async def test_a_persons_commit_on_the_runs_branch_is_kept(project, every_sandbox):
    project.workflow(shell_steps("'git commit -q --allow-empty -m Step'"))
    await project.run()
    project.git("commit", "--allow-empty", "-m", "Mine")
    refusal = pytest.raises(ApplyError, match="refs/heads/main")
    with refusal if every_sandbox == "none" else nullcontext():
        await project.run(resume=True)
    assert project.git("log", "-1", "--format=%s") == "Mine"


async def test_a_removed_step_invalidates_those_that_saw_its_changes(project):
    project.workflow(shell_steps("'echo a >> f'", "'echo b >> f'", "'cat f'"))
    assert await project.run() == "a\nb\n"
    project.workflow(shell_steps("'echo a >> f'", "'cat f'"))
    assert await project.run(resume=True) == "a\n"


async def test_some_commands_run_again_without_invalidating_later_steps(project, clone):
    project.write(".gitignore", "node_modules/\n")
    install = "mkdir -p node_modules && cd node_modules && touch $(seq 600)"
    project.workflow(shell_steps("'date', always=True", "'sleep 60 &'", repr(install), "'echo $$'"))
    project.commit()
    first = await project.run()
    assert await project.run(resume=True) == first
    assert live(project) == ["date", "sleep 60 &", install]
    fresh = clone(project)
    assert await fresh.run(resume=True) == first
    assert live(fresh) == ["date", "sleep 60 &", install]


async def test_gathered_steps_resume_whatever_their_order(project, model):
    project.workflow("""
        import asyncio, os

        async def chain(flue, name):
            await asyncio.sleep(0.1 * (name == os.environ["LATE"]))
            await flue.shell(f"echo {name} >> log")
            return await flue.prompt(f"Say {name}.")

        async def run(flue):
            said = await asyncio.gather(chain(flue, "a"), chain(flue, "b"))
            return said, sorted((await flue.read("log")).split())
    """)
    model.otherwise = lambda asked: asked.task[4]
    for late in "ab":
        os.environ["LATE"] = late
        assert await project.run(resume=late == "b") == (["a", "b"], ["a", "b"])
    assert live(project) == [] and sorted((project / "log").read_text().split()) == ["a", "b"]


async def test_spending_carries_over_and_a_higher_budget_goes_on(project, model):
    project.workflow("async def run(flue): return await flue.prompt('Go.')")
    model.script(Turn(bash("true"), usage={"output_tokens": 110_000}), "Done.")
    for resume in (False, True):
        with pytest.raises(LimitError):
            await project.run(max_cost=1, resume=resume)
    assert await project.run(max_cost=2, resume=True) == "Done."
    assert len(model.requests) == 2


async def test_a_handled_refusal_is_replayed_and_an_unhandled_one_is_tried_anew(project, model):
    project.workflow("""
        from flue_client import GaveUp

        async def run(flue):
            try:
                await flue.prompt("First.")
            except GaveUp as error:
                return await flue.prompt("Second.", args={"why": error.reason})
    """)
    model.script(give_up("too hard"), give_up("still hard"), "Done.")
    with pytest.raises(GaveUp, match="still hard"):
        await project.run()
    assert await project.run(resume=True) == "Done."
    assert len(model.requests) == 3 and model.requests[-1].turn == 0


@in_place_too
async def test_a_python_step_runs_once_and_keeps_its_type(project, clone):
    os.environ["CALLS"] = str(calls := project.root.parent / "calls")
    project.workflow("""
        import datetime, os, pathlib

        def today(year) -> datetime.date:
            with open(os.environ["CALLS"], "a") as file:
                file.write("x")
            pathlib.Path(__file__).parents[2].joinpath("made").write_text("here")
            return datetime.date(year, 1, 2)

        async def run(flue):
            return (await flue.step("today", today, 2027)).year
    """)
    project.commit()
    fresh = clone(project)
    assert await project.run() == await fresh.run(resume=True) == 2027
    assert calls.read_text() == "x" and (fresh / "made").read_text() == "here"


async def test_a_result_that_no_longer_validates_is_asked_for_again(project, model):
    source = """
        from typing import Annotated
        from pydantic import AfterValidator

        def check(number):
            assert number > LEAST
            return number

        async def run(flue):
            return await flue.prompt("Count.", result=Annotated[int, AfterValidator(check)])
    """
    model.script(finish(1), finish(9))
    project.workflow(source.replace("LEAST", "0"))
    assert await project.run() == 1
    project.workflow(source.replace("LEAST", "5"))
    assert await project.run(resume=True) == 9


@in_place_too
async def test_a_secret_is_not_recorded_and_so_is_not_replayed(project):
    os.environ["DEPLOY_TOKEN"] = secret = "made-up-deploy-token"
    project.workflow("""
        import os

        async def run(flue):
            token = await flue.step("token", lambda: os.environ["DEPLOY_TOKEN"])
            await flue.write("token.txt", token)
            return token[::-1]
    """)
    assert await project.run() == await project.run(resume=True) == secret[::-1]
    assert (project / "token.txt").read_text() == secret


@in_place_too
async def test_worktrees_resume_with_their_own_changes(project, model):
    project.workflow("""
        async def run(flue):
            async with flue.worktree() as copy:
                await copy.shell("echo copy > f")
                await copy.prompt("Go.")
                return await copy.read("f")
    """)
    model.script(call("edit", path="f", old="copy", new="edited"), Fault(401), "Done.")
    with pytest.raises(ModelError):
        await project.run()
    assert await project.run(resume=True) == "edited\n"
    assert not (project / "f").exists()


async def test_a_write_like_a_replayed_one_is_still_made(project):
    steps = ["add_labels(1, 'bug')", "remove_label(1, 'bug')"]
    with FakeGitHub() as hub:
        os.environ.update(hub.env)
        hub.add_label("bug")
        issue = hub.add_issue("Broken")
        for resume in (False, True):
            calls = "".join(f"    await flue.github.{step}\n" for step in steps)
            project.workflow(f"async def run(flue):\n{calls}")
            await project.run(resume=resume)
            steps.append(steps[0])
    assert issue.labels == ["bug"] and live(project) == ["add_labels #1"]


@pytest.mark.parametrize("elsewhere", [False, True])
@in_place_too
async def test_the_runs_own_push_does_not_undo_its_checkout(project, model, clone, elsewhere):
    project.workflow("""
        async def run(flue):
            await flue.github.checkout("feature")
            for word in ("One", "Two"):
                await flue.prompt(word)
                await flue.github.push("feature", message=word)
    """)
    project.commit()
    project.git("branch", "feature")
    target = clone(project) if elsewhere else project
    model.script(bash("echo 1 >> f"), "Done.", bash("echo 2 >> f"), Fault(401), "Done.")
    with FakeGitHub() as hub:
        os.environ.update(hub.env)
        hub.seed(project.root)
        with pytest.raises(ModelError):
            await project.run()
        await target.run(resume=True)
        assert hub.read("f", "feature") == "1\n2\n" and len(model.requests) == 5


async def test_a_dry_run_stays_dry(project, model, stopped):
    project.workflow(shell_steps("'echo a >> dry; cat dry'"), "dry")
    assert await project.run("dry", dry_run=True) == "a\n"
    project.workflow(shell_steps("'echo a >> dry; cat dry'", "'cat dry dry'"), "dry")
    assert await project.run("dry", resume=True) == "a\na\n"
    assert not (project / "dry").exists()
    with pytest.raises(ConfigError, match="real run"):
        await project.run(resume=True, dry_run=True)


async def test_a_rerun_in_actions_resumes_by_itself(project, clone):
    project.workflow(shell_steps("'echo $RANDOM$RANDOM | tee f'"))
    project.commit()
    fresh = clone(project)
    os.environ.update(GITHUB_RUN_ID="77", GITHUB_RUN_ATTEMPT="1")
    first = await project.run()
    os.environ["GITHUB_RUN_ATTEMPT"] = "2"
    assert await fresh.run() == first == (fresh / "f").read_text()


async def test_replay_executes_nothing_and_shows_the_first_difference(project, model, stopped):
    run_id = project.seen(events.RunStarted)[0].run_id
    with pytest.raises(ModelError, match="401"):
        await project.run(replay=run_id)
    model.script("Two.")
    await project.run(resume=True)
    shutil.rmtree(project / ".git")
    (project / "a.txt").unlink()
    assert json.loads(project.flue("replay", run_id).stdout) == [1, "Two.", "1\n2\n"]
    assert not (project / "a.txt").exists() and len(model.requests) == 1
    project.skill("second", "Be better.")
    with pytest.raises(FlueError, match=r"skill second differs(.|\n)*-Be second(.|\n)*\+Be better"):
        await project.run(replay=run_id)


@pytest.mark.parametrize(
    "ending", ["await flue.shell(FLAKY, check=True)", "assert (await flue.shell(FLAKY)).ok"]
)
async def test_only_the_failing_command_that_ended_the_run_is_tried_again(project, ending):
    flaky = "git rev-parse -q --verify mended"
    project.workflow(f"""
        FLAKY = {flaky!r}

        async def run(flue):
            await flue.shell("exit 1")
            {ending}
    """)
    with pytest.raises((FlueError, AssertionError)):
        await project.run()
    project.git("branch", "mended")
    await project.run(resume=True)
    assert live(project) == [flaky]


async def test_a_later_tool_call_does_not_get_the_result_of_an_earlier_one(project, model):
    project.workflow("""
        async def run(flue):
            async def count():
                return (await flue.shell("echo x >> f; wc -l < f")).stdout.strip()

            return await flue.prompt("Count.", tools=[count])
    """)
    model.script(call("count"), Fault(401), call("count"), lambda asked: asked.last)
    with pytest.raises(ModelError):
        await project.run()
    assert await project.run(resume=True) == "2"


@pytest.mark.parametrize("fan_out", ["asyncio.gather(add('a'))", "flue.map(add, ['a'])"])
async def test_a_step_that_is_moved_behind_concurrent_ones_sees_their_changes(project, fan_out):
    steps = ["seen = (await flue.shell('cat f')).stdout", f"await {fan_out}"]
    for resume, expected in ((False, ""), (True, "a\n")):
        project.workflow(f"""
            import asyncio

            async def run(flue):
                async def add(name):
                    await flue.shell(f"echo {{name}} >> f")

                {steps[resume]}
                {steps[not resume]}
                return seen
        """)
        assert await project.run(resume=resume) == expected
