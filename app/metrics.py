"""What a serving process counts. Every label comes from a fixed set, never from a request's text."""

import os
from collections.abc import Iterable
from functools import cache
from typing import Literal

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric
from prometheus_client.multiprocess import MultiProcessCollector

METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})
LATENCY_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5)

counted = CollectorRegistry()
_latency = Histogram(
    "nextbuy_request_seconds",
    "Time to answer a request.",
    ["method", "route", "status"],
    buckets=LATENCY_BUCKETS,
    registry=counted,
)
_events = Counter("nextbuy_events", "Events stored through the API.", ["behavior"], registry=counted)
_duplicates = Counter("nextbuy_duplicate_events", "Events that were stored before.", registry=counted)
_answers = Counter(
    "nextbuy_answers", "Lists served, by how they were made.", ["shelf", "kind"], registry=counted
)
_lookups = Counter("nextbuy_state_lookups", "Where users' state was found.", ["source"], registry=counted)

# Finding a series by its labels costs more than counting in it.
_latency_of = cache(_latency.labels)
_events_of = cache(_events.labels)
_answers_of = cache(_answers.labels)
_lookups_of = cache(_lookups.labels)


def observe_request(method: str, route: str, status: int, seconds: float) -> None:
    """`route` is the path's template, such as /recommend/{user_id}."""
    _latency_of(method if method in METHODS else "other", route, status).observe(seconds)


def count_events(names: Iterable[str], duplicates: int = 0) -> None:
    """Count stored events by their validated names."""
    counts: dict[str, int] = {}
    for name in names:
        counts[name] = counts.get(name, 0) + 1
    for name, count in counts.items():
        _events_of(name).inc(count)
    if duplicates:
        _duplicates.inc(duplicates)


def count_answer(shelf: str, fallback: bool, degraded: bool = False) -> None:
    """`shelf` is the kind of list, not the name that a shop gave it."""
    _answers_of(shelf, "degraded" if degraded else "fallback" if fallback else "normal").inc()


def count_cache(source: Literal["memory", "redis", "sql"]) -> None:
    _lookups_of(source).inc()


def collect() -> Iterable[Metric]:
    """The counts of this process or, if it is one of several workers, of them all, past ones included."""
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return counted.collect()
    summed = CollectorRegistry()
    MultiProcessCollector(summed)  # type: ignore[no-untyped-call]
    return summed.collect()
