"""What a job does before and after the run: `python -m flue_client.actions prepare|finish`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from flue_client.actions import records
from flue_client.actions.commands import command, set_outputs
from flue_client.core.folders import home
from flue_client.github.event import load_event
from flue_client.sandbox.backends import bubblewrap

_APT = ("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-o", "DPkg::Lock::Timeout=60")
_INSTALL = (*_APT, "install", "--yes", "--no-install-recommends", "bubblewrap")


def prepare() -> None:
    _ready_bubblewrap()
    if os.environ.get("GITHUB_RUN_ATTEMPT", "1") != "1" and not records.unpack(_key()):
        print(
            command(
                "notice", "No record of an earlier attempt could be opened, so this starts anew."
            )
        )


def finish() -> None:
    if (home() / "conversations").is_dir():
        set_outputs(conversations="true")
    if not any(home().glob("runs/*")):
        return
    event = load_event(None)
    private = bool(event and event.payload.get("repository", {}).get("private"))
    if os.environ.get("OUTCOME") != "success":
        if _key() or private:
            set_outputs(record=str(records.pack(_key())))
        else:
            remedy = "name any long random secret in the setting ci.secrets"
            print(command("warning", f"The record is not kept, as all could read it; {remedy}."))
    if os.environ.get("REPORT", "").lower() == "true" or (private and not os.environ.get("REPORT")):
        _write_report()


def _key() -> str:
    return os.environ.get("RECORD_KEY", "").strip()


def _write_report() -> None:
    page = home().with_name("report.html")
    show = [str(Path(sys.executable).with_name("flue")), "show", "--html", str(page)]
    done = subprocess.run(show, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        print(command("warning", f"There is no report: {done.stderr.strip()}"))
    else:
        set_outputs(report=str(page))


def _ready_bubblewrap() -> None:
    """Set up bubblewrap on a throwaway runner. If that fails, the run says what to do."""
    if os.environ.get("RUNNER_ENVIRONMENT") != "github-hosted" or not shutil.which("apt-get"):
        return
    if not shutil.which("bwrap") and not _as_root(*_INSTALL):
        _as_root(*_APT, "update")
        _as_root(*_INSTALL)
    if bubblewrap.problem():
        # Ubuntu keeps programs without an AppArmor profile from making user namespaces.
        _as_root("sysctl", "-qw", "kernel.apparmor_restrict_unprivileged_userns=0")


def _as_root(*arguments: str) -> bool:
    sudo = ["sudo", "-n"] if shutil.which("sudo") else ["env"]
    return not subprocess.run([*sudo, *arguments], stdin=subprocess.DEVNULL, check=False).returncode


if __name__ == "__main__":
    {"prepare": prepare, "finish": finish}[sys.argv[1]]()
