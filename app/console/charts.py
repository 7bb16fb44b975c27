"""The geometry of the console's charts. Templates draw it as SVG; positions are percentages of the plot."""

from collections.abc import Mapping, Sequence
from math import ceil, floor, isfinite, log10
from typing import NamedTuple

GRID_LINES = 4
BAR_SHARE = 0.72
NODE_SPACING = 104
NODE_HALF_WIDTH = 34
NODE_HALF_HEIGHT = 14
ARC_RISE = 22  # for each node that an arc passes over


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
    view_box: str
    nodes: list[tuple[str, float, bool]]  # name, x, whether the shopper has shown it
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
    """The behaviors in a row. A jump from the start arcs below it, and any other jump above."""
    names = ["start", *behaviors]
    edges = [
        _edge(names, names.index(source), names.index(target, 1), weight)
        for target, sources in weights.items()
        for source, weight in sources.items()
        if weight > 0
    ]
    top = min([0, *(edge.label_y for edge in edges)]) - 28
    bottom = max([0, *(edge.label_y for edge in edges)]) + 28
    width = NODE_SPACING * len(behaviors) + 2 * NODE_HALF_WIDTH + 4
    nodes = [(name, place * NODE_SPACING, name in weights or not place) for place, name in enumerate(names)]
    return PathGraph(f"{-NODE_HALF_WIDTH - 2} {top} {width} {bottom - top}", nodes, edges)


def _edge(names: Sequence[str], source: int, target: int, weight: float) -> Edge:
    start, end = source * NODE_SPACING, target * NODE_SPACING
    middle = (start + end) / 2
    if target == source + 1:
        path, label_y = f"M{start + NODE_HALF_WIDTH} 0H{end - NODE_HALF_WIDTH - 7}", -9.0
    else:
        side = -1 if source else 1
        foot, rise = side * NODE_HALF_HEIGHT, side * ARC_RISE * (target - source - 1)
        bend = foot + side * 8 + rise * 4 / 3  # a cubic curve reaches three quarters of its control height
        path = f"M{start + 10} {foot}C{start + 10} {bend} {end - 10} {bend} {end - 10} {foot + side * 7}"
        label_y = foot + side * 7 + rise + 4
    return Edge(names[source], names[target], weight, path, middle, label_y)


def _round_step(least: float) -> float:
    """The smallest whole step of at most two digits that reaches `least`."""
    unit = 10 ** floor(log10(max(least, 1)))
    return float(
        next(ceil(step * unit) for step in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10) if step * unit >= least)
    )


def _scaled(values: Sequence[float]) -> list[float]:
    low, span = min(values), max(values) - min(values)
    return [100 * (value - low) / span if span else 50 for value in values]
