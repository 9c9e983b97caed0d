"""The pytest plugin. Every pytest run loads this file, so all else is imported by the fixture."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from flue_client.testing.bench import Bench
    from flue_client.testing.source import Source

_SOURCES: pytest.StashKey[dict[object, Source]] = pytest.StashKey()
_NO_SANDBOX = "flue_without_sandbox"


def pytest_configure(config: pytest.Config) -> None:
    line = "flue(files=[...]): copy only these paths, besides workflows and skills, for the test."
    config.addinivalue_line("markers", line)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    # Reports, unlike the stash, also arrive from the workers of pytest-xdist.
    reports = (it for each in terminalreporter.stats.values() for it in each)
    notes = (dict(getattr(report, "user_properties", ())).get(_NO_SANDBOX) for report in reports)
    if cause := next(filter(None, notes), None):
        terminalreporter.write_line(f"Workflows ran without a sandbox: {cause}.", yellow=True)


@pytest.fixture
def flue(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Bench]:
    """Runs this repository's workflows on a copy, with a fake GitHub and a scripted model."""
    from flue_client.project.layout import find_root
    from flue_client.testing.bench import Bench
    from flue_client.testing.github import FakeGitHub
    from flue_client.testing.offline import why_no_sandbox
    from flue_client.testing.source import Source

    marker = request.node.get_closest_marker("flue")
    files = _marked_files(*marker.args, **marker.kwargs) if marker else None
    root, sources = find_root(request.path.parent), request.config.stash.setdefault(_SOURCES, {})
    if (root, files) not in sources:
        sources[root, files] = Source(root, tmp_path_factory.mktemp("flue-source"), files)
    if cause := why_no_sandbox():
        request.node.user_properties.append((_NO_SANDBOX, cause))
    with FakeGitHub() as github:
        folder = tmp_path_factory.mktemp("flue")
        yield Bench(sources[root, files], github, folder, records=request.path.parent)


def _marked_files(files: str | list[str]) -> tuple[str, ...]:
    return (files,) if isinstance(files, str) else tuple(files)
