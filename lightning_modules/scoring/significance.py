"""Intervals over what is independent: the people or clips that were tested, and the seeds."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

# With no error in n clips the rate may still be 3 / n, which is about two of these over n.
LEAST_ERROR_IN_CLIPS = 1.5


class Tally(NamedTuple):
    """An accuracy in parts. A unit is a person, or a clip.

    Attributes:
        hits: ``[seeds, units]``.
        weights: ``[units]``: how many clips each unit has, and so the hits that it can have.
    """

    hits: np.ndarray
    weights: np.ndarray


class Estimate(NamedTuple):
    """``ci95`` is the interval's half-width, and ``p`` the two-sided p-value of a mean of 0."""

    mean: float
    ci95: float
    p: float


def accuracy(tally: Tally) -> Estimate:
    return _estimate([tally])


def difference(one: Tally, other: Tally) -> Estimate:
    """``one`` minus ``other``: paired by unit, while each has seeds of its own."""
    return _estimate([one, other._replace(hits=-other.hits)])


def _estimate(terms: list[Tally]) -> Estimate:
    """The sum of accuracies, with jackknife variances and Welch's degrees of freedom.

    Student's t is what keeps the coverage with five people or three seeds, where the percentiles
    of a bootstrap are too narrow. Noise that is a seed's and a unit's together is in both
    variances, which errs on the wide side.
    """
    by_seed = [hits.sum(1) / weights.sum() for hits, weights in terms]
    mean = float(sum(accuracies.mean() for accuracies in by_seed))
    if min(np.count_nonzero(weights) for _, weights in terms) < 2:
        return Estimate(mean, math.nan, math.nan)

    without_unit = np.sum([_without_each_unit(term) for term in terms], 0)
    asked = int(np.count_nonzero(terms[0].weights))
    variances = [((len(without_unit) - 1) * without_unit.var(), asked - 1)]
    variances += [
        (each.var(ddof=1) / len(each), len(each) - 1) for each in by_seed if len(each) > 1
    ]

    variance = sum(part for part, _ in variances)
    unsureness = sum(part**2 / freedom for part, freedom in variances)
    freedom = variance**2 / unsureness if unsureness else asked - 1
    error = max(math.sqrt(variance), LEAST_ERROR_IN_CLIPS / terms[0].weights.sum())
    half_width, p = stats.t.ppf(0.975, freedom) * error, 2 * stats.t.sf(abs(mean) / error, freedom)
    return Estimate(mean, float(half_width), float(p))


def _without_each_unit(tally: Tally) -> np.ndarray:
    hits = tally.hits.mean(0)
    return np.asarray((hits.sum() - hits) / (tally.weights.sum() - tally.weights))
