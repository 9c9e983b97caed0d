"""The outcome of a command."""

from dataclasses import dataclass

from flue_client.core.terminal import as_displayed, one_line


@dataclass(frozen=True)
class ShellResult:
    """What a command printed, and how it ended."""

    stdout: str
    stderr: str
    exit_code: int
    timed_out: bool = False
    left_running: bool = False
    """Whether a process that it started, such as `server &`, outlived it."""

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and not self.timed_out


def describe_failure(command: str, result: ShellResult) -> str:
    """One sentence, with the end of what the command printed."""
    outcome = "timed out" if result.timed_out else f"exited with {result.exit_code}"
    last_lines = as_displayed((result.stderr.strip() or result.stdout)[-2000:]).splitlines()[-3:]
    said = one_line(" ".join(last_lines), 400)
    return f"`{one_line(command)}` {outcome}{f': {said}' if said else '.'}"
