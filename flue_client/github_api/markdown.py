"""Where the code is in Markdown, so that the prose can be changed and the code left alone."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_LINE_END = re.compile(r"\r\n?|\n")
_FOOTNOTE = re.compile(r"\[\^[^\]\s]{1,100}\]:")


def change_prose(text: str, change: Callable[[int, int], str]) -> str:
    """The text with `change(start, end)` in place of each stretch that is not code."""
    parts, done = [], 0
    for start, end in _code(text):
        parts += [change(done, start), text[start:end]]
        done = end
    return "".join([*parts, change(done, len(text))])


def close_fence(text: str) -> str:
    """The text with its last code block closed, so that what follows is not swallowed."""
    if "```" not in text and "~~~" not in text:
        return text
    last = _parser().parse(f"{text}\n\nmore")[-1]
    if last.type != "fence":
        return text
    return text + ("" if text.endswith("\n") else "\n") + last.markup


def _code(text: str) -> Iterator[tuple[int, int]]:
    lines = [0, *(end.end() for end in _LINE_END.finditer(text)), len(text)]
    ticks = [tick.start() for tick in re.finditer("`", text)]
    # To GitHub, what is indented under a footnote is prose.
    blocks = ("fence",) if _FOOTNOTE.search(text) else ("fence", "code_block")
    passed = 0
    for token in _parser().parse(text):
        if token.map and token.type in blocks:
            yield lines[token.map[0]], lines[token.map[1]]
        elif token.map and token.type == "inline":
            # A paragraph's content lacks its indents and quote marks, but has all its backticks.
            passed = max(passed, bisect_left(ticks, lines[token.map[0]]))
            for first, last in _code_spans(token):
                yield ticks[passed + first], ticks[passed + last] + 1
            passed += token.content.count("`")


def _code_spans(paragraph: Token) -> Iterator[tuple[int, int]]:
    """Which of the paragraph's backticks is the first of each code span, and which the last."""
    done = counted = 0
    for child in paragraph.children or ():
        if child.type == "code_inline":
            start, end = child.meta["span"]
            before = paragraph.content[done:start]
            word = re.split(r"\s", before)[-1]
            if "://" in word or "www." in word:
                return  # GitHub takes this backtick for a part of the link.
            first = counted + before.count("`")
            done, counted = end, first + paragraph.content.count("`", start, end)
            yield first, counted - 1


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline, backtick

    def located_backtick(state: StateInline, silent: bool) -> bool:
        start, known = state.pos, len(state.tokens)
        matched = backtick(state, silent)
        if len(state.tokens) > known:
            state.tokens[-1].meta["span"] = (start, state.pos)
        return matched

    parser = MarkdownIt("commonmark").enable("table")
    parser.inline.ruler.at("backticks", located_backtick)
    return parser
