"""How an experiment's variants compare, per user.

People look at results every day and stop when they like them, which makes an ordinary 95% interval wrong
far more often than 1 time in 20. These are normal-mixture confidence sequences: wider, but always valid.
"""

from dataclasses import dataclass
from math import log, sqrt
from typing import Literal

import sqlalchemy as sa

from store.database import Database
from store.schema.analytics import exposures

ALPHA = 0.05
TIGHTEST_AT_USERS = 5_000
MIN_BUYERS = 20  # in both variants together; with fewer, a mean is far from normal
MIN_USERS = 100  # in each

Verdict = Literal["too_early", "no_clear_difference", "A", "B"]


@dataclass(frozen=True)
class Estimate:
    """A mean per user, and its interval."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Sample:
    """The sums of one figure over one variant's users."""

    users: int = 0
    total: float = 0.0
    squares: float = 0.0

    @property
    def mean(self) -> float:
        return self.total / max(self.users, 1)

    @property
    def variance(self) -> float:
        return max(self.squares - self.total * self.mean, 0) / max(self.users - 1, 1)


@dataclass(frozen=True)
class Comparison:
    """One figure in both variants. `difference` is B minus A, and `verdict` names the higher one."""

    a: Estimate
    b: Estimate
    difference: Estimate
    verdict: Verdict


@dataclass(frozen=True)
class Results:
    """Each pair is A, then B."""

    users: tuple[int, int]
    buyers: tuple[int, int]
    purchases_per_user: Comparison
    revenue_per_user: Comparison


def read_results(database: Database, experiment: str) -> Results:
    """Over every purchase of every user that the experiment has served."""
    purchases, revenue = sa.cast(exposures.c.purchases, sa.Double), exposures.c.revenue
    figures = (
        sa.case((purchases > 0, 1), else_=0),
        purchases,
        purchases * purchases,
        revenue,
        revenue * revenue,
    )
    query = sa.select(exposures.c.variant, sa.func.count(), *map(sa.func.sum, figures))
    query = query.where(exposures.c.experiment == experiment).group_by(exposures.c.variant)
    with database.read() as connection:
        sums = {row[0]: row[1:] for row in connection.execute(query)}
    a, b = (sums.get(variant, (0,) * 6) for variant in (0, 1))
    buyers = a[1] + b[1]
    return Results(
        users=(a[0], b[0]),
        buyers=(a[1], b[1]),
        purchases_per_user=compare(Sample(a[0], *a[2:4]), Sample(b[0], *b[2:4]), buyers),
        revenue_per_user=compare(Sample(a[0], *a[4:6]), Sample(b[0], *b[4:6]), buyers),
    )


def compare(a: Sample, b: Sample, buyers: int) -> Comparison:
    """Estimate both means and their difference."""
    users_a, users_b = max(a.users, 1), max(b.users, 1)
    # A small variant that happens to have no large order yet would look far too certain by its own variance.
    pooled = Sample(a.users + b.users, a.total + b.total, a.squares + b.squares).variance
    variance = max(a.variance / users_a + b.variance / users_b, pooled * (1 / users_a + 1 / users_b))
    difference = _estimate(b.mean - a.mean, variance, users_a + users_b)
    verdict: Verdict = "B" if difference.low > 0 else "A" if difference.high < 0 else "no_clear_difference"
    return Comparison(
        a=_estimate(a.mean, a.variance / users_a, users_a, floor=0.0),
        b=_estimate(b.mean, b.variance / users_b, users_b, floor=0.0),
        difference=difference,
        verdict="too_early" if buyers < MIN_BUYERS or min(a.users, b.users) < MIN_USERS else verdict,
    )


def _estimate(mean: float, variance_of_mean: float, users: int, floor: float = -float("inf")) -> Estimate:
    evidence = users * (-2 * log(ALPHA) + log(1 - 2 * log(ALPHA))) / TIGHTEST_AT_USERS
    radius = sqrt(variance_of_mean * (1 + 1 / evidence) * log((1 + evidence) / ALPHA**2))
    return Estimate(mean, max(mean - radius, floor), mean + radius)
