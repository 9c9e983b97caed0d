import itertools
import random
import shutil
import statistics
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import click
import platformdirs

from benchmarks.peers import report, sessions, trial
from benchmarks.peers.contenders import NAMES, Contender, contenders, install
from benchmarks.peers.projects import HELD_OUT, TUNING, Project
from benchmarks.peers.scenarios import TIMED, Scenario, commit_all, make_repository

SESSIONS = {"sessions": TUNING, "held-out": HELD_OUT}
SCENARIOS = [*(scenario.name for scenario in TIMED), *SESSIONS]
PROGRAMS_NEEDED = ["bwrap", "git", "ip", "unshare", "uv", "node", "npm"]
PROGRAMS_FOR_SESSIONS = ["go", "cargo", "apt-get"]

Figure = tuple[str, str, float]
"""A measure, a contender and one reading."""


@click.command()
@click.option(
    "--folder",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=platformdirs.user_cache_path("flue-client-benchmark"),
    help="Where everything is installed.",
)
@click.option("--python", default="3.15", help="The Python of flue-client and the peers.")
@click.option("--old-python", default="3.11", help="The Python of flue-client-3.11.")
@click.option("-c", "names", type=click.Choice(NAMES), multiple=True, default=NAMES)
@click.option("-s", "chosen", type=click.Choice(SCENARIOS), multiple=True, default=SCENARIOS)
@click.option("--rounds", type=click.IntRange(1), default=7, help="Timed runs of each.")
@click.option("--no-install", is_flag=True, help="Use what is there, even flue-client's wheel.")
def main(
    folder: Path,
    python: str,
    old_python: str,
    names: tuple[str, ...],
    chosen: tuple[str, ...],
    rounds: int,
    no_install: bool,
) -> None:
    """Run flue-client and its peers against one scripted server; -c and -s pick some.

    It needs Linux, bubblewrap, git, ip, unshare, uv and Node 22 or later; the sessions also
    need go, cargo and apt-get.
    """
    groups = {name: projects for name, projects in SESSIONS.items() if name in chosen}
    if not trial.is_isolated():
        needed = PROGRAMS_NEEDED + (PROGRAMS_FOR_SESSIONS if groups else [])
        if missing := [program for program in needed if not shutil.which(program)]:
            raise click.ClickException(f"Put these on the PATH first: {', '.join(missing)}.")
        if not no_install:
            install(folder, list(names), python, old_python)
        for project in itertools.chain(*groups.values()):
            sessions.record(project, folder)
        trial.restart_isolated()
    field = [contender for contender in contenders(folder) if contender.name in names]
    readings: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        make_repository(root := Path(scratch, "repository"))
        parts = [_time(one, field, root, rounds) for one in TIMED if one.name in chosen]
        parts += [_bill(name, projects, field, root, folder) for name, projects in groups.items()]
        try:
            for measure, name, reading in itertools.chain(*parts):
                readings[measure][name].append(reading)
        except trial.TrialFailed as failure:
            raise click.ClickException(str(failure)) from None
    medians = {
        measure: {name: statistics.median(values) for name, values in row.items()}
        for measure, row in readings.items()
    }
    click.echo(report.render(medians))


def _time(scenario: Scenario, field: list[Contender], root: Path, rounds: int) -> Iterator[Figure]:
    click.echo(f"{scenario.name} ...", err=True)
    # The run that is weighed also warms the disk's cache for those that are timed.
    for contender in field:
        weighed = trial.run(contender, scenario, root, weigh=True)
        yield report.PREAMBLE, contender.name, weighed.preamble_tokens()
        yield f"{scenario.name}, peak MB", contender.name, weighed.megabytes
    for seed in range(rounds):
        for contender in random.Random(seed).sample(field, len(field)):
            timed = trial.run(contender, scenario, root)
            yield f"{scenario.name}, s", contender.name, timed.seconds
            yield f"{scenario.name}, CPU s", contender.name, timed.cpu_seconds


def _bill(
    group: str, projects: list[Project], field: list[Contender], root: Path, folder: Path
) -> Iterator[Figure]:
    """Tokens are the same from run to run, so each session is run once."""
    billed: Counter[str] = Counter()
    complete: Counter[str] = Counter()
    for project in projects:
        click.echo(f"{project.name} ...", err=True)
        session = sessions.load(project, folder)
        scenario = session.stage(root)
        commit_all(root)
        for contender in field:
            done = trial.run(contender, scenario, root)
            billed[contender.name] += (tokens := done.billed_tokens())
            complete[contender.name] += session.percent_complete(done.results())
            yield f"{project.name} ({session.kilobytes} KB), tokens", contender.name, tokens
    for name, tokens in billed.items():
        yield f"{group}, mean billed tokens", name, tokens // len(projects)
        yield f"{group}, % of results complete", name, complete[name] / len(projects)


main()
