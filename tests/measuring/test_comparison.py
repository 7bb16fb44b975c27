"""Simulated experiments, looked at every day as people do."""

from collections import Counter

import numpy as np
import pytest

from store.experiments import Experiment, Variant
from store.measuring.comparison import Sample, compare

DAYS, USERS_A_DAY, BUYING = 20, 1000, 0.06


def sample(values):
    return Sample(len(values), float(values.sum()), float(np.square(values).sum()))


def simulate(seed, lift=1.0, share=0.5):
    """The verdict at which a watchful shop would stop, and whether an interval ever missed the truth."""
    rng, users = np.random.default_rng(seed), DAYS * USERS_A_DAY
    in_b = rng.random(users) < share
    purchases = rng.poisson(BUYING * np.where(in_b, lift, 1) * rng.gamma(0.5, 2, users))
    revenue = purchases * rng.lognormal(3, 0.8, users)
    truth = BUYING * (lift - 1) * np.exp(3 + 0.8**2 / 2)
    verdict, missed = None, False
    for end in range(USERS_A_DAY, users + 1, USERS_A_DAY):
        seen, b = revenue[:end], in_b[:end]
        comparison = compare(sample(seen[~b]), sample(seen[b]), np.count_nonzero(seen))
        verdict = verdict or (comparison.verdict if comparison.verdict in ("A", "B") else None)
        missed |= not comparison.difference.low <= truth <= comparison.difference.high
    return verdict, missed


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_two_equal_variants_rarely_differ_on_any_day(share):
    verdicts = Counter(simulate(seed, share=share)[0] for seed in range(200))
    assert verdicts[None] >= 190


@pytest.mark.parametrize(("lift", "winner"), [(1.6, "B"), (0.55, "A")])
def test_a_planted_effect_is_found_and_lies_within_the_intervals(lift, winner):
    verdicts, misses = zip(*(simulate(seed, lift) for seed in range(100)), strict=True)
    assert verdicts.count(winner) >= 90
    assert sum(misses) <= 5


def test_an_interval_worked_out_by_hand():
    # Means 0.1 and 0.2; pooled variance 0.1275, so a standard error of 0.0101; 3.04 of those at 5,000 users.
    comparison = compare(Sample(2500, 250, 250), Sample(2500, 500, 500), buyers=750)
    difference = comparison.difference
    assert (difference.low, difference.mean, difference.high) == pytest.approx(
        (0.0693, 0.1, 0.1307), abs=1e-4
    )
    assert comparison.verdict == "B"


def test_there_is_no_verdict_on_too_few_users_or_buyers():
    assert compare(Sample(), Sample(), 0).verdict == "too_early"
    assert compare(Sample(99), Sample(99, 90, 90), 90).verdict == "too_early"
    assert compare(Sample(5000), Sample(5000, 19, 19), 19).verdict == "too_early"


def test_the_split_keeps_its_share_and_differs_between_experiments():
    users = [f"u{number}" for number in range(20_000)]
    first, second = (
        np.array([Experiment(name, (Variant(), Variant()), 0.2, 1).variant_of(user) for user in users])
        for name in ("first", "second")
    )
    assert (first.mean(), second.mean(), (first & second).mean()) == pytest.approx((0.2, 0.2, 0.04), abs=0.01)
