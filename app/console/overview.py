"""The overview: events a day, the funnel, what the shelves earned, and health."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pydantic import Field
from starlette.responses import Response

from app.console.charts import stacked_bars
from app.console.pages import Pages, Visit
from app.http.fields import Strict
from app.measuring import as_date, catch_up, reported_days
from app.status import read_status
from store.catalogue import list_items
from store.measuring.attribution import read_attribution
from store.measuring.event_counts import events_by_day

WINDOWS = (7, 30, 90)
UNDATED_DAY = 0

pages = Pages()


class Window(Strict):
    days: int = Field(30, ge=1, le=366)


class Step(NamedTuple):
    """One behavior in the funnel. `share` is of the most frequent one."""

    name: str
    events: int
    share: float


@pages.page("GET", "")
@pages.page("GET", "/")
async def overview(visit: Visit, asked: Window) -> Response:
    service, database, names = visit.service, visit.service.database, visit.service.behaviors.names
    up_to_date = await catch_up(service)
    first_day, today = reported_days(service.settings, asked.days)
    by_day = await service.run(events_by_day, database)
    undated = by_day.pop(UNDATED_DAY, {})
    # A log that ended before the window is still worth seeing, so the window moves back to it.
    last_day = today if not by_day or max(by_day) >= first_day else max(by_day)
    days = {day: by_day.get(day, {}) for day in range(last_day - asked.days + 1, last_day + 1)}
    totals = sum(map(Counter, days.values()), Counter[str]()) or Counter(undated)
    return visit.render(
        "overview.html",
        days=asked.days,
        windows=WINDOWS,
        up_to_date=up_to_date,
        ended_on=as_date(last_day) if last_day != today else None,
        undated=sum(undated.values()),
        has_dates=bool(by_day),
        events=totals.total(),
        behaviors=names,
        chart=stacked_bars(
            {f"{as_date(day):%b} {as_date(day).day}": counts for day, counts in days.items()}, names
        ),
        funnel=_funnel(names, totals),
        total=(await service.run(read_attribution, database, first_day, today, ()))[0],
        by_shelf=await service.run(read_attribution, database, first_day, today, ("shelf",)),
        by_version=await service.run(read_attribution, database, first_day, today, ("model_version",)),
        by_day=await service.run(read_attribution, database, first_day, today, ("day",)),
        as_date=as_date,
        status=await service.run(read_status, service.settings, service.registry),
        serving=service.engine.version,
        database="SQLite" if database.is_sqlite else "Postgres",
        redis=service.redis and service.redis.is_up,
        has_items=bool(await service.run(list_items, database, limit=1)),
    )


def _funnel(names: Sequence[str], totals: Mapping[str, int]) -> list[Step]:
    most = max(totals.get(name, 0) for name in names) or 1
    return [Step(name, totals.get(name, 0), totals.get(name, 0) / most) for name in names]
