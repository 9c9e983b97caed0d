"""`POST /workflows/{name}` and `/runs/{id}`: starting, resuming and reading runs."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from flue_client.core.errors import ConfigError
from flue_client.report.page import POLICY, render_page
from flue_client.report.recorded import load_report, load_summary
from flue_client.server.jobs import Json, ServerJob
from flue_client.server.project import ServedProject
from flue_client.server.queue import RunQueue
from flue_client.server.requests import (
    HttpRefusal,
    answer,
    bad_argument,
    named,
    parse_object,
    read_body,
)
from flue_client.server.sql import open_store
from flue_client.store.logs import Store
from flue_client.store.runs import exported, log_of, new_run_id

T = TypeVar("T")


@dataclass
class RunRoutes:
    """The handlers of the routes that start, resume and read runs."""

    project: ServedProject
    queue: RunQueue

    async def start(self, request: Request) -> Response:
        workflow = named(request, "workflow", self.project.workflows)
        given, known = parse_object(await read_body(request)), workflow.arguments
        try:
            workflow.validate(given)
        except ConfigError as error:
            missing = [name for name in known if known[name].is_required() and name not in given]
            raise bad_argument(error, [*(given.keys() - known), *missing]) from None
        job = ServerJob(new_run_id(), workflow.name, given)
        issue = given.get("issue_number") or given.get("pr_number")
        await asyncio.to_thread(self.queue.add, job, issue=issue)
        return _accepted(request, job.run_id)

    async def resume(self, request: Request) -> Response:
        run_id = _run_id(request)
        if not (found := await asyncio.to_thread(self.queue.status, run_id)):
            raise HttpRefusal(404, f"No workflow has a run {run_id!r}.")
        if found["status"] not in ("failed", "limit"):
            raise HttpRefusal(409, f"The run is {found['status']}, so there is nothing to resume.")
        await asyncio.to_thread(self.queue.resume, run_id)
        return _accepted(request, run_id)

    async def status(self, request: Request) -> Response:
        if "text/html" in request.headers.get("accept", ""):
            return await self.report(request)
        run_id = _run_id(request)
        found = await asyncio.to_thread(self.queue.status, run_id)
        found = found or await self._from_record(run_id, _status)
        return answer({"run_id": run_id, "usage": None, "writes": None} | found)

    async def report(self, request: Request) -> Response:
        page = await self._from_record(_run_id(request), _page)
        return HTMLResponse(page, headers={"Content-Security-Policy": POLICY})

    async def record(self, request: Request) -> Response:
        lines = await self._from_record(_run_id(request), _record)
        return Response(lines, media_type="application/jsonl")

    async def _from_record(
        self, run_id: str, read: Callable[[Store, str], Coroutine[Any, Any, T]]
    ) -> T:
        def work() -> T:
            with closing(open_store(self.project.settings.database)) as store:
                if not any(store.read(log_of(run_id))):
                    raise HttpRefusal(404, f"There is no record of a run {run_id!r}.")
                return asyncio.run(read(store, run_id))

        return await asyncio.to_thread(work)


def _run_id(request: Request) -> str:
    run_id: str = request.path_params["id"]
    try:
        log_of(run_id)
    except ConfigError as error:
        raise HttpRefusal(404, str(error)) from None
    return run_id


def _accepted(request: Request, run_id: str) -> Response:
    location = f"{request.scope.get('root_path', '')}/runs/{run_id}"
    return answer({"run_id": run_id}, 202, {"Location": location})


async def _status(store: Store, run_id: str) -> Json:
    """A run's status from its record, since an agent's reply is not in the queue."""
    run = await load_summary(store, run_id)
    result, error = (run.end.result, run.end.error) if run.end else (None, None)
    return {"status": run.status, "result": result, "error": error, "usage": run.usage.as_dict()}


async def _page(store: Store, run_id: str) -> str:
    return render_page(await load_report(store, run_id))


async def _record(store: Store, run_id: str) -> bytes:
    return b"".join(exported(store, run_id))
