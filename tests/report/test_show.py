import json
import os
import re
import shutil

import pytest

from flue_client import FlueError, GaveUp
from flue_client.testing import FakeGitHub, Turn, bash, call, give_up

HOSTILE = (
    '</pre><script>alert(1)</script><img src=x onerror="x">\x1b]0;title\x07\x1b[31m{{ 7 * 7 }}'
)


async def test_a_run_is_shown_with_its_steps_writes_changes_and_result(project, model, page):
    project.workflow("""
        async def run(flue, issue_number: int):
            await flue.shell("echo checked; exit 3")
            answer = await flue.prompt("Mend the readme.")
            await flue.github.comment(issue_number, answer)
            flue.log("All posted")
            return {"answer": answer}
    """)
    edit = bash("echo '# Gadgets' > README.md; echo new > 'a b.txt'; echo $((6 * 7))")
    model.script(["Looking.", edit], call("read", path="missing.txt"), "Renamed it.")
    with FakeGitHub() as github:
        os.environ.update(github.env)
        github.add_issue("Wrong name")
        await project.run(args={"issue_number": 1})

    text = project.flue("show").stdout
    assert re.match(r"work, run \S+: done\nStarted .* tokens, \d+% cached, \$0\.\d+\n", text)
    assert "✓ shell echo checked; exit 3 (exit 3, " in text
    assert "Writes\n    github comment" in text
    assert "Changes\n    README.md +1 -1\n    a b.txt +1 -0\n" in text
    assert "Looking." not in text
    full = project.flue("show", "--full").stdout
    assert re.search(r"Turn 1\n +Looking.\n +> bash .*\n +42\n", full) and "+# Gadgets" in full

    shown = page().text
    assert "Requests 3" in shown["header"] and "Writes 1" in shown["header"]
    for part in ("stdout checked", "Turn 1 Looking. bash echo", " 42 ", "Turn 3 Renamed it."):
        assert part in shown["steps"]
    assert "body Renamed it." in shown["writes"]
    assert "-# Widgets +# Gadgets" in shown["changes"]
    assert shown["result"] == "Result answer Renamed it."
    assert re.fullmatch(r"Log All posted Your checkout lacks .*`flue apply \S+` .*", shown["log"])


async def test_all_run_text_stays_text(project, model, page):
    project.workflow("""
        async def run(flue, text: str):
            flue.log(text)
            await flue.write("<b>.txt", text)
            await flue.step(text, lambda: {text: text})
            await flue.prompt(text)
    """)
    model.script([HOSTILE, call("grep", pattern=HOSTILE, **{HOSTILE: 1})], give_up(HOSTILE))
    with pytest.raises(GaveUp):
        await project.run(args={"text": HOSTILE})

    shown = page()
    assert not {tag for tag, _ in shown.tags} & {"script", "img", "link", "iframe"}
    assert all(link["href"].startswith("#") for tag, link in shown.tags if tag == "a")
    assert any("default-src 'none'" in each.get("content", "") for _, each in shown.tags)
    for section in ("arguments", "error", "steps", "changes", "log"):
        assert "<script>alert(1)</script>" in shown.text[section]
        assert "{{ 7 * 7 }}" in shown.text[section]
    for command in (["show"], ["show", "--full"], ["runs"]):
        text = project.flue(*command).stdout
        assert "<script>" in text and not re.search(r"[\x00-\x09\x0b-\x1f]", text)


async def test_a_resumed_run_is_one_report_that_keeps_what_was_paid_for(project, model, page):
    source = """
        async def run(flue):
            await flue.prompt("Diagnose.")
            await flue.prompt("Mend{}.")
            await flue.shell("echo one > one.txt")
            assert {}
    """
    model.otherwise = lambda _: Turn("Done.", usage={"output_tokens": 1000})
    project.workflow(source.format("", False))
    with pytest.raises(AssertionError):
        await project.run()
    project.workflow(source.format(" it well", True))
    await project.run(resume=True)

    text = project.flue("show").stdout
    assert ": done\n" in text and "2 attempts" in text
    steps = re.findall(r"^    (\S) (\w+ .*?) \((replayed|discarded)?", text, re.MULTILINE)
    assert steps.count(("✓", "prompt Diagnose.", "replayed")) == 1
    assert ("↺", "shell echo one > one.txt", "discarded") in steps
    assert steps[-2:] == [("✓", "prompt Mend it well.", ""), ("✓", "shell echo one > one.txt", "")]
    assert "one.txt +1 -0 (discarded)\n    one.txt +1 -0\n" in text
    [run] = json.loads(project.flue("runs", "--json").stdout)
    assert run["usage"]["output_tokens"] == 3000
    assert re.search(r"Attempt 1, .*: failed .* Attempt 2, .*: done", page().text["steps"])


async def test_an_interrupted_conversation_is_one_transcript(project, model, page):
    project.workflow("async def run(flue): return await flue.prompt('Work.')")
    model.script(bash("echo before"))
    with pytest.raises(FlueError):
        await project.run()
    model.script("After.")
    await project.run(resume=True)

    steps = page().text["steps"]
    assert steps.count("prompt Work.") == 1
    assert re.search(r"Turn 1 bash echo before .* Turn 2 After\.", steps)


async def test_a_long_map_is_folded_and_its_failures_stand_out(project, page):
    project.workflow("""
        async def run(flue):
            async def check(number):
                assert number != 123, "A bad one"
            await flue.map(check, range(250), return_exceptions=True)
    """)
    await project.run()

    text = project.flue("show").stdout
    assert "A bad one" in text and "and 244 more" in text
    assert project.flue("show", "--full").stdout.count(" item ") == 250
    steps = page().text["steps"]
    assert "101 to 200 1 failed" in steps and "201 to 250" in steps


@pytest.mark.skipif(not shutil.which("gh"), reason="gh is not installed")
async def test_a_dry_run_shows_what_it_held_back_and_what_was_refused(project, page):
    project.workflow("""
        async def run(flue):
            await flue.github.comment(1, "Not yet")
            await flue.shell("gh api -X DELETE repos/acme/widgets/labels/bug")
    """)
    with FakeGitHub() as github:
        os.environ.update(github.env)
        github.add_issue("Wrong name")
        await project.run(dry_run=True)

    text = project.flue("show").stdout
    assert re.search(
        r"Held back\n    github comment .*\n(        .*\n)*        body: Not yet", text
    )
    assert re.search(r"Refusals\n    .*DELETE .*/labels/bug", text)
    shown = page().text
    assert "held back" in shown["writes"] and "/labels/bug" in shown["refusals"]


async def test_an_exported_record_replays(project, model, tmp_path):
    project.workflow("async def run(flue): return await flue.prompt('Greet.')")
    model.script("Hello.")
    await project.run(run_id="greeting")

    assert project.flue("show", "greet", "--export", tmp_path / "run.jsonl").returncode == 0
    assert await project.run(replay=tmp_path / "run.jsonl") == "Hello."
    assert len(model.requests) == 1


async def test_a_missing_run_or_folder_is_named(project, tmp_path):
    done = project.flue("show", "--html", tmp_path / "report.html")
    assert (done.returncode, done.stderr) == (2, "Error: No run has been recorded yet.\n")
    assert not (tmp_path / "report.html").exists()

    project.workflow("async def run(flue): pass")
    await project.run()
    done = project.flue("show", "--html", "nowhere/report.html")
    assert done.returncode and "nowhere/report.html" in done.stderr
    assert len(done.stderr.splitlines()) == 1
