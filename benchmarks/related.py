"""The similar and bought-together shelves against item-kNN: `python -m benchmarks.related`.

Uses the configured database. Both learn from the earlier part of the log, and get no later events.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from app.settings import load_settings
from engine.arrays import Array, Mask
from engine.features import VISIT_GAP
from engine.recommender import Engine
from engine.rules import Rules
from models.interactions import Interactions
from store.database import Database
from training.evaluate import hold_out
from training.log import Snapshot
from training.pipeline import Job
from training.scoring import estimate

K = 10
PAIRS = 3000


class ItemKnn:
    """Cosine between items' sets of users. Popular items fill a short list."""

    def __init__(self, data: Interactions, pairs: Array | slice) -> None:
        self._matrix = data.matrix(pairs)
        self._by_item = self._matrix.T.tocsr()
        self._sizes = np.diff(self._by_item.indptr)

    def __call__(self, row: int) -> Array:
        shared = (self._by_item[[row]] @ self._matrix).toarray()[0]
        scores = shared / np.sqrt(np.maximum(self._sizes, 1)) + 1e-9 * self._sizes
        scores[row] = -1
        return np.argpartition(-scores, K)[:K]


def held_out_pairs(snapshot: Snapshot, known: Mask, among: Mask) -> Array:
    """[pairs, 2] products: an event's, and the next one's in its visit if that is held out."""
    log, random = snapshot.log, np.random.default_rng(0)
    positions = np.flatnonzero(among)
    if not snapshot.timed:
        positions = positions[np.lexsort((random.random(len(positions)), log.users[positions]))]
    first, second = positions[:-1], positions[1:]
    products = snapshot.product_of[log.slots]
    usable = (log.users[first] == log.users[second]) & (products[first] != products[second]) & ~known[second]
    usable &= log.moments[second] - log.moments[first] <= VISIT_GAP
    return random.permutation(np.column_stack((products[first], products[second]))[usable])[:PAIRS]


def main() -> None:
    settings = load_settings()
    job = Job(Database(settings.database_location), settings.chain, settings.text_encoder)
    snapshot = job.snapshot()
    log, split, shop = snapshot.log, hold_out(snapshot, PAIRS, seed=0), snapshot.shop()
    with tempfile.TemporaryDirectory() as folder:
        build = job.begin(snapshot, Path(folder), "related")
        build.fit_encoders(split.known)
        build.refresh(split.known)
        engine = Engine(shop, build.bundle())
    shop.count(log.events[split.known], snapshot.user_keys[log.users[split.known]], split.known[split.known])
    data, space, ids, nobody = build.data, build.space, shop.vocabulary.ids, shop.shopper(None, [])
    rules, peers = Rules(K, at=shop.trends.newest), (slice(None), data.having(data.behaviors - 1))
    shelves: dict[str, tuple[Mask, Callable[[str], list[dict[str, str]]]]] = {
        "similar": (np.ones(len(log), np.bool_), lambda item: engine.similar(nobody, item, rules).items),
        "bought together": (
            log.codes == snapshot.behaviors.target,
            lambda item: engine.bought_together(nobody, [item], rules).items,
        ),
    }
    print(f"| Shelf | Pairs | HR@{K} | Item-kNN, all events | Item-kNN, purchases |\n|---|---|---|---|---|")
    for name, (among, shelf) in shelves.items():
        pairs = held_out_pairs(snapshot, split.known, among)
        hits = [[ids[other] in [entry["item_id"] for entry in shelf(ids[item])] for item, other in pairs]]
        for peer in (ItemKnn(data, edges) for edges in peers):
            hits.append([other in peer(item) for item, other in space.row_of[pairs]])
        cells = [estimate(np.array(column, float), np.arange(len(pairs))) for column in hits]
        print(
            f"| {name} | {len(pairs)} |",
            " | ".join(f"{mean:.3f} ±{1.96 * error:.3f}" for mean, error in cells),
            "|",
        )


if __name__ == "__main__":
    main()
