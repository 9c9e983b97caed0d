"""The queue, the schedules and the recovery of a dead worker's runs, all on DBOS."""

import asyncio
import hashlib
import json
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from dbos import DBOS, EnqueueOptions, ScheduleInput, Serializer, WorkflowStatus
from dbos import error as dbos_errors
from sqlalchemy.exc import SQLAlchemyError

from flue_client.core.backoff import Backoff
from flue_client.core.errors import ConfigError, FlueError
from flue_client.server.jobs import (
    Json,
    ProcessDied,
    ServerJob,
    WorkerSettings,
    failure,
    log,
    log_ending,
    run_job,
)
from flue_client.server.sql import SqlStore, open_store
from flue_client.store.logs import Locked
from flue_client.store.runs import KEPT_DAYS

_QUEUE = "flue-runs"
# DBOS gives work only to workers of the version that queued it, and by default hashes the code.
_VERSION = "1"
_RESTARTS = Backoff(first=1, longest=30, factor=6, retries=3)
"""Before each further attempt at a run whose process died."""
_MOST_TAKEOVERS = 20
_WATCH_SECONDS = 1
_PRUNE_SECONDS = 3600


class QueueFull(FlueError):
    """The server has as many waiting runs as it accepts."""

    def __init__(self, limit: int) -> None:
        super().__init__(f"The queue is full, with {limit} waiting; try again later.")


def run_id_for(*cause: str) -> str:
    """A run's id, the same on every worker, so that one cause makes one run."""
    return hashlib.sha256(json.dumps(cause).encode()).hexdigest()[:20]


