"""Intervals for means over independent units: rows, or whole groups of rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

# A few good groups cannot rule out a bad one, so each limit imagines this share of one more group
# at the far end of the scale. A half makes the limit for flawless groups about Wilson's.
UNSEEN_GROUP = 0.5


class Estimate(NamedTuple):
    """A figure with its confidence interval. Its numbers are NaN where it does not exist.

    Attributes
    ----------
    value : float
        The figure.
    low : float
        The interval's lower limit.
    high : float
        Its upper limit.
    n : int
        The number of rows that the figure rests on.
    """

    value: float
    low: float
    high: float
    n: int


NO_ESTIMATE = Estimate(np.nan, np.nan, np.nan, 0)


class Share(NamedTuple):
    """A mean of values from 0 to 1. Each unit has the sum of its values, and their number."""

    totals: np.ndarray
    sizes: np.ndarray

    @classmethod
    def by_unit(cls, totals: np.ndarray, sizes: np.ndarray, units: np.ndarray) -> "Share":
        return cls(np.bincount(units, totals), np.bincount(units, sizes))

    @property
    def value(self) -> float:
        return float(self.totals.sum() / self.sizes.sum())

    @property
    def n_units(self) -> float:
        """Kish's number of equal units that would give the mean the same variance."""
        return float(self.sizes.sum() ** 2 / (self.sizes**2).sum())


def wilson(share: float, n: float, confidence: float) -> tuple[float, float]:
    """Return Wilson's limits for a share of `n` trials, which need not be a whole number."""
    pull = special.ndtri(_upper_level(confidence)) ** 2 / n
    centre = (share + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    low, high = float(centre - reach), float(centre + reach)
    return 0.0 if share == 0 else low, 1.0 if share == 1 else high


def share_limits(share: Share, confidence: float) -> tuple[float, float]:
    """Return limits that widen as the units differ, and that a worse value never raises.

    They are those of the empirical likelihood (Owen, 1988), with an unseen group added. Units vary
    most when each is all right or all wrong, so Wilson's limits for the units are the widest.
    """
    low, high = wilson(share.value, share.n_units, confidence)
    mirrored = Share(share.sizes - share.totals, share.sizes)
    return (
        _least_plausible(share, low, confidence),
        1 - _least_plausible(mirrored, 1 - high, confidence),
    )


def proportion(hits: np.ndarray, trials: np.ndarray, units: np.ndarray, level: float) -> Estimate:
    """Return the hits' share of the trials. Each row has at most one trial."""
    n = float(trials.sum())
    if not n:
        return NO_ESTIMATE
    share = Share.by_unit(hits, trials, units)
    low, high = wilson(share.value, n, level)
    if len(share.sizes) < len(units):
        by_groups = share_limits(share, level)
        low, high = min(low, by_groups[0]), max(high, by_groups[1])
    return Estimate(share.value, low, high, round(n))


def summed_reach(
    shares: Sequence[Share], limits: Sequence[tuple[float, float]]
) -> tuple[float, float]:
    """Return how far the interval of a sum of shares reaches down and up, from their own limits.

    This is the square-and-add method (Newcombe, 1998), allowing for shares that move together
    because they have units in common. Shares that move apart get no credit for it.
    """
    residuals = np.array([share.totals - share.value * share.sizes for share in shares])
    residuals /= np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), 1e-9)
    correlation = np.maximum(residuals @ residuals.T, np.eye(len(shares)))
    down, up = np.abs(np.transpose(limits) - [share.value for share in shares])
    return float(np.sqrt(down @ correlation @ down)), float(np.sqrt(up @ correlation @ up))


def jackknife(
    statistic: Callable[..., np.ndarray],
    terms: Sequence[np.ndarray],
    units: np.ndarray,
    confidence: float,
) -> Estimate:
    """Return a smooth `statistic` of the means of `terms`, leaving out one unit at a time.

    Errors have heavy tails, so a few units give most of the variance. The degrees of freedom are
    the number of equal units that would give it (Satterthwaite's rule, with one for each unit).
    """
    level, n = _upper_level(confidence), len(units)
    with np.errstate(divide="ignore", invalid="ignore"):
        value = float(statistic(*(term.mean() for term in terms)))
        rest = n - np.bincount(units)
        left_out = statistic(*((term.sum() - np.bincount(units, term)) / rest for term in terms))
        squares = (left_out - left_out.mean()) ** 2
        freedom = np.fmin(len(squares) - 1, squares.sum() ** 2 / (squares**2).sum())
        reach = special.stdtrit(freedom, level) * np.sqrt((len(squares) - 1) * squares.mean())
    return Estimate(value, float(value - reach), float(value + reach), n)


def student_quantile(n_units: int, confidence: float) -> float:
    """Return the multiple of a standard error that an interval from `n_units` units reaches."""
    return float(special.stdtrit(n_units - 1, _upper_level(confidence)))


def _upper_level(confidence: float) -> float:
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, not {confidence}.")
    return (1 + confidence) / 2


def _least_plausible(share: Share, floor: float, confidence: float) -> float:
    """Return the least mean, from `floor` up, that the likelihood ratio does not reject."""
    # Equal units are counted, not listed: most figures have only a few kinds.
    kinds, counts = np.unique(share.totals + 1j * share.sizes, return_counts=True)
    totals = np.append(kinds.real, 0.0)
    sizes = np.append(kinds.imag, share.sizes.sum() / share.n_units)
    weights = np.append(counts, UNSEEN_GROUP)
    critical = special.ndtri(_upper_level(confidence)) ** 2 / 2

    def excess(mean: float) -> float:
        gaps = totals - mean * sizes
        # Beyond this multiplier, the largest unit could get a negative probability.
        most = (1 - 1e-9) / (mean * sizes.max())

        def slope(multiplier: float) -> float:
            return weights @ (gaps / (1 + multiplier * gaps))

        if slope(0.0) <= 0:
            return -critical
        multiplier = most if slope(most) >= 0 else optimize.brentq(slope, 0.0, most, rtol=1e-7)
        return weights @ np.log1p(multiplier * gaps) - critical

    if floor <= 0 or excess(floor) <= 0:
        return floor
    return float(optimize.brentq(excess, floor, share.value, xtol=1e-10))
