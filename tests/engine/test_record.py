import errno
import os
import time
import zlib
from pathlib import Path

import pytest

from flue_client import ConfigError, FlueError, events
from flue_client.store.logs import FileStore, Locked
from flue_client.testing import bash

ECHO = "async def run(flue): return (await flue.shell('echo $RANDOM$RANDOM')).stdout"


def journal(project):
    run_id = project.seen(events.RunStarted)[0].run_id
    return Path(os.environ["FLUE_HOME"], "runs", run_id, "journal.jsonl")


async def test_the_record_is_private_and_holds_no_secret(project, model):
    os.environ["DEPLOY_TOKEN"] = secret = "made-up-deploy-token"
    project.workflow("""
        async def run(flue, token: str):
            await flue.write("token.txt", token)
            await flue.write("plain.txt", "plain")
            return await flue.prompt("Look.")
    """)
    project.commit()
    model.script(bash("seq 9000; cat token.txt"), "Done.")
    await project.run(args={"token": secret})
    folder = journal(project).parent
    text = journal(project).read_text()
    assert folder.stat().st_mode & 0o077 == 0
    assert secret not in text and "\\n4500\\n" in text
    assert [zlib.decompress(blob.read_bytes()) for blob in folder.glob("blobs/*")] == [b"plain"]
    with pytest.raises(ConfigError, match="token holds a secret"):
        await project.run(resume=True)
    assert await project.run(resume=True, args={"token": secret}) == "Done."


async def test_it_grows_with_the_run_and_not_with_its_square(project, model):
    project.workflow("async def run(flue): return await flue.prompt('Go.')")
    sizes = []
    for turns in (10, 100):
        model.script(*[bash("seq 100")] * turns, "Done.")
        await project.run()
        sizes.append(journal(project).stat().st_size)
    assert sizes[1] < 10 * sizes[0]


async def test_a_call_of_unknown_outcome_is_reported_and_not_repeated(project, model):
    os.environ["FLUE_SANDBOX"] = "none"
    project.workflow("async def run(flue): return await flue.prompt('Go.')")
    model.script(bash("echo once >> ../outside"), "Done.", lambda asked: str(asked.results))
    await project.run()
    text = journal(project).read_text()
    journal(project).write_text(text[: text.index("\n", text.index("ToolStarted")) + 1])
    assert "outcome is unknown" in await project.run(resume=True)
    assert (project / "../outside").read_text() == "once\n"


async def test_a_torn_line_is_tolerated(project):
    project.workflow(ECHO)
    first = await project.run()
    os.truncate(journal(project), journal(project).stat().st_size - 9)
    assert await project.run(resume=True) == await project.run(resume=True) == first


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [('"format":1', '"format":2', "upgrade flue"), ('"StepStarted"', "??", "damaged at line 4")],
)
async def test_a_newer_or_damaged_record_is_refused(project, old, new, said):
    project.workflow(ECHO)
    await project.run()
    file = journal(project)
    file.write_text(changed := file.read_text().replace(old, new))
    with pytest.raises(ConfigError, match=said):
        await project.run(resume=file.parent.name)
    assert file.read_text() == changed


async def test_a_full_disk_stops_the_run(project, tmp_path):
    class Filling(FileStore):
        def append(self, log, entry):
            if b"second" in entry:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            super().append(log, entry)

    project.workflow("""
        async def run(flue):
            for name in ("first", "second", "third"):
                try:
                    await flue.write(name, "")
                except Exception as error:
                    last = error
            raise last
    """)
    with pytest.raises(FlueError, match="No space left on device"):
        await project.run(store=Filling(tmp_path / "store"))
    assert [end.error for end in project.seen(events.StepFinished)] == [None]
    assert not (project / "first").exists()


async def test_two_resumes_cannot_both_proceed(project, clone):
    project.workflow("""
        import asyncio, os

        async def run(flue):
            await asyncio.sleep(int(os.environ.get("NAP", 0)))
    """)
    project.commit()
    await project.run()
    with project.start("run", "work", "--resume", env=os.environ | {"NAP": "600"}) as first:
        assert "work" in first.stderr.readline()
        with pytest.raises(ConfigError, match="running in another process"):
            await clone(project).run(resume=True)
        first.terminate()


async def test_a_lock_that_is_about_to_be_freed_does_not_refuse_a_resume(project):
    class Lingering(FileStore):
        refusals = 1

        def lock(self, log, *, wait=True):
            self.refusals -= 1
            if self.refusals >= 0:
                raise Locked(log)
            return super().lock(log, wait=wait)

    project.workflow(ECHO)
    first = await project.run()
    assert await project.run(resume=True, store=Lingering(Path(os.environ["FLUE_HOME"]))) == first


async def test_old_records_are_pruned(project):
    project.workflow(ECHO)
    kept = {}
    for days in (29, 31):
        await project.run()
        os.utime(kept.setdefault(days, journal(project)), (0, time.time() - days * 86_400))
    await project.run()
    assert kept[29].exists() and not kept[31].parent.exists()


async def test_snapshots_leave_the_users_git_state_alone(project):
    project.workflow("async def run(flue): await flue.shell('echo a > new; echo b >> README.md')")

    def state():
        return {path: path.read_bytes() for path in (project / ".git").rglob("*") if path.is_file()}

    before = state()
    await project.run()
    assert state() == before
    (change,) = project.seen(events.CheckoutChanged)
    assert sorted(change.versions) == ["README.md", "new"] and "+b" in change.diff


async def test_a_plain_folder_resumes(project, tmp_path):
    plain = type(project)(tmp_path / "plain")
    plain.workflow("async def run(flue): await flue.shell('echo a >> f')")
    await plain.run()
    assert plain.flue("undo").returncode == 0 and not (plain / "f").exists()
    await plain.run(resume=True)
    assert (plain / "f").read_text() == "a\n"
    assert plain.seen(events.StepFinished)[0].replayed
