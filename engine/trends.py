"""Each item's activity, decayed by event time at several rates."""

import numpy as np
from numpy.typing import NDArray

from engine.arrays import Array, Slots, grown, kernel
from engine.events import DAY, HOUR, MINUTE, REFUND_CODE, UNDATED
from engine.history import AT, CODE, SLOT, Events

HALF_LIVES = np.array([2 * HOUR, DAY, 10 * DAY], np.float64)
RATES = len(HALF_LIVES)
# Columns: decayed events at each rate, decayed purchases at each rate, then a plain total for each behavior.
ACTIVITY, PURCHASES, TOTALS = 0, RATES, 2 * RATES

# What one shopper can add in a day. A bot counts for no more than a keen customer.
DAILY_EVENTS = 300
DAILY_REPEATS = 3
ALLOWANCE_SLOTS = 1 << 18

LONGEST_SILENCE = 7 * DAY

PURCHASE_WEIGHT = 4.0
ALL_TIME_WEIGHT = 0.3
LASTING_ALL_TIME_WEIGHT = 2.0
# A rate with few events behind it is mostly noise: its shares are taken of this many more.
PRIOR_EVENTS = 2000.0
# Sums are kept relative to an anchor moment, which moves before they could overflow.
ANCHOR_SPAN = 400 * int(HALF_LIVES[0])


class Trends:
    """Sums, so the order of arrival does not matter. `by_product` joins the variants of `by_item`."""

    def __init__(self, behaviors: int) -> None:
        self.by_item: Array = np.zeros((0, TOTALS + behaviors))
        self.by_product = self.by_item
        self.overall: Array = np.zeros(TOTALS + behaviors)
        self.anchor = self.newest = UNDATED
        self._allowances = np.zeros((ALLOWANCE_SLOTS, 2), np.int64)

    def grow(self, capacity: int) -> None:
        shared = self.by_product is self.by_item
        self.by_item = grown(self.by_item, capacity)
        self.by_product = self.by_item if shared else grown(self.by_product, capacity)

    def regroup(self, product_of: Slots) -> None:
        variants = np.flatnonzero(product_of != np.arange(len(product_of)))
        self.by_product = self.by_item.copy() if len(variants) else self.by_item
        self.by_product[variants] = 0
        np.add.at(self.by_product, product_of[variants], self.by_item[variants])

    def add(self, events: Events, user_keys: NDArray[np.int64], product_of: Slots) -> None:
        self.newest = max(self.newest, int(events[:, AT].max()))
        joined = self.by_product is not self.by_item
        if self.newest > self.anchor + ANCHOR_SPAN:
            decay = self.measures(self.newest)[0]
            for sums in (self.overall[None], self.by_item, *[self.by_product] * joined):
                sums *= decay
            self.anchor = self.newest
        steps = _steps(events, user_keys, self._allowances, self.anchor, len(self.overall))
        _accumulate(steps, events, product_of, self.by_item, self.by_product, joined, self.overall)

    def replace(self, slots: Slots, sums: Array, anchor: int, newest: int) -> None:
        """Start again from saved sums."""
        self.by_item[:] = 0
        self.by_item[slots] = sums
        self.overall = sums.sum(axis=0)
        self.anchor, self.newest = anchor, newest
        self._allowances[:] = 0

    def present(self, at: int) -> int:
        """The moment to answer at. A log that ended long before it is answered as of its end."""
        return self.newest if self.newest != UNDATED and at > self.newest + LONGEST_SILENCE else at

    def clock(self, at: int) -> int:
        """The minute that trends are measured at. They stop decaying a day after the last event."""
        return min(max(at - at % MINUTE, self.newest), self.newest + DAY)

    def measures(self, clock: int) -> tuple[Array, Array]:
        """The scales that make a row of sums its counts at that moment, and the weights that make it one
        number: the product's share of what is going on.
        """
        scales = _scales(clock - self.anchor, len(self.overall))
        return scales, _weights(self.overall, scales)


