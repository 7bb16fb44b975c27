"""The state of an installation, as the status route, the metrics and `nextbuy doctor` report it."""

from datetime import UTC, datetime
from typing import Any, Self

from pydantic import BaseModel, Field

from app.settings import Settings
from engine.events import SECOND, now
from store.heartbeat import worker_is_alive
from store.registry import ModelRecord, Registry
from store.runs import UNFINISHED, RunRecord, RunStatus, latest_run
from training.schedule import Schedule


class ModelSummary(BaseModel):
    version: str = Field(examples=["20261103T020000Z"])
    state: str = Field(description="live, stored, refused or pruned.")
    pinned: bool = Field(description="A rollback holds this model live until it is released.")
    created_at: datetime
    predecessor: str | None = Field(description="The model it replaced, where a rollback leads.")
    refusal: str | None = Field(description="Why the gate refused it.")
    users_erased: bool = Field(description="Its per-user embeddings were removed after a user's deletion.")

    @classmethod
    def of(cls, record: ModelRecord) -> Self:
        return cls.model_validate(
            vars(record) | {"created_at": as_time(record.created_at), "report": record.report}
        )


class ModelDetails(ModelSummary):
    report: dict[str, Any] = Field(
        description="Accuracy, curves, the gate's verdict and the training window."
    )


class TrainingRun(BaseModel):
    id: int
    cause: str = Field(description="command, request, schedule, first_model or retry.")
    status: RunStatus
    queued_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    seconds: float | None
    version: str | None
    detail: str | None = Field(description="Why it was refused or skipped, or how it failed.")

    @classmethod
    def of(cls, record: RunRecord) -> Self:
        moments = {name: getattr(record, name) for name in ("queued_at", "started_at", "finished_at")}
        times = {name: as_time(moment) for name, moment in moments.items() if moment is not None}
        return cls.model_validate(vars(record) | times | {"seconds": record.seconds})


class Status(BaseModel):
    live_model: ModelSummary | None
    last_run: TrainingRun | None = Field(description="The newest run that has ended.")
    current_run: TrainingRun | None = Field(description="The run that is running, or else queued.")
    worker_alive: bool = Field(description="Whether a worker, or a server that trains, was seen lately.")
    next_training_at: datetime


def read_status(settings: Settings, registry: Registry) -> Status:
    database = registry.database
    live = registry.live()
    last = latest_run(database, *(status for status in RunStatus if status not in UNFINISHED))
    current = latest_run(database, RunStatus.RUNNING) or latest_run(database, RunStatus.QUEUED)
    return Status(
        live_model=ModelSummary.of(live) if live else None,
        last_run=TrainingRun.of(last) if last else None,
        current_run=TrainingRun.of(current) if current else None,
        worker_alive=worker_is_alive(database),
        next_training_at=as_time(Schedule(settings.train_schedule, settings.train_timezone).after(now())),
    )


def as_time(moment: int) -> datetime:
    return datetime.fromtimestamp(moment // SECOND, UTC)
