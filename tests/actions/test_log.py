import os
import re
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from flue_client import events
from flue_client.actions.log import ActionsLog
from flue_client.core.usage import Usage

HOSTILE = (
    "x\n\n::error::forged\r ::add-mask::y ##[set-output name=a]b %0A\x1b[2J</pre></td>"
    "\n\n![i](https://example.com/i.png) <img src=x>\nEOF\nstatus=done"
)


def as_the_runner_reads(log):
    """The commands that are obeyed, and the plain lines, in order."""
    seen, stopped = [], None
    for line in re.split("\r\n|\r|\n", log)[:-1]:
        found = re.match(r"\s*::([\w-]+)[^:]*::(.*)", line) or re.search(
            r"##\[([\w-]+).*?](.*)", line
        )
        if not found or stopped not in (None, found[1]):
            seen.append(line)
        elif found[1] in (stopped, "stop-commands"):
            stopped = found[2] or None
        else:
            seen.append((found[1], found[2]))
    assert stopped, "What the command prints after the run must be inert too."
    return seen


@pytest.fixture
def play(capsys, tmp_path, monkeypatch):
    def play(*happenings, result=None, error=None, status="done"):
        monkeypatch.setenv("GITHUB_OUTPUT", str(tmp_path / "output"))
        monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))
        log = ActionsLog()
        log(events.RunStarted("1", "triage", {}, "/", False))
        for event in happenings:
            log(event)
        log(events.RunFinished(status, result, error, Usage(2, 100, 20, cost=0.25), 3))
        printed = capsys.readouterr()
        assert printed.out == ""
        return as_the_runner_reads(printed.err)

    return play


def start(step, label=None, parent=None):
    return events.StepStarted("shell", label or step, {}, parent, step=step)


def end(step, error=None):
    return events.StepFinished(None, error, 1, step=step)


def test_steps_that_overlap_get_a_group_each(play):
    seen = play(
        *(start("map"), events.Note("mapping", step="map")),
        *(start("a", parent="map"), start("b", parent="map")),
        *(events.Note("a1", step="a"), events.Note("b1", step="b"), end("b", "Boom")),
        *(events.Note("a2", step="a"), end("a"), end("map")),
    )
    close = ("endgroup", "")
    assert seen[1:-1] == [
        *(("group", "shell: map"), "mapping", close),
        *(("group", "shell: a"), "a1", "a2", "Done in 1.0 s.", close),
        *(("group", "shell: b"), "b1", "Failed after 1.0 s: Boom", close),
        *(("group", "shell: map"), "Done in 1.0 s.", close),
    ]


def test_the_summary_and_the_outputs(play, tmp_path):
    seen = play(
        start("a"),
        events.ModelUsed("m", Usage(cost=0.25), step="a"),
        events.WriteFinished("k", "github", "comment", "#7", {}, None, False, step="a"),
        events.Refused("POST /x", "Allow it.", step="a"),
        end("a"),
        result={"fixed": True},
    )
    assert ("warning", "Refused: POST /x. Allow it.") in seen
    assert outputs(tmp_path) == {"status": "done", "result": '{"fixed": true}', "cost": "0.2500"}
    words = re.sub("(<[^>]+>|\n)+", " ", (tmp_path / "summary").read_text())
    for part in ("shell: a done 1.0 s $0.25", "github comment #7", "POST /x Allow it.", "fixed"):
        assert part in words


def test_a_skip_is_a_notice(play):
    assert ("notice", "A bot.") in play(status="skipped", error="A bot.")


def test_untrusted_text_stays_text(play, tmp_path):
    seen = play(
        events.Note(HOSTILE),
        events.Note(HOSTILE, warning=True),
        start("a", HOSTILE),
        events.ToolStarted("1", "bash", {"command": HOSTILE}, step="a"),
        events.Refused(HOSTILE, HOSTILE, step="a"),
        end("a", HOSTILE),
        status="failed",
        result=HOSTILE,
        error=HOSTILE,
    )
    commands = [item for item in seen if isinstance(item, tuple)]
    assert [name for name, _ in commands] == ["warning", "group", "warning", "endgroup", "error"]
    assert "%250A" in commands[-1][1]
    assert outputs(tmp_path) == {"status": "failed", "result": HOSTILE, "cost": "0.2500"}

    tags = set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.feed(MarkdownIt().render((tmp_path / "summary").read_text()))
    assert tags == {"h2", "h3", "p", "pre", "table", "tr", "th", "td", "code"}


def test_the_summary_fits_githubs_limit(play, tmp_path):
    text = '"' * 1_000
    happenings = []
    for number in map(str, range(300)):
        write = events.WriteFinished(number, "github", text, text, {}, None, False)
        refusal = events.Refused(number + text, text)
        happenings += [start(number, text), write, refusal, end(number, text)]
    play(*happenings, result=text * 2_000, error=text * 2_000)
    assert (tmp_path / "summary").stat().st_size < 2**20


def outputs(folder):
    text = (folder / "output").read_bytes().decode()
    return {name: value for name, _, value in re.findall(r"(?s)(\w+)<<(\w+)\n(.*?)\n\2\n", text)}


def test_nothing_that_the_command_prints_is_obeyed(project):
    project.workflow(f"""
        import subprocess
        async def run(flue):
            print({HOSTILE!r})
            subprocess.run(["echo", {HOSTILE!r}])
            return {HOSTILE!r}
    """)
    os.environ["GITHUB_ACTIONS"] = "true"
    done = project.flue("run", "work")
    seen = as_the_runner_reads(done.stderr + done.stdout)
    assert seen.count("::error::forged") >= 2
    assert all(isinstance(line, str) for line in seen)


def test_a_fault_before_the_run_is_an_annotation(project):
    os.environ["GITHUB_ACTIONS"] = "true"
    done = project.flue("run", "missing")
    [(name, text)] = [it for it in as_the_runner_reads(done.stderr) if isinstance(it, tuple)]
    assert (done.returncode, name, text[:20]) == (2, "error", "There is no workflow")


def test_a_map_is_one_group_and_one_row_with_its_failures(play, tmp_path):
    happenings = [start("map"), events.MapStarted(5_000, step="map")]
    for item in map(str, range(5_000)):
        inner = f"in {item}"
        happenings += [start(item, parent="map"), start(inner, parent=item)]
        happenings += [events.ToolStarted("1", "bash", {"command": "ls"}, step=inner)]
        happenings += [events.ModelUsed("m", Usage(cost=0.01), step=inner)]
        happenings += [events.Refused("POST /x", "Allow it.", step=inner), end(inner)]
        happenings += [end(item, "Boom" if item == "4321" else None)]
    seen = play(*happenings, end("map"), start("last"), end("last"))

    assert len(seen) < 25
    assert {"Item 4321 failed: Boom", "5,000 of 5,000 items, 1 failed"} <= set(seen)
    words = re.sub("(<[^>]+>|\n)+", " ", (tmp_path / "summary").read_text())
    for part in ("shell: map done 1.0 s $50.00", "item: 4321 failed: Boom", "shell: last done"):
        assert part in words


def test_a_summary_that_is_cut_keeps_the_failed_step(play, tmp_path):
    fine = [event for name in map(str, range(200)) for event in (start(name), end(name))]
    play(*fine, start("last"), end("last", "Boom"))
    assert "failed: Boom" in (tmp_path / "summary").read_text()
