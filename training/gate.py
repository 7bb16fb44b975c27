"""Decides whether a new model may go live."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from engine.bundle import Bundle
from engine.manifest import BundleError
from engine.recommender import Engine, rehearse
from engine.rules import Model, Rules
from engine.shopper import Shopper
from training.contest import AUTO, LIVE, TOUCHED_FIRST, TRENDING
from training.log import Snapshot
from training.scoring import OVERALL, UNSEEN, Scorecard, estimate

K = 20
LEAST_QUERIES = 30
# One-sided, 1% for each comparison: a nightly gate should rarely refuse a model that is as good.
CONFIDENCE = 0.99
PROBED_USERS = 20
RIVALS = {LIVE: "the live model", TOUCHED_FIRST: "showing touched items first", TRENDING: "trending"}
PROBED_MODELS: tuple[Model, ...] = ("auto", "dbmr", "dnclr")


class Verdict(NamedTuple):
    passed: bool
    reason: str


def judge(scorecard: Scorecard, rivals: list[str]) -> Verdict:
    """Refuse a model whose NDCG is significantly below a rival's on the same queries."""
    queries = len(scorecard.users[OVERALL])
    for rival in rivals:
        for segment in (OVERALL, UNSEEN):
            users = np.array(scorecard.users[segment])
            if len(set(users)) < 2:
                continue
            ours, theirs = (scorecard.grades(name, segment)[:, -1, 1] for name in (AUTO, rival))
            lead = estimate(ours - theirs, users)
            if lead.mean + stdtrit(len(set(users)) - 1, CONFIDENCE) * lead.error < 0:
                where = "held-out purchases" + " of unseen items" * (segment == UNSEEN)
                return Verdict(
                    False,
                    f"It is worse than {RIVALS[rival]}: NDCG@{K} {ours.mean():.4f} "
                    f"against {theirs.mean():.4f} on {len(users)} {where}.",
                )
    compared = ", ".join(RIVALS[rival] for rival in rivals)
    return Verdict(True, f"On {queries} held-out purchases it is not significantly worse than: {compared}.")


def probe(folder: Path, snapshot: Snapshot) -> str | None:
    """Load a bundle as a server would and ask it for lists. Returns what went wrong, if anything."""
    shop, log = snapshot.shop(), snapshot.log
    try:
        engine = Engine(shop, Bundle.load(folder))
    except BundleError as error:
        return f"It does not load. {error}"
    # It also leaves the kernels compiled on disk, which spares a worker on this machine that time and memory.
    rehearse(shop.behaviors, engine.bundle)
    shop.catalogue.sight(log.slots.astype(np.int32))
    eligible = int(shop.catalogue.offer().products.sum())
    shoppers = [Shopper(shop, None)]
    for user in log.users[:: 1 + len(log) // PROBED_USERS]:
        start, end = log.start_of(np.array([user, user + 1], log.users.dtype))
        shoppers.append(Shopper(shop, snapshot.user_ids[user], log.events[start:end]))
    for shopper in shoppers:
        for model in PROBED_MODELS:
            items = engine.recommend(shopper, Rules(K, "none"), model).items
            if len({entry["item_id"] for entry in items}) != min(K, eligible):
                return f"A probe of model={model} got {len(items)} items, not {min(K, eligible)}."
            if not all(math.isfinite(entry["score"]) for entry in items):
                return f"A probe of model={model} got a score that is not a number."
    return None