@kernel
def _scales(elapsed: int, width: int) -> Array:
    scales = np.ones(width)
    for rate in range(RATES):
        scales[ACTIVITY + rate] = scales[PURCHASES + rate] = 2.0 ** (-elapsed / HALF_LIVES[rate])
    return scales


@kernel
def _within_allowance(allowances: Array, key: int, limit: int) -> bool:
    """Count a key in a fixed table. A newer key takes its place over, which only errs toward counting."""
    place = (key * 0x2545F4914F6CDD1D >> 40) % ALLOWANCE_SLOTS
    if allowances[place, 0] != key:
        allowances[place, 0], allowances[place, 1] = key, 0
    allowances[place, 1] += 1
    return bool(allowances[place, 1] <= limit)


@kernel
def _steps(events: Events, user_keys: Array, allowances: Array, anchor: int, width: int) -> Array:
    """What each event adds to its item's sums."""
    steps = np.zeros((len(events), width))
    target = width - TOTALS - 1
    for position in range(len(events)):
        slot, code, at = events[position, SLOT], events[position, CODE], events[position, AT]
        refund = code == REFUND_CODE
        if code < 0 and not refund:
            continue
        day = user_keys[position] + at // DAY
        if not _within_allowance(allowances, day ^ (slot * 16 + code + 3) << 24, DAILY_REPEATS):
            continue
        # Purchases have an allowance of their own, which no amount of looking uses up.
        if not _within_allowance(allowances, ~day if refund or code == target else day, DAILY_EVENTS):
            continue
        # A refund counts as of its own moment: finding its purchase would make the sums depend on order.
        amount, code = (-1.0, target) if refund else (1.0, code)
        steps[position, TOTALS + code] = amount
        for rate in range(RATES if at != UNDATED else 0):
            decayed = amount * 2.0 ** ((at - anchor) / HALF_LIVES[rate])
            steps[position, ACTIVITY + rate] = decayed
            steps[position, PURCHASES + rate] = decayed if code == target else 0.0
    return steps


@kernel
def _accumulate(
    steps: Array,
    events: Events,
    product_of: Slots,
    by_item: Array,
    by_product: Array,
    joined: bool,
    overall: Array,
) -> None:
    for position in range(len(events)):
        slot = events[position, SLOT]
        for column in range(steps.shape[1]):
            by_item[slot, column] += steps[position, column]
            overall[column] += steps[position, column]
            if joined:
                by_product[product_of[slot], column] += steps[position, column]


@kernel
def _weights(overall: Array, scales: Array) -> Array:
    weights = np.empty(len(overall))
    for rate in range(RATES):
        mass = (overall[ACTIVITY + rate] + PURCHASE_WEIGHT * overall[PURCHASES + rate]) * scales[rate]
        weights[ACTIVITY + rate] = scales[rate] / (max(mass, 0.0) + PRIOR_EVENTS)
        weights[PURCHASES + rate] = PURCHASE_WEIGHT * weights[ACTIVITY + rate]
    mass = PURCHASE_WEIGHT * overall[-1]
    for column in range(TOTALS, len(overall)):
        mass += overall[column]
    for column in range(TOTALS, len(overall)):
        weights[column] = ALL_TIME_WEIGHT / (max(mass, 0.0) + PRIOR_EVENTS)
    weights[-1] *= 1 + PURCHASE_WEIGHT
    return weights


@kernel
def lasting_weights(weights: Array) -> Array:
    """The weights of the slowest rate and of the totals alone."""
    lasting = weights.copy()
    lasting[ACTIVITY : ACTIVITY + RATES - 1] = lasting[PURCHASES : PURCHASES + RATES - 1] = 0
    lasting[TOTALS:] *= LASTING_ALL_TIME_WEIGHT / ALL_TIME_WEIGHT
    return lasting
