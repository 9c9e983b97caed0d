import random
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import click
import platformdirs

from benchmarks.peers import report, trial
from benchmarks.peers.contenders import NAMES, Contender, contenders, install
from benchmarks.peers.scenarios import TIMED, Scenario, make_repository

SCENARIOS = [scenario.name for scenario in TIMED]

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

    It needs Linux, bubblewrap, git, ip, unshare, uv, and Node 22 or later.
    """
    if not trial.is_isolated():
        if not no_install:
            install(folder, list(names), python, old_python)
        trial.restart_isolated()
    field = [contender for contender in contenders(folder) if contender.name in names]
    readings: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        make_repository(root := Path(scratch, "repository"))
        try:
            for scenario in TIMED:
                if scenario.name in chosen:
                    for measure, name, reading in _time(scenario, field, root, rounds):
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


main()
