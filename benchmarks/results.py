"""What one run measured: one size of shop on one kind of storage."""

from dataclasses import dataclass, field
from typing import NamedTuple

from app.demo.shop import ShopSize
from benchmarks.load import Timing

SIZES = {
    "tiny": ShopSize(events=2_000, users=100, items=120),
    "small": ShopSize(events=10_000, users=500, items=480),
    "medium": ShopSize(events=100_000, users=10_000, items=10_000),
    "large": ShopSize(events=1_000_000, users=100_000, items=100_000),
    "wide": ShopSize(events=1_000_000, users=100_000, items=1_000_000),
    "huge": ShopSize(events=10_000_000, users=1_000_000, items=100_000),
}
STORAGES = {"sqlite": "SQLite", "postgres": "Postgres and Redis"}

IMPORT = "nextbuy import events"
PLAIN_IMPORT = "For comparison: load to a staging table, then upsert"
TRAIN = "nextbuy train"
START = "nextbuy serve, until ready"


class Cost(NamedTuple):
    seconds: float
    megabytes: float | None = None


class Route(NamedTuple):
    """At peak load, and at a fixed rate of half that."""

    peak: Timing
    steady: Timing


@dataclass
class Results:
    size: str
    storage: str
    commands: dict[str, Cost] = field(default_factory=dict)
    routes: dict[str, Route] = field(default_factory=dict)
    swap: Timing | None = None
    swaps: int = 0
    worker_megabytes: float | None = None
    index_recall: dict[str, float] = field(default_factory=dict)  # by name and kind

    @property
    def failures(self) -> dict[str, Timing]:
        timings = [(name, timing) for name, route in self.routes.items() for timing in route]
        return {
            name: timing
            for name, timing in [*timings, ("Model swaps", self.swap)]
            if timing and timing.failures
        }
