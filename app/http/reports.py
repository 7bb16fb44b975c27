"""Reports: what the served lists led to."""

from dataclasses import asdict
from datetime import date
from typing import Any

from pydantic import BaseModel, Field

from app.http.access import Need
from app.http.fields import Strict
from app.http.routing import Call, Routes
from app.measuring import as_date, catch_up, reported_days
from store.measuring.attribution import Attribution, Dimension, read_attribution

routes = Routes("Reports")


class AttributionQuery(Strict):
    days: int = Field(30, ge=1, le=3660, description="How many UTC days, ending with today.")
    by: tuple[Dimension, ...] = Field(("day", "shelf", "model_version"), description="What to group by.")


class AttributionRow(BaseModel):
    day: date | None = Field(description="When the lists were served. Null unless grouped by.")
    shelf: str | None
    model_version: str | None
    lists: int
    fallbacks: int
    clicked: int = Field(description="Lists that an event cited.")
    converted: int = Field(description="Lists that led to a purchase which was not refunded.")
    purchases: int
    revenue: float
    click_through: float
    conversion: float


class AttributionReport(BaseModel):
    rows: list[AttributionRow]
    up_to_date: bool = Field(description="False while recent changes to the log are still being counted.")


@routes.get("/reports/attribution", need=Need.ADMIN, reply=AttributionReport)
async def show_attribution(call: Call, query: AttributionQuery) -> dict[str, Any]:
    """Click-through, conversion and revenue for each shelf, model version and day."""
    service = call.service
    up_to_date = await catch_up(service)
    days = reported_days(service.settings, query.days)
    rows = await service.run(read_attribution, service.database, *days, query.by)
    return {"rows": [_shown(row) for row in rows], "up_to_date": up_to_date}


def _shown(row: Attribution) -> dict[str, Any]:
    day = None if row.day is None else as_date(row.day)
    return asdict(row) | {"day": day, "click_through": row.click_through, "conversion": row.conversion}
