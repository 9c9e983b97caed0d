"""Shortens long output for the model: the failures, the end and the start stay."""

import itertools
import re
from collections.abc import Iterable, Iterator

OUTPUT_CHARACTERS = 6000
LONGEST_LINE = 400

# From the surest sign of a failure to the weakest.
_SIGNS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"^(?:FAILED |ERROR[ :]|FAIL\b|E  |_{3,} .+ _{3,}$|\s*--- FAIL|\s*[●✕✗] (?!Console)|not ok"
        r"|thread .+ panicked|panic:|---- .+ ----$|error(?:\[\w+\])?:|[\w.]*(?:Error|Exception)\b)",
        r"FAILED|\b(?:[Ee]rror|fatal):|Traceback|[Aa]ssertion",
    )
]
_CONTEXT = (1, -1, 2, 3, -2, 4, 5, -3, 6, 7, 8, 9, 10)
_VARYING = re.compile(r"\d+")
_PASSED = re.compile(r"\bPASS(?:ED)?\b|\.\.\. ok$|^\s*(?:✓|ok |=== (?:RUN|PAUSE|CONT))")


def shorten(text: str, saved_at: str, limit: int = OUTPUT_CHARACTERS) -> str:
    """A selection of lines, with the numbers of those left out, for a text past the limit."""
    lines = text.split("\n")
    chosen = _Selection(lines)
    chosen.fill(range(len(lines) - 1, -1, -1), until=limit * 0.25)
    failures = list(_failures(text, lines))
    chosen.add(failures, until=limit * 0.6)
    chosen.add(_around(failures, lines, chosen), until=limit * 0.9)
    chosen.fill(range(len(lines)), until=limit * (1 if not failures else 0.4), least=limit * 0.1)
    return f"{chosen.render()}\n[cut from {len(lines)} lines; read or grep all of it at {saved_at}]"


def _failures(text: str, lines: list[str]) -> Iterator[int]:
    """The numbers of lines that look like failures, with two at most of any one shape."""
    seen: dict[str, int] = {}
    for sign in _SIGNS:
        number, position = 0, 0
        for match in itertools.islice(sign.finditer(text), 20_000):
            number += text.count("\n", position, match.end())
            position = match.end()
            shape = _shape(lines[number])
            seen[shape] = seen.get(shape, 0) + 1
            if seen[shape] <= 2 and shape != "passed":
                yield number


def _around(failures: list[int], lines: list[str], chosen: "_Selection") -> Iterator[int]:
    """The first few failures get their whole context; the others get the nearest lines first."""
    failures = [number for number in failures if number in chosen.numbers]
    nearby = itertools.chain(
        (number + distance for number in failures[:3] for distance in _CONTEXT),
        (number + distance for distance in _CONTEXT for number in failures[3:]),
    )
    return (n for n in nearby if 0 <= n < len(lines) and _shape(lines[n]) != "passed")


def _shape(line: str) -> str:
    line = line[:LONGEST_LINE]
    return "passed" if _PASSED.search(line) else _VARYING.sub("0", line)


class _Selection:
    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._size = 0
        self.numbers: set[int] = set()

    def add(self, numbers: Iterable[int], until: float) -> None:
        for number in numbers:
            if self._size >= until:
                return
            if number not in self.numbers:
                alone = not {number - 1, number + 1} & self.numbers
                self._size += min(len(self._lines[number]), LONGEST_LINE) + (20 if alone else 1)
                self.numbers.add(number)

    def fill(self, numbers: range, until: float, least: float = 0) -> None:
        """Take lines in order, folding each run of like lines to its first three."""
        runs = itertools.groupby(numbers[:2000], lambda number: _shape(self._lines[number]))
        folded = (number for _, run in runs for number in itertools.islice(run, 3))
        self.add(folded, max(until, self._size + least))

    def render(self) -> str:
        shown, expected = [], 0
        for number in sorted(self.numbers):
            if number > expected:
                shown.append(f"[lines {expected + 1}-{number} cut]")
            line = self._lines[number]
            half = LONGEST_LINE // 2
            cut = f"{line[:half]}[{len(line) - 2 * half} characters cut]{line[-half:]}"
            shown.append(line if len(line) <= LONGEST_LINE else cut)
            expected = number + 1
        return "\n".join(shown)
