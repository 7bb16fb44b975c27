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
    return _asking_for(
        log, _one_each(log, eligible if among is None else eligible & among, most, random), known
    )


def split_for_stopping(log: Log, target: int, known: Mask, most: int, random: np.random.Generator) -> Split:
    """Purchases for half the users, and for the others an item that was new to them, with all its events.

    Most purchases are of items already touched. By those alone, a model that only remembers would look best.
    """
    purchases = split_by_user(log, target, known, most // 2, random)
    pairs = log.users.astype(np.int64) << 32 | log.slots
    first_touches = np.zeros(len(log), np.bool_)
    first_touches[np.flatnonzero(known)[np.unique(pairs[known], return_index=True)[1]]] = True
    others = first_touches & ~np.isin(log.users, purchases.queries.users)
    others &= np.bincount(log.users[first_touches], minlength=log.users.max() + 1)[log.users] > 1
    finds = _one_each(log, others, most // 2, random)
    cuts = np.union1d(purchases.queries.cuts, finds)
    return _asking_for(log, cuts, purchases.known & ~np.isin(pairs, pairs[finds]))


def _one_each(log: Log, eligible: Mask, most: int, random: np.random.Generator) -> Array:
    """The latest eligible event of each of some users; any one, where there are no times."""
    events = random.permutation(np.flatnonzero(eligible))
    events = events[np.argsort(-log.moments[events], kind="stable")]
    return np.sort(random.permutation(events[np.unique(log.users[events], return_index=True)[1]])[:most])


def _asking_for(log: Log, cuts: Array, known: Mask) -> Split:
    known = known.copy()
    known[cuts] = False
    return Split(known, Queries(log.users[cuts], cuts, cuts + 1, log.moments[cuts]))
