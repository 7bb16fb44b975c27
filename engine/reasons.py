"""Why an item is on a shelf."""

import numpy as np

from engine.arrays import Array, Floats, Slots, kernel
from engine.features import BRAND_RECENT, CATEGORY_RECENT, SHARE
from engine.history import BEHAVIOR_BITS, COUNTS, IN_CART, VARIANT
from engine.shortlist import SOURCE, Opinions

REASONS = (
    "in_cart",
    "bought_before",
    "viewed",
    "touched",
    "similar_to",
    "bought_with",
    "for_you",
    "same_category",
    "same_brand",
    "trending",
    "catalogue",
    "pinned",
    "unranked",
)
(
    CARTED,
    BOUGHT_BEFORE,
    VIEWED,
    TOUCHED,
    SIMILAR_TO,
    BOUGHT_WITH,
    FOR_YOU,
    SAME_CATEGORY,
    SAME_BRAND,
    TRENDING,
    CATALOGUE,
    PINNED,
    UNRANKED,
) = range(len(REASONS))

# [items, 2]: a reason, and the slot of the item that it refers to, or -1.
Reasons = Slots
NOTABLE_LEANING = 1.0


def same_reason(count: int, reason: int) -> Reasons:
    return np.array([[reason, -1]], np.int32).repeat(count, 0)


@kernel
def own_reason(own: Array, view: int) -> int:
    """For a product that the shopper touched; `own` is its row of their summary."""
    if own[IN_CART]:
        return CARTED
    if own[BEHAVIOR_BITS] >> (len(own) - COUNTS) // 2 - 1:
        return BOUGHT_BEFORE
    return VIEWED if view >= 0 and own[BEHAVIOR_BITS] >> view & 1 else TOUCHED


@kernel
def explain(
    features: Floats,
    touched: Array,
    ranks: Slots,
    opinions: Opinions,
    places: Slots,
    retrieved: int,
    view: int,
) -> Reasons:
    """The most particular true thing about each candidate. Places below `retrieved` are the models' finds."""
    reasons = np.full((len(ranks), 2), -1, np.int32)
    for position, rank in enumerate(ranks):
        source = np.int64(opinions[SOURCE, places[position]]) - 1 if len(places) else -1
        if rank >= 0:
            reason = own_reason(touched[rank], view)
        elif source >= 0:
            reason = BOUGHT_WITH if source & 1 else SIMILAR_TO
            reasons[position, 1] = touched[source >> 1, VARIANT]
        elif features[position, CATEGORY_RECENT] > NOTABLE_LEANING:
            reason = SAME_CATEGORY
        elif features[position, BRAND_RECENT] > NOTABLE_LEANING:
            reason = SAME_BRAND
        elif retrieved and places[position] < retrieved and len(touched):
            reason = FOR_YOU
        else:
            reason = TRENDING if features[position, SHARE] > 0 else CATALOGUE
        reasons[position, 0] = reason
    return reasons
