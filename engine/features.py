"""What the ranker knows of a shopper and a candidate, and the plain rule that it starts from.

Every feature is at least 0, and the ranker is given log2(1 + x) of each.
The columns are part of the bundle's format: a stored ranker reads them by position.
"""

import numpy as np

from engine.arrays import Array, Floats, Slots, kernel
from engine.covisitation import STRONGEST
from engine.events import MINUTE, SECOND, UNDATED
from engine.history import BEHAVIOR_BITS, COUNTS, EVENTS_SINCE, IN_CART, LATEST, MODEL_ITEMS, PRODUCT
from engine.labels import LabelTable
from engine.paths import path_weights
from engine.shortlist import LINK_SHARE, OPINIONS, STEPS, TEXT_MEAN, Opinions
from engine.trends import TOTALS

VISIT_GAP = 30 * MINUTE
AGE_UNIT = 10 * SECOND

(
    PLAIN,
    TOUCHED,
    CARTED,
    AGE,
    AGE_AT_LAST_EVENT,
    RECENCY_RANK,
    EVENTS_AFTER,
    BRAND_RECENT,
    BRAND_ALL,
    CATEGORY_RECENT,
    CATEGORY_ALL,
    PRICE_GAP,
    SHARE,
    CONVERSION,
    KNOWN_SHOPPERS,
    KNOWN_CONVERSION,
    KNOWN_INTENT_CONVERSION,
    KNOWN_DIRECT_PURCHASES,
    KNOWN_REPEATS,
    KNOWN_HISTORY_LENGTH,
    KNOWN_COHESION,
    NEIGHBOURS_SHOPPERS,
    NEIGHBOURS_CONVERSION,
    NEIGHBOURS_DIRECT_PURCHASES,
    HISTORY_LENGTH,
    IDLE,
    VISIT_LENGTH,
    VISIT_PURCHASES,
    FIRST_OPINION,
) = range(29)
FIRST_TREND = FIRST_OPINION + OPINIONS
# After the trends' columns come four for each behavior.
OWN_COUNT, OWN_AGE, SHOPPER_COUNT, PATH_WEIGHT = range(4)


@kernel
def _age(at: int, moment: int) -> float:
    return 0.0 if moment == UNDATED else max(at - moment, 0) / AGE_UNIT