class RunQueue:
    """A worker's handle on the queue of runs. Its methods block; DBOS allows one a process."""

    def __init__(self, settings: WorkerSettings, *, concurrency: int, limit: int) -> None:
        self.alive = threading.Event()
        """Set while this worker holds the lock by which the others know that it lives."""
        self._settings = settings
        self._concurrency = concurrency
        self._limit = limit
        self._worker = uuid.uuid4().hex
        self._launched = False
        self._leaving = threading.Event()
        self._admitting = threading.Lock()

    @contextmanager
    def working(self, schedules: Iterable[tuple[str, str]]) -> Iterator[None]:
        """Take runs from the queue. A schedule is a workflow's name and a cron line."""
        watch = threading.Thread(target=asyncio.run, args=(self._watch(),), daemon=True)
        watch.start()
        try:
            self.alive.wait()
            try:
                self._launch(schedules)
            except SQLAlchemyError as error:
                reason = str(error).partition("\n")[0]
                raise ConfigError(f"The database cannot be used: {reason}") from None
            yield
        finally:
            self._launched = False
            # This cancels the runs and leaves them pending, for the next worker.
            DBOS.destroy(destroy_registry=True)
            self._leaving.set()
            watch.join()

    def add(self, job: ServerJob, *, issue: object = None) -> None:
        """Store the job, unless its id is known. Those of one issue go one at a time."""
        with self._admitting:
            if DBOS.list_workflows(workflow_ids=[job.run_id], load_input=False, load_output=False):
                return
            lane = f"issue {issue}" if issue else job.run_id
            ahead = [
                run.priority or 0 for run in self._require_room() if run.queue_partition_key == lane
            ]
            # DBOS would go by the time, which SQLite before 3.42 gives in whole seconds.
            _enqueue(job, lane, priority=max(ahead, default=0) + 1)

    def resume(self, run_id: str) -> None:
        with self._admitting:
            self._require_room()
            [found] = DBOS.list_workflows(workflow_ids=[run_id], load_input=False)
            DBOS.rewind_workflow(
                run_id, queue_name=_QUEUE, queue_partition_key=found.queue_partition_key
            )

    def status(self, run_id: str) -> Json | None:
        match DBOS.list_workflows(workflow_ids=[run_id], name="run", load_input=False):
            case [found] if found.status == "SUCCESS":
                return dict(found.output or {})
            case [found] if found.status in ("ENQUEUED", "PENDING"):
                status = "queued" if found.status == "ENQUEUED" else "running"
                return {"status": status, "result": None, "error": None}
            case [found]:
                return failure(f"The queue gave the run up: {found.error or found.status}.")
        return None

    def _require_room(self) -> list[WorkflowStatus]:
        """Raise `QueueFull`, or give the runs that have not ended."""
        runs = DBOS.list_queued_workflows(queue_name=_QUEUE, load_input=False, load_output=False)
        if sum(run.status == "ENQUEUED" for run in runs) >= self._limit:
            raise QueueFull(self._limit)
        return runs

    def _launch(self, schedules: Iterable[tuple[str, str]]) -> None:
        DBOS(
            config={
                "name": "flue",
                "system_database_url": self._settings.database,
                "application_version": _VERSION,
                "executor_id": self._worker,
                "serializer": _JsonSerializer(),
                "log_level": "WARNING",
                "sys_db_pool_size": 5,
            }
        )

        @DBOS.workflow(name="run", max_recovery_attempts=_MOST_TAKEOVERS)
        async def run(job: Json) -> Json:
            return await self._run_to_the_end(ServerJob(**job))

        tick = DBOS.workflow(name="tick")(_tick)
        DBOS.launch()
        DBOS.register_queue(
            _QUEUE,
            worker_concurrency=self._concurrency,
            partition_concurrency=1,
            polling_interval_sec=0.2,
        )
        wanted = {
            f"{name} {cron}": ScheduleInput(workflow_fn=tick, schedule=cron, context=[name, cron])
            for name, cron in schedules
        }
        DBOS.apply_schedules([{**entry, "schedule_name": key} for key, entry in wanted.items()])
        for key in {entry["schedule_name"] for entry in DBOS.list_schedules()} - wanted.keys():
            DBOS.delete_schedule(key)
        self._launched = True

    async def _run_to_the_end(self, job: ServerJob) -> Json:
        """Run a job, and resume it if its process dies.

        It takes no DBOS steps: the run's own record says what is done.
        """
        pauses, deaths = _RESTARTS.pauses(), 0
        while True:
            log.info("%s %s is running.", job.run_id, job.name)
            try:
                outcome = await run_job(self._settings, job)
            except ProcessDied as death:
                deaths += 1
                if pause := next(pauses, None):
                    log.warning("%s %s will be resumed. %s", job.run_id, job.name, death)
                    await asyncio.sleep(pause)
                    continue
                outcome = failure(f"The run died {deaths} times. {death}")
            log_ending(job, outcome)
            return outcome

    async def _watch(self) -> None:
        with closing(open_store(self._settings.database)) as store:
            while not self._leaving.is_set():
                try:
                    async with store.lock(f"workers/{self._worker}"):
                        self.alive.set()
                        await self._maintain(store)
                except Exception as error:
                    log.warning("The database failed: %s", str(error).partition("\n")[0])
                    self.alive.clear()
                    self._leaving.wait(5 * _WATCH_SECONDS)

    async def _maintain(self, store: SqlStore) -> None:
        next_pruning = time.monotonic()
        while not self._leaving.wait(_WATCH_SECONDS):
            store.ping()
            # A fault in DBOS's own connections is no reason to give up the lock.
            with suppress(SQLAlchemyError):
                if self._launched:
                    await self._take_over(store)
                if self._launched and time.monotonic() > next_pruning:
                    next_pruning += _PRUNE_SECONDS
                    await asyncio.to_thread(_prune)

    async def _take_over(self, store: SqlStore) -> None:
        """Queue a dead worker's runs again. DBOS does not notice a death, but its lock is free."""
        pending = await asyncio.to_thread(DBOS.list_workflows, status="PENDING", load_input=False)
        for worker in {run.executor_id for run in pending if run.executor_id} - {self._worker}:
            with suppress(Locked):
                async with store.lock(f"workers/{worker}", wait=False):
                    if runs := await asyncio.to_thread(DBOS.recover_workflows, [worker]):
                        log.info("A worker is gone; its runs go back in the queue: %d.", len(runs))


def _enqueue(job: ServerJob, lane: str, *, priority: int = 1, alone: bool = False) -> None:
    options = EnqueueOptions(
        workflow_name="run", queue_name=_QUEUE, workflow_id=job.run_id, queue_partition_key=lane
    )
    options["priority"] = priority
    if alone:
        options["deduplication_id"] = lane
    DBOS.enqueue_workflow_with_options(options, vars(job))


def _tick(when: datetime, schedule: Any) -> None:
    name, cron = schedule
    job = ServerJob(run_id_for(name, cron, str(when)), name, event=("schedule", {"schedule": cron}))
    try:
        _enqueue(job, f"schedule {name} {cron}", alone=True)
    except dbos_errors.DBOSQueueDeduplicatedError:
        log.warning("%s misses its turn at %s, since its last run has not ended.", name, when)


def _prune() -> None:
    before = (datetime.now(UTC) - timedelta(days=KEPT_DAYS)).isoformat()
    while old := DBOS.list_workflows(
        completed_before=before, limit=500, load_input=False, load_output=False
    ):
        DBOS.delete_workflows([run.workflow_id for run in old])


class _JsonSerializer(Serializer):
    """JSON in place of pickle, with which whoever can write to the database could run code."""

    def name(self) -> str:
        return "flue_json"

    def serialize(self, data: Any) -> str:
        return json.dumps(data, default=str)

    def deserialize(self, serialized_data: str) -> Any:
        return json.loads(serialized_data)
