"""`nextbuy evaluate`: trains on the earlier part of a log, and replays the rest through the engine."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from engine.errors import NextbuyError
from training.build import Build
from training.contest import contest
from training.log import Snapshot
from training.pipeline import Job
from training.plan import plan
from training.scoring import OVERALL, SEGMENTS, Scorecard, estimate
from training.splits import Split, moment_before, split_by_time, split_by_user

HELD_OUT_SHARE = 0.15
CONFIDENCE = 1.96


def hold_out(snapshot: Snapshot, queries: int, seed: int) -> Split:
    """The visits after a moment; or, without times, one purchase each of some users."""
    log, target, random = snapshot.log, snapshot.behaviors.target, np.random.default_rng(seed)
    purchases = min(int(HELD_OUT_SHARE * (log.codes == target).sum()), 4 * queries)
    if not purchases:
        raise NextbuyError(
            "Too little data to evaluate: the log has next to no purchases. Import more events."
        )
    if snapshot.timed:
        return split_by_time(log, target, moment_before(log, target, purchases), None, queries, 1, random)
    return split_by_user(log, target, np.ones(len(log), np.bool_), min(purchases, queries), random)


def train_without(job: Job, snapshot: Snapshot, split: Split, folder: Path) -> Build:
    """Train as `nextbuy train` would have, had the log held only the split's known events."""
    earlier = snapshot.with_log(snapshot.log.take(split.known))
    build = job.begin(earlier, folder, "evaluation")
    build.fit(plan(earlier, None, np.random.default_rng(job.recipe.seed)).folds)
    build.refresh(np.ones(len(earlier.log), np.bool_))
    return build


def evaluate(job: Job, folder: Path, ks: Sequence[int], queries: int) -> dict[str, Any]:
    """Each model's and rule's accuracy, with 95% confidence intervals. Publishes nothing."""
    snapshot = job.snapshot()
    split = hold_out(snapshot, queries, job.recipe.seed)
    build = train_without(job, snapshot, split, folder)
    scorecard = contest(snapshot, split, build.bundle(), sorted(set(ks)))
    if not scorecard.users[OVERALL]:
        raise NextbuyError("Too little data to evaluate: no held-out purchase is a user's first of its item.")
    products = len(np.unique(snapshot.product_of[snapshot.log.slots])) + len(snapshot.never_touched())
    return {
        "split": "by time" if snapshot.timed else "leave one out",
        "training_events": int(split.known.sum()),
        "queries": {segment: len(scorecard.users[segment]) for segment in SEGMENTS},
        "notes": build.report["notes"],
        "models": {
            name: {"coverage": round(len(scorecard.shown[name]) / products, 4)}
            | {segment: figures(scorecard, name, segment) for segment in SEGMENTS if scorecard.users[segment]}
            for name in scorecard.contenders
        },
    }


def figures(scorecard: Scorecard, name: str, segment: str) -> Any:
    """{"recall@10": {"mean", "low", "high"}, ...}"""
    grades, users, results = scorecard.grades(name, segment), np.array(scorecard.users[segment]), {}
    for column, metric in enumerate(("recall", "ndcg")):
        for place, k in enumerate(scorecard.ks):
            mean, error = estimate(grades[:, place, column], users)
            bounds = {
                "mean": mean,
                "low": max(mean - CONFIDENCE * error, 0),
                "high": min(mean + CONFIDENCE * error, 1),
            }
            results[f"{metric}@{k}"] = {key: round(value, 4) for key, value in bounds.items()}
    return results