@kernel
def behavior_paths(touched: Array) -> Floats:
    """A shopper's transition strengths over all the shop's behaviors: [K, K]."""
    set_counts = np.zeros((1, 1 << (touched.shape[1] - COUNTS) // 2), np.int64)
    for bits in touched[:MODEL_ITEMS, BEHAVIOR_BITS]:
        set_counts[0, bits] += 1
    weights: Floats = path_weights(set_counts)[0]
    return weights


@kernel
def _describe_shopper(touched: Array, at: int) -> Floats:
    """A row of features with only those filled in that are the same for every candidate."""
    into_target = behavior_paths(touched)[-1]
    behaviors = len(into_target)
    by_behavior = FIRST_TREND + TOTALS + behaviors
    row = np.zeros(by_behavior + 4 * behaviors, np.float32)
    row[HISTORY_LENGTH] = len(touched)
    if len(touched):
        row[IDLE] = _age(at, touched[0, LATEST])
    later = at
    for rank in range(len(touched)):
        for code in range(behaviors):
            row[by_behavior + 4 * code + SHOPPER_COUNT] += touched[rank, COUNTS + code]
        if touched[rank, LATEST] != UNDATED and later - touched[rank, LATEST] <= VISIT_GAP:
            later = touched[rank, LATEST]
            row[VISIT_LENGTH] += 1
            row[VISIT_PURCHASES] += touched[rank, COUNTS + 2 * behaviors - 1] == later
    for code in range(behaviors):
        row[by_behavior + 4 * code + PATH_WEIGHT] = into_target[code]
    return row


@kernel
def describe_history(touched: Array, ranks: Slots, at: int) -> Floats:
    """A row for each candidate, with what this shopper did with it. `ranks` are its rows in `touched`."""
    shopper, behaviors = _describe_shopper(touched, at), (touched.shape[1] - COUNTS) // 2
    by_behavior = len(shopper) - 4 * behaviors
    features = np.empty((len(ranks), len(shopper)), np.float32)
    for position, rank in enumerate(ranks):
        row = features[position]
        for column in range(len(shopper)):
            row[column] = shopper[column]
        if rank < 0:
            continue
        own = touched[rank]
        row[TOUCHED], row[CARTED] = 1, own[IN_CART]
        if own[LATEST] != UNDATED:
            row[AGE], row[AGE_AT_LAST_EVENT] = _age(at, own[LATEST]), _age(touched[0, LATEST], own[LATEST])
            row[RECENCY_RANK], row[EVENTS_AFTER] = rank, own[EVENTS_SINCE]
        for code in range(behaviors):
            row[by_behavior + 4 * code + OWN_COUNT] = own[COUNTS + code]
            row[by_behavior + 4 * code + OWN_AGE] = _age(at, own[COUNTS + behaviors + code])
    return features


@kernel
def add_trends(features: Floats, slots: Slots, sums: Array, scales: Array, weights: Array) -> None:
    for position, slot in enumerate(slots):
        share = total = 0.0
        for column in range(len(scales)):
            count = max(sums[slot, column], 0.0)
            features[position, FIRST_TREND + column] = count * scales[column] * (4 if column < TOTALS else 1)
            share += count * weights[column]
            total += count if column >= TOTALS else 0.0
        features[position, SHARE] = 1e4 * share
        features[position, CONVERSION] = 20 * (max(sums[slot, -1], 0.0) + 0.5) / (total + 10)


@kernel
def add_catalogue(
    features: Floats, slots: Slots, labels: LabelTable, shares: Floats, prices: Array, touched: Array
) -> None:
    """`shares` is as `labels.leanings` fills it."""
    usual_price = priced = 0.0
    for product in touched[:16, PRODUCT]:
        if prices[product] > 0:
            usual_price += prices[product]
            priced += 1
    for position, slot in enumerate(slots):
        row, start, categories = features[position], labels.spans[slot, 0], 0
        for place in range(start, labels.spans[slot, 1]):
            code = labels.codes[place]
            if code > 0 and place == start:
                row[BRAND_RECENT], row[BRAND_ALL] = 20 * shares[code, 0], 20 * shares[code, 1]
            elif code > 0:
                categories += 1
                row[CATEGORY_RECENT] += (20 * shares[code, 0] - row[CATEGORY_RECENT]) / categories
                row[CATEGORY_ALL] += (20 * shares[code, 1] - row[CATEGORY_ALL]) / categories
        if priced and prices[slot] > 0:
            ratio = prices[slot] * priced / usual_price
            row[PRICE_GAP] = max(ratio, 1 / ratio)


@kernel
def add_opinions(features: Floats, opinions: Opinions, places: Slots, facts: Floats, rows: Slots) -> None:
    """`facts` is the bundle's table of what training knew of each item; row -1 is the prior."""
    for position, place in enumerate(places):
        for column in range(OPINIONS):
            features[position, FIRST_OPINION + column] = (
                opinions[column, place] * np.float32(1 / STEPS)
            ) ** 2
        for column in range(facts.shape[1]):
            features[position, KNOWN_SHOPPERS + column] = facts[rows[position], column]


@kernel
def add_plain_rule(features: Floats, touched: Array, ranks: Slots) -> None:
    """Touched items first, by intent, recency and conversion. Then the related and the popular."""
    behaviors = (touched.shape[1] - COUNTS) // 2
    for position, rank in enumerate(ranks):
        row = features[position]
        leaning = (row[CATEGORY_RECENT] + row[BRAND_RECENT] / 2) / 30
        related = row[FIRST_OPINION + LINK_SHARE] / 10 + row[FIRST_OPINION + TEXT_MEAN] / 10
        related += min(row[FIRST_OPINION + STRONGEST], 5) / 10
        popular = np.sqrt(row[SHARE])
        score = 1.5 * np.sqrt(leaning) + related + 1.5 * popular / (popular + 8)
        if rank >= 0 and not touched[rank, BEHAVIOR_BITS] >> behaviors - 1:
            intent, converts = touched[rank, BEHAVIOR_BITS] > 1, np.sqrt(row[CONVERSION])
            if touched[rank, LATEST] == UNDATED:
                score = 4 + intent / 4 + 2 * converts
            else:
                score = 5 + intent + 3 / np.sqrt(1 + rank) + converts / 2
        row[PLAIN] = score


@kernel
def take_logs(features: Floats) -> None:
    """log2(1 + x) in place, within 0.01, from each float's exponent and mantissa.

    The exact function would take a fifth of a whole request.
    """
    values = features.reshape(-1)
    for position in range(len(values)):
        bits = np.float32(values[position] + np.float32(1)).view(np.int32)
        fraction = np.float32(np.int32(bits & 0x7FFFFF)) * np.float32(2**-23)
        bend = np.float32(0.3466) * fraction * (np.float32(1) - fraction)
        values[position] = np.float32(np.int32((bits >> 23) - 127)) + fraction + bend
