"""Puts bundles and plain rules to the same held-out purchases."""

from collections.abc import Sequence

import numpy as np

from engine.bundle import Bundle
from engine.recommender import Engine
from training.log import Snapshot
from training.replay import replay
from training.scoring import Contender, Scorecard
from training.splits import Split

AUTO, DBMR, DNCLR, TRENDING, TOUCHED_FIRST, LIVE = (
    "auto",
    "dbmr",
    "dnclr",
    "trending",
    "touched_first",
    "live",
)


def contest(
    snapshot: Snapshot, split: Split, bundle: Bundle, ks: Sequence[int], live: Bundle | None = None
) -> Scorecard:
    """The bundle must have learned from the split's known events alone."""
    shop, log = snapshot.shop(), snapshot.log
    trained, untrained = Engine(shop, bundle), Engine(shop, None)
    contenders = {
        AUTO: Contender(trained),
        DBMR: Contender(trained, "dbmr"),
        DNCLR: Contender(trained, "dnclr"),
        TRENDING: Contender(untrained, "trending"),
        TOUCHED_FIRST: Contender(untrained),
    }
    if live:
        contenders[LIVE] = Contender(Engine(shop, live))
    known_users = np.bincount(log.users[split.known], minlength=len(snapshot.user_ids)) > 0
    product_of = snapshot.product_of
    known_products = np.bincount(product_of[log.slots[split.known]], minlength=len(product_of)) > 0
    scorecard = Scorecard(contenders, ks)
    scorecard.play(replay(snapshot, shop, split), known_users, known_products)
    return scorecard
