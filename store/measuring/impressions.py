"""Counts served lists in memory, and gives each an id that says which series it belongs to."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from random import randbytes

from xxhash import xxh32_hexdigest, xxh64_hexdigest

from engine.events import DAY, now
from store.database import Database
from store.measuring.totals import add_to
from store.schema.analytics import served_lists

SERIES_CHARS = 12
CHECK_CHARS = 8
MAX_SERIES_A_DAY = 500
OVERFLOW_SHELF = "other"


@dataclass(slots=True)
class SeriesCount:
    """A row of `served_lists`, or what is to be added to one."""

    series: str
    day: int
    shelf: str
    model_version: str | None
    lists: int = 0
    fallbacks: int = 0


class Impressions:
    """One worker's counts that are not saved yet. Their size does not depend on the number of lists."""

    def __init__(self) -> None:
        self._counts: dict[tuple[int, str, str | None], SeriesCount] = {}

    def record(self, shelf: str, model_version: str | None, fallback: bool) -> str:
        """Count a list, and return its recommendation id."""
        key = now() // DAY, shelf, model_version
        count = self._counts.get(key) or self._open(*key)
        count.lists += 1
        count.fallbacks += fallback
        unique = count.series + randbytes(6).hex()
        return unique + xxh32_hexdigest(unique.encode())

    def unsaved(self) -> list[SeriesCount]:
        return [replace(count) for count in self._counts.values() if count.lists]

    def mark_saved(self, saved: Sequence[SeriesCount]) -> None:
        for part in saved:
            count = self._counts[part.day, part.shelf, part.model_version]
            count.lists -= part.lists
            count.fallbacks -= part.fallbacks
        today = now() // DAY
        self._counts = {
            key: count for key, count in self._counts.items() if count.lists or count.day == today
        }

    def _open(self, day: int, shelf: str, model_version: str | None) -> SeriesCount:
        if len(self._counts) >= MAX_SERIES_A_DAY:  # browsers choose shelf names too
            shelf = OVERFLOW_SHELF
        series = xxh64_hexdigest(f"{day} {shelf} {model_version}".encode())[:SERIES_CHARS]
        return self._counts.setdefault(
            (day, shelf, model_version), SeriesCount(series, day, shelf, model_version)
        )


def series_of(recommendation_id: str) -> str | None:
    """None for an id that no list was given."""
    unique, check = recommendation_id[:-CHECK_CHARS], recommendation_id[-CHECK_CHARS:]
    return unique[:SERIES_CHARS] if unique and xxh32_hexdigest(unique.encode()) == check else None


def save_counts(database: Database, counts: Sequence[SeriesCount]) -> None:
    """Add to what every worker has counted."""
    in_lock_order = sorted(counts, key=lambda count: count.series)  # so that two workers never deadlock
    with database.write() as connection:
        add_to(database, connection, served_lists, ("lists", "fallbacks"), list(map(asdict, in_lock_order)))
