"""Cuts a log into what may be learned from and the purchases to ask about."""

from typing import NamedTuple

import numpy as np

from engine.arrays import Array, Mask
from engine.events import UNDATED
from engine.features import VISIT_GAP
from training.log import Log

VISITS_PER_USER = 40


class Queries(NamedTuple):
    """Moments at which a user is asked about. Positions index the log.

    In a timed log the history is the user's events before `cuts`, and the answers are their purchases from
    there up to `ends`. Without times the history is all that was not held out, and the answer is at `cuts`.
    """

    users: Array
    cuts: Array
    ends: Array
    moments: Array

    def take(self, kept: Array) -> "Queries":
        return Queries(*(column[kept] for column in self))


class Split(NamedTuple):
    """Models and counts may use the `known` events alone."""

    known: Mask
    queries: Queries


def moment_before(log: Log, target: int, purchases: int) -> int:
    """The moment from which on the log has about this many purchases."""
    moments = np.sort(log.moments[log.codes == target])
    return max(int(moments[max(len(moments) - max(purchases, 1), 0)]), UNDATED + 1)


def split_by_time(
    log: Log, target: int, start: int, end: int | None, most: int, per_visit: int, random: np.random.Generator
) -> Split:
    """Ask at random points of the visits in a window, each up to the visit's last purchase."""
    moments = log.moments
    inside = (moments >= start) & (moments < (end or np.inf))
    continues = np.append(False, (np.diff(log.users) == 0) & (np.diff(moments) <= VISIT_GAP))
    positions = np.flatnonzero(inside)
    begins = ~(continues & np.roll(inside, 1))[positions]
    visits = np.cumsum(begins) - 1
    firsts, ends = positions[begins], np.zeros(begins.sum(), np.int64)
    bought = log.codes[positions] == target
    ends[visits[bought]] = positions[bought] + 1
    firsts, ends = firsts[ends > 0], ends[ends > 0]
    from_last = np.searchsorted(log.users[firsts], log.users[firsts], "right") - np.arange(len(firsts))
    chosen = random.permutation(np.flatnonzero(from_last <= VISITS_PER_USER))[:most]
    firsts, ends = firsts[chosen], ends[chosen]
    each = np.minimum(ends - firsts, np.clip(most // max(len(chosen), 1), 1, per_visit))
    firsts, ends = np.repeat(firsts, each), np.repeat(ends, each)
    cuts, distinct = np.unique(random.integers(firsts, ends), return_index=True)
    # A shelf is asked for right after an event, just before the next, or in between.
    wait = np.where(continues[cuts], moments[cuts] - moments[cuts - 1], 0)
    asked_at = moments[cuts] - (wait * np.clip(random.uniform(-0.5, 1.5, len(cuts)), 0, 1)).astype(np.int64)
    return Split(moments < start, Queries(log.users[cuts], cuts, ends[distinct], asked_at))


def split_by_user(
    log: Log, target: int, known: Mask, most: int, random: np.random.Generator, among: Mask | None = None
) -> Split:
    """Hold out one purchase each of some users who have other events. In a timed log it is their last."""
    sizes = np.bincount(log.users[known], minlength=log.users.max(initial=0) + 1)
    eligible = known & (log.codes == target) & (sizes[log.users] > 1)
    purchases = random.permutation(np.flatnonzero(eligible if among is None else eligible & among))
    purchases = purchases[np.argsort(-log.moments[purchases], kind="stable")]
    cuts = purchases[np.unique(log.users[purchases], return_index=True)[1]]
    cuts = np.sort(random.permutation(cuts)[:most])
    known = known.copy()
    known[cuts] = False
    return Split(known, Queries(log.users[cuts], cuts, cuts + 1, log.moments[cuts]))
