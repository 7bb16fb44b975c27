"""Click-through, conversion and revenue, for the lists that were served in some days."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from store.database import Database
from store.measuring.user_sums import CREDIT_FIELDS
from store.schema.analytics import series_credits, served_lists

Dimension = Literal["day", "shelf", "model_version"]


@dataclass(frozen=True)
class Attribution:
    """Sums for one group of lists. A dimension that was not grouped by is None."""

    lists: int
    fallbacks: int
    clicked: int
    converted: int
    purchases: int
    revenue: float
    day: int | None = None
    shelf: str | None = None
    model_version: str | None = None

    @property
    def click_through(self) -> float:
        return self.clicked / self.lists if self.lists else 0.0

    @property
    def conversion(self) -> float:
        return self.converted / self.lists if self.lists else 0.0

    @property
    def fallback_share(self) -> float:
        return self.fallbacks / self.lists if self.lists else 0.0


def read_attribution(
    database: Database, first_day: int, last_day: int, by: Sequence[Dimension]
) -> list[Attribution]:
    """One row for each combination of the dimensions; with none, a single row of totals."""
    groups = [served_lists.c[name] for name in dict.fromkeys(by)]
    summed = (served_lists.c.lists, served_lists.c.fallbacks, *series_credits.c[tuple(CREDIT_FIELDS)])
    sums = [
        sa.cast(sa.func.coalesce(sa.func.sum(column), 0), column.type).label(column.name) for column in summed
    ]
    query = (
        sa.select(*groups, *sums)
        .outerjoin_from(served_lists, series_credits, series_credits.c.series == served_lists.c.series)
        .where(served_lists.c.day.between(first_day, last_day))
        .group_by(*groups)
        .order_by(*(group.nulls_first() for group in groups))
    )
    with database.read() as connection:
        rows = connection.execute(query).all()
    # Revenue moves by differences, which leaves binary dust.
    return [Attribution(**{**row._mapping, "revenue": round(row.revenue, 4) + 0.0}) for row in rows]
