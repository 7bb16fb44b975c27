"""What the ranker is told of each item, whoever is asking."""

import numpy as np

from engine.arrays import Array, Floats, Mask, Slots
from engine.covisitation import SHARED
from models.interactions import Interactions

# An item's faintest neighbours count for nothing beside this much weight on the prior.
FAINT = 1e-5


def item_facts(data: Interactions, links: Slots, strengths: Floats) -> Floats:
    """[items + 1, facts], in the order of the features from KNOWN_SHOPPERS on. The last row is the prior."""
    target = data.behaviors - 1
    bought, earlier = data.having(target), data.pair_bits & (1 << target) - 1
    shoppers = np.append(data.item_degrees, 0)

    def total(amounts: Array) -> Array:
        return np.bincount(data.pair_items, amounts, minlength=data.items + 1)

    def share(these: Mask, of: Mask, prior: float, weight: float) -> Array:
        smoothed: Array = 20 * (total(these & of) + prior * weight) / (total(of) + weight)
        return smoothed

    # One item has few purchases to judge it by. The items that its shoppers compare it with have many.
    closeness = strengths[:, :, SHARED] ** 3
    cohesion = np.append(closeness.sum(axis=1), 0)

    def nearby(values: Array) -> Array:
        sums = np.append(np.einsum("il,il->i", closeness, values.astype(np.float32)[links]), 0)
        mean: Array = (sums + FAINT * values[-1]) / (cohesion + FAINT)
        return mean

    conversion = share(bought, earlier > 0, prior=0.06, weight=8)
    history_lengths = np.diff(data.pair_starts)[data.pair_users]
    facts = (
        shoppers,
        conversion,
        share(bought, earlier > 1, prior=0.1, weight=4),
        share(earlier == 0, bought, prior=0.1, weight=3),
        share(_bought_again(data), bought, prior=0, weight=3),
        np.expm1(total(np.log(history_lengths)) / np.maximum(shoppers, 1)),
        1000 * cohesion,
        nearby(shoppers),
        nearby(conversion),
        nearby(5 * share(bought & (earlier == 0), data.pair_bits > 0, prior=0, weight=5)),
    )
    return np.column_stack(facts).astype(np.float32)


def _bought_again(data: Interactions) -> Mask:
    """Which pairs had more than one purchase."""
    events = data.event_behaviors == data.behaviors - 1
    purchases = data.event_users[events].astype(np.int64) << 32 | data.event_items[events]
    distinct, counts = np.unique(purchases, return_counts=True)
    return np.isin(data.pair_users.astype(np.int64) << 32 | data.pair_items, distinct[counts > 1])
