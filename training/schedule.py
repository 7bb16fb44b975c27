"""When to train. Every answer comes from the database, so any worker gives the same one after any restart."""

from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from croniter import croniter

from engine.events import MINUTE, SECOND
from store.database import Database
from store.registry import ModelRecord
from store.runs import Cause, RunRecord, RunStatus, latest_run, recent_runs
from store.schema.catalogue import items
from store.schema.log import events, head, trend_checkpoint

RETRY_DELAYS = (MINUTE, 15 * MINUTE, 120 * MINUTE)  # after these, the schedule tries again
# Posted events; the catalogue; merges and deletions; imports, their undoing and retention.
POSITIONS_OF_CHANGES = (events.c.id, items.c.revision, head.c.last_fence, trend_checkpoint.c.revision)


@dataclass(frozen=True)
class Schedule:
    """A cron expression in a time zone."""

    cron: str
    zone: ZoneInfo

    def after(self, moment: int) -> int:
        """The first scheduled moment that is later than this one."""
        start = datetime.fromtimestamp(moment // SECOND, self.zone)
        # By the wall clock, so that the hour which autumn repeats does not train twice.
        wall_time = croniter(self.cron, start.replace(tzinfo=None)).get_next(datetime)
        return int(wall_time.replace(tzinfo=self.zone, fold=start.fold).timestamp()) * SECOND


def due_cause(database: Database, schedule: Schedule, live: ModelRecord | None, moment: int) -> Cause | None:
    """Why a run is due at this moment, if one is. However many were missed, one makes up for them."""
    runs = recent_runs(database, len(RETRY_DELAYS) + 1)
    # A person who ran `nextbuy train` saw how it ended, and may have stopped it on purpose.
    attempts = [run for run in runs if run.cause != Cause.COMMAND or run.status != RunStatus.FAILED]
    if live is None and not (attempts and attempts[0].status in (RunStatus.FAILED, RunStatus.REFUSED)):
        return Cause.FIRST_MODEL
    starts = [run.started_at or run.queued_at for run in attempts] + ([live.created_at] if live else [])
    if schedule.after(max(starts)) <= moment:
        return Cause.SCHEDULE
    return Cause.RETRY if _retry_is_due(attempts, moment) else None


def data_changed(database: Database) -> bool:
    """Whether events, the catalogue or the set of users changed since the last run that reached the gate."""
    judged = latest_run(database, RunStatus.PUBLISHED, RunStatus.REFUSED)
    if judged is None or judged.position is None:
        return True
    with database.read() as connection:
        latest = (connection.scalar(sa.select(sa.func.max(column))) or 0 for column in POSITIONS_OF_CHANGES)
        return max(latest) > judged.position


def _retry_is_due(runs: list[RunRecord], moment: int) -> bool:
    failures = len(list(takewhile(lambda run: run.status == RunStatus.FAILED, runs)))
    if not 0 < failures <= len(RETRY_DELAYS):
        return False
    return (runs[0].finished_at or 0) + RETRY_DELAYS[failures - 1] <= moment
