"""Training runs: ask for one, and see how they ended."""

from typing import Annotated

from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from app.http.access import Need
from app.http.models import Newest
from app.http.routing import Call, Routes
from app.status import TrainingRun
from store.runs import Cause, find_run, queue_run, recent_runs

routes = Routes("Training")

RunId = Annotated[int, Field(ge=1, lt=2**63)]


class RunList(BaseModel):
    runs: list[TrainingRun]


@routes.post("/training-runs", need=Need.ADMIN, status=202, reply=TrainingRun)
async def queue_training(call: Call) -> TrainingRun:
    """Queue a run for the worker. If one is waiting already, that one is returned."""
    return TrainingRun.of(await call.service.run(queue_run, call.service.database, Cause.REQUEST))


@routes.get("/training-runs", need=Need.ADMIN, reply=RunList)
async def list_training_runs(call: Call, query: Newest) -> RunList:
    """The latest runs, newest first."""
    records = await call.service.run(recent_runs, call.service.database, query.limit)
    return RunList(runs=[TrainingRun.of(record) for record in records])


@routes.get("/training-runs/{run_id}", need=Need.ADMIN, reply=TrainingRun)
async def show_training_run(call: Call, run_id: RunId) -> TrainingRun:
    """One run, with its status, duration and error."""
    record = await call.service.run(find_run, call.service.database, run_id)
    if record is None:
        raise HTTPException(404, "No training run has that id.")
    return TrainingRun.of(record)
