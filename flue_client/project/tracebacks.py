"""Errors as the author of a workflow wants to see them: with their frames, not ours."""

import asyncio
import traceback
from pathlib import Path

from flue_client.core.errors import as_flue_error
from flue_client.project.layout import shown

_MACHINERY = (str(Path(__file__).parents[1]), str(Path(asyncio.__file__).parent), "<frozen ")


def describe(error: BaseException) -> str:
    """The error in one sentence."""
    if isinstance(error, BaseExceptionGroup):
        return describe(error.exceptions[0])
    if known := as_flue_error(error):
        return str(known)
    if not isinstance(error, Exception | SystemExit):
        return "Interrupted."
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def location(error: BaseException, root: Path) -> str | None:
    """The innermost `file:line` in .flue/, or else in any code that is not ours."""
    frames = _own(traceback.extract_tb(error.__traceback__))
    places = [(frame.filename, frame.lineno) for frame in frames]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
    in_project = [place for place in places if "/.flue/" in place[0]]
    for file, line in (in_project or places)[-1:]:
        return f"{shown(Path(file), root)}:{line}"
    return None


def user_traceback(error: BaseException) -> str:
    """A traceback of the user's frames; or of all, if the fault is in none of theirs."""
    report = traceback.TracebackException.from_exception(error)
    pending = [report] if _own(report.stack) or report.exceptions else []
    while pending:
        part = pending.pop()
        part.stack = _own(part.stack)
        pending += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
    return "".join(report.format()).rstrip()


def _own(frames: traceback.StackSummary) -> traceback.StackSummary:
    theirs = (
        frame
        for frame in frames
        if not frame.filename.startswith(_MACHINERY)
        and not frame.filename.endswith("contextlib.py")
    )
    return traceback.StackSummary.from_list(list(theirs))
