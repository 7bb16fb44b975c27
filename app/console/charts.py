"""The geometry of the console's charts. Templates draw it as SVG; positions are percentages of the plot."""

from collections.abc import Mapping, Sequence
from math import ceil, floor, isfinite, log10
from typing import NamedTuple

GRID_LINES = 4
BAR_SHARE = 0.72
NODE_SPACING = 60
NODE_HALF_WIDTH = 42
NODE_HALF_HEIGHT = 14
ARC_REACH = 34  # for each node that an arc passes
ARROW = 7


class Bar(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    series: int
    title: str


class BarChart(NamedTuple):
    bars: list[Bar]
    ticks: list[tuple[float, float]]  # y, value
    labels: list[str]  # the first, middle and last


class LineChart(NamedTuple):
    points: str
    first: float
    last: float


class Edge(NamedTuple):
    source: str
    target: str
    weight: float
    path: str
    label_x: float
    label_y: float


class PathGraph(NamedTuple):
    left: float
    width: float
    height: float
    nodes: list[tuple[str, float, bool]]  # name, y, whether the shopper has shown it
    edges: list[Edge]


def stacked_bars(columns: Mapping[str, Mapping[str, int]], series: Sequence[str]) -> BarChart:
    """One bar for each labelled column, with the first series at the bottom."""
    tallest = max((sum(counts.get(name, 0) for name in series) for counts in columns.values()), default=0)
    top, slot = _round_step(tallest / GRID_LINES) * GRID_LINES, 100 / max(len(columns), 1)
    bars = []
    for place, (label, counts) in enumerate(columns.items()):
        x, y = slot * (place + (1 - BAR_SHARE) / 2), 100.0
        for number, name in enumerate(series):
            if count := counts.get(name, 0):
                y -= (height := 100 * count / top)
                bars.append(Bar(x, y, slot * BAR_SHARE, height, number, f"{label}: {count:,} {name}"))
    ticks = [(100 - 100 * line / GRID_LINES, top * line / GRID_LINES) for line in range(GRID_LINES + 1)]
    labels = list(columns)
    return BarChart(bars, ticks, [labels[0], labels[len(labels) // 2], labels[-1]] if labels else [])


def line(curve: Sequence[Sequence[float | None]], column: int) -> LineChart | None:
    """One column of a curve against its first, scaled to fill the plot. None with under two points."""
    pairs = [(row[0] or 0, value) for row in curve if (value := row[column]) is not None and isfinite(value)]
    if len(pairs) < 2:
        return None
    steps, values = zip(*pairs, strict=True)
    points = zip(_scaled(steps), _scaled(values), strict=True)
    return LineChart(" ".join(f"{x:.1f},{100 - y:.1f}" for x, y in points), values[0], values[-1])


def path_graph(behaviors: Sequence[str], weights: Mapping[str, Mapping[str, float]]) -> PathGraph:
    """The behaviors in a column. A jump from the start arcs to its left, and any other to its right."""
    names = ["start", *behaviors]
    edges = [
        _edge(names, names.index(source), names.index(target, 1), weight)
        for target, sources in weights.items()
        for source, weight in sources.items()
        if weight > 0
    ]
    left = min([-NODE_HALF_WIDTH, *(edge.label_x for edge in edges)]) - 20
    right = max([NODE_HALF_WIDTH, *(edge.label_x for edge in edges)]) + 20
    nodes = [(name, _level(place), name in weights) for place, name in enumerate(names)]
    return PathGraph(left, right - left, _level(len(behaviors)) + NODE_HALF_HEIGHT, nodes, edges)


def _level(place: int) -> float:
    return NODE_HALF_HEIGHT + place * NODE_SPACING


def _edge(names: Sequence[str], source: int, target: int, weight: float) -> Edge:
    start, end = _level(source), _level(target)
    if target == source + 1:
        path, label_x = f"M0 {start + NODE_HALF_HEIGHT}V{end - NODE_HALF_HEIGHT - ARROW}", -22.0
    else:
        side = 1 if source else -1
        foot, reach = side * NODE_HALF_WIDTH, side * ARC_REACH * (target - source - 1)
        bend = foot + reach * 4 / 3  # a cubic curve gets three quarters of the way to its control points
        path = (
            f"M{foot} {start + 4}C{bend:.0f} {start + 4} {bend:.0f} {end - 4} {foot + side * ARROW} {end - 4}"
        )
        label_x = foot + reach
    return Edge(names[source], names[target], weight, path, label_x, (start + end) / 2)


def _round_step(least: float) -> float:
    """The smallest whole step of at most two digits that reaches `least`."""
    unit = 10 ** floor(log10(max(least, 1)))
    return float(
        next(ceil(step * unit) for step in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10) if step * unit >= least)
    )


def _scaled(values: Sequence[float]) -> list[float]:
    low, span = min(values), max(values) - min(values)
    return [100 * (value - low) / span if span else 50 for value in values]
