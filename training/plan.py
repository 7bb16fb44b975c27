"""Gives the ranker and the gate purchases of their own, which nothing before them has learned from."""

from typing import NamedTuple

import numpy as np

from engine.arrays import Mask
from training.gate import LEAST_QUERIES
from training.log import Log, Snapshot
from training.splits import Split, moment_before, split_by_time, split_by_user

GATE_SHARE = 0.05
GATE_QUERIES = 1500
RANKER_QUERIES = 24_000
QUERIES_PER_VISIT = 16
# Shares of the purchases, latest first. Earlier windows are used while the later ones give too few queries,
# with the encoders refreshed between them.
WINDOWS = (0.17, 0.17, 0.2)
# Many purchases may share a moment, and a window must leave something before it to learn from.
LEAST_KNOWN_SHARE = 0.1
# Without times a user gives one query a fold, and the ranker has less to go on, so it needs more of them.
UNORDERED_QUERIES = 60_000
UNORDERED_FOLDS = 4
FOLD_SHARE = 0.16


class Plan(NamedTuple):
    """No fold knows its own answers or the gate's. In a timed log, none knows a later fold's either."""

    folds: list[Split]
    gate: Split
    # Whether the live model has not learned from the gate's purchases either.
    fair_to_compare: bool


def plan(snapshot: Snapshot, fresh: Mask | None, random: np.random.Generator) -> Plan:
    """`fresh` marks the events that the live model has not learned from, if there is one."""
    log, target = snapshot.log, snapshot.behaviors.target
    bought = log.codes == target
    purchases = int(bought.sum())
    for_gate = min(int(purchases * GATE_SHARE), 2 * GATE_QUERIES)
    if not snapshot.timed:
        everything = np.ones(len(log), np.bool_)
        fair = fresh is not None and len(np.unique(log.users[fresh & bought])) >= LEAST_QUERIES
        gate = split_by_user(
            log, target, everything, min(for_gate, GATE_QUERIES), random, fresh if fair else None
        )
        return Plan(_unordered_folds(log, target, gate.known, random), gate, fair)

    end = moment_before(log, target, for_gate)
    gate, fair = split_by_time(log, target, end, None, GATE_QUERIES, 1, random), False
    if fresh is not None:
        # The gate's window begins after the last purchase that the live model knows.
        start = max(end, int(log.moments[bought & ~fresh].max(initial=0)) + 1)
        later = split_by_time(log, target, start, None, GATE_QUERIES, 1, random)
        if len(later.queries.cuts) >= LEAST_QUERIES:
            gate, end, fair = later, start, True
    folds: list[Split] = []
    for share in WINDOWS:
        wanted = RANKER_QUERIES - sum(len(fold.queries.cuts) for fold in folds)
        if wanted < RANKER_QUERIES // 2:
            break
        held = int((bought & (log.moments >= end)).sum()) + min(int(purchases * share), 2 * wanted)
        start = moment_before(log, target, held)
        if (bought & (log.moments < start)).sum() < LEAST_KNOWN_SHARE * purchases:
            break
        folds.insert(0, split_by_time(log, target, start, end, wanted, QUERIES_PER_VISIT, random))
        end = start
    unasked = Split(gate.known, gate.queries.take(np.arange(0)))
    return Plan(folds or [unasked], gate, fair)


def _unordered_folds(log: Log, target: int, known: Mask, random: np.random.Generator) -> list[Split]:
    """Each holds out other purchases and knows all the rest, so its counts are nearly those of serving."""
    most = int(FOLD_SHARE * (log.codes == target).sum())
    folds, unasked, wanted = list[Split](), known.copy(), UNORDERED_QUERIES
    while wanted and len(folds) < UNORDERED_FOLDS:
        folds.append(split_by_user(log, target, known, min(most, wanted), random, unasked))
        unasked &= folds[-1].known
        wanted -= len(folds[-1].queries.cuts)
    return folds
