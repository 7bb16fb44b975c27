"""Results as Markdown, and how they stand against the project's targets."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from benchmarks.cases import GROUPS, RECOMMEND
from benchmarks.results import IMPORT, PLAIN_IMPORT, SIZES, START, STORAGES, TRAIN, Results

BULK_EVENTS = 1_000_000  # in a smaller import, starting the command is most of the time


class Target(NamedTuple):
    what: str
    where: str
    measured: float
    at_most: float | None = None
    at_least: float | None = None

    def cells(self) -> list[str]:
        met = (self.at_least or 0) <= self.measured <= (self.at_most or self.measured)
        limit = f"at most {self.at_most:,}" if self.at_most else f"at least {self.at_least}"
        return [self.what, self.where, _figure(self.measured), limit, "yes" if met else "**no**"]


def describe(results: Results) -> str:
    size = SIZES[results.size]
    heading = (
        f"{size.events:,} events, {size.users:,} users, {size.items:,} items, on {STORAGES[results.storage]}"
    )
    commands = [[name, *map(_figure, cost)] for name, cost in results.commands.items()]
    routes = [
        [name, *map(_figure, (peak.per_second, steady.p50, steady.p99, _cost_ratio(results, name)))]
        for name, (peak, steady) in results.routes.items()
    ]
    if swap := results.swap:
        name = f"{RECOMMEND}, during {results.swaps} model swaps (slowest: {_figure(swap.slowest)} ms)"
        routes.append([name, "", _figure(swap.p50), _figure(swap.p99), ""])
    parts = [
        f"## {heading}",
        _table(("Command", "Seconds", "Memory, MB"), commands),
        _table(
            ("Request", "Peak, a second", "p50 at half of peak, ms", "p99, ms", "Cost, times recommend"),
            routes,
        ),
        *(
            f"**{name} failed {timing.failures:,} times:** `{timing.first_failure!r}`"
            for name, timing in results.failures.items()
        ),
    ]
    return "\n\n".join(filter(None, parts))


def compare_with_targets(runs: Sequence[Results]) -> str:
    targets = [*itertools.chain.from_iterable(map(_within, runs)), *_between(runs)]
    rows = [target.cells() for target in sorted(targets, key=lambda target: target.what)]
    return "## Targets\n\n" + _table(("Measure", "Where", "Measured", "Target", "Met"), rows, texts=2)


def _within(results: Results) -> Iterator[Target]:
    where, commands = f"{results.size}, {results.storage}", results.commands
    if recommend := results.routes.get(RECOMMEND):
        yield Target(
            "Recommend: p99 over p50 at half of peak", where, recommend.steady.p99 / recommend.steady.p50, 4
        )
        ratio, name = max((_cost_ratio(results, case.name) or 0, case.name) for case in GROUPS["shelves"])
        yield Target("Slowest shelf, times recommend", f"{where}: {name}", ratio, 2)
    if results.swap:
        yield Target("Recommend: p99 during model swaps, ms", where, results.swap.p99, 50)
    if PLAIN_IMPORT in commands and SIZES[results.size].events >= BULK_EVENTS:
        speed = commands[PLAIN_IMPORT].seconds / commands[IMPORT].seconds
        yield Target("Import: speed, times staging and upsert", where, speed, at_least=0.5)
        yield Target("Import: memory, MB", where, commands[IMPORT].megabytes or 0, 1000)
    if TRAIN in commands:
        yield Target("Train: minutes", where, commands[TRAIN].seconds / 60, 60)
        yield Target("Train: memory, MB", where, commands[TRAIN].megabytes or 0, 8000)
    if START in commands and SIZES[results.size].items <= SIZES["large"].items:
        yield Target("Worker: seconds until ready", where, commands[START].seconds, 3)
        yield Target("Worker: own memory after the load, MB", where, results.worker_megabytes or 0, 300)
    for name, recall in results.index_recall.items():
        yield Target("Index: share of the exact top 20", f"{where}: {name}", recall, at_least=0.95)


def _between(runs: Sequence[Results]) -> Iterator[Target]:
    for one, other in itertools.permutations(runs, 2):
        first, second = one.routes.get(RECOMMEND), other.routes.get(RECOMMEND)
        if first and second and one.size == other.size and one.storage == "sqlite":
            speed = first.peak.per_second / second.peak.per_second
            yield Target("Recommend: speed on SQLite, times Postgres", one.size, speed, at_least=1)
        if one.storage != other.storage:
            continue
        if first and second and (one.size, other.size) == ("large", "wide"):
            slower = second.steady.p50 / first.steady.p50
            yield Target("Recommend: p50 at 1,000,000 items, times 100,000", one.storage, slower, 2)
        if (
            SIZES[other.size].events == 10 * SIZES[one.size].events
            and TRAIN in one.commands.keys() & other.commands
        ):
            where, less, more = (
                f"{one.size} to {other.size}, {one.storage}",
                one.commands[TRAIN],
                other.commands[TRAIN],
            )
            yield Target("Train: time for ten times the events", where, more.seconds / less.seconds, 12)
            yield Target(
                "Train: memory for ten times the events",
                where,
                (more.megabytes or 0) / (less.megabytes or 1),
                12,
            )


def _cost_ratio(results: Results, name: str) -> float | None:
    recommend, route = results.routes.get(RECOMMEND), results.routes.get(name)
    return recommend.peak.per_second / route.peak.per_second if recommend and route else None


def _table(headings: Sequence[str], rows: Sequence[Iterable[str]], texts: int = 1) -> str:
    """The first `texts` columns hold text, and the others figures."""
    rule = ["---"] * texts + ["---:"] * (len(headings) - texts)
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, rule, *rows)) if rows else ""


def _figure(number: float | None) -> str:
    if number is None:
        return ""
    return f"{number:,.0f}" if number >= 100 else f"{number:.1f}" if number >= 10 else f"{number:.2f}"
