"""Tests between models that were judged on the same rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats


class Difference(NamedTuple):
    """The mean of a − b, the test's statistic and its two-sided p-value."""

    mean: float
    statistic: float
    pvalue: float


def corrected_t_test(
    scores_a: ArrayLike, scores_b: ArrayLike, *, n_train: float, n_test: float
) -> Difference:
    """Compare two models' scores on the same folds, by Nadeau and Bengio's resampled t-test.

    Training sets overlap, so the variance of the mean difference is taken as
    (1 / folds + n_test / n_train) times that of one fold's difference.
    """
    differences = _paired_differences(scores_a, scores_b)
    if len(differences) < 2 or not (n_train > 0 and n_test > 0):
        raise ValueError("The test needs two or more folds, and positive n_train and n_test.")
    mean = float(differences.mean())
    variance = differences.var(ddof=1) * (1 / len(differences) + n_test / n_train)
    with np.errstate(divide="ignore"):
        statistic = float(mean / np.sqrt(variance)) if mean else 0.0
    pvalue = 2 * special.stdtr(len(differences) - 1, -abs(statistic))
    return Difference(mean, statistic, float(pvalue))


def sign_test(scores_a: ArrayLike, scores_b: ArrayLike, *, weighted: bool = False) -> Difference:
    """Compare two models on the rows or subjects of one test set. The statistic is a's wins.

    With scores of 1 for right and 0 for wrong, this is McNemar's exact test. If `weighted`, a win
    counts by its size, so the test is of the mean: the differences stand for as many equal ones as
    would give their sum the same variance under random signs.
    """
    differences = _paired_differences(scores_a, scores_b)
    votes = np.sign(differences)
    if weighted and votes.any():
        votes = differences * (np.abs(differences).sum() / (differences**2).sum())
    wins, losses = float(votes[votes > 0].sum()), float(-votes[votes < 0].sum())
    fewer, more = sorted([wins, losses])
    # The binomial tail as a beta function, which takes counts that are not whole.
    pvalue = min(1.0, 2 * special.betainc(more, fewer + 1, 0.5)) if more else 1.0
    return Difference(float(differences.mean()), wins, float(pvalue))


def against_best(pvalue: float, n_methods: int, freedom: float = np.inf) -> float:
    """Adjust the two-sided p-value of a method against the one that came out best of `n_methods`.

    The best was picked from the same results, so every pair could have been tested, and Tukey's
    range allows for that. `freedom` is the degrees of freedom of a t-test.
    """
    if n_methods <= 2 or pvalue in (0, 1):
        return pvalue
    statistic = stats.t.isf(pvalue / 2, freedom)
    adjusted = stats.studentized_range.sf(statistic * np.sqrt(2), n_methods, freedom)
    # Far in the tail the integral is only rounding, and Bonferroni's bound is the better figure.
    return float(np.clip(adjusted, pvalue, pvalue * n_methods * (n_methods - 1) / 2))


def _paired_differences(scores_a: ArrayLike, scores_b: ArrayLike) -> np.ndarray:
    a, b = np.asarray(scores_a, dtype=float), np.asarray(scores_b, dtype=float)
    if a.ndim != 1 or a.shape != b.shape or not a.size or not np.isfinite(a - b).all():
        raise ValueError("The scores must be two lists of finite numbers, of the same length.")
    return a - b
