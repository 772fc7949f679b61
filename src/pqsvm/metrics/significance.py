"""Tests between models that were judged on the same rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from pqsvm.metrics.glossary import DIFFERENCE, PAIRS
from pqsvm.runtime.docstrings import documented


class Difference(NamedTuple):
    """The result of a test between two models, a and b.

    Attributes
    ----------
    mean : float
        The mean of a's scores minus b's.
    statistic : float
        The test's statistic.
    pvalue : float
        Its two-sided p-value.
    """

    mean: float
    statistic: float
    pvalue: float


@documented(PAIRS, returns=DIFFERENCE)
def corrected_t_test(
    scores_a: ArrayLike, scores_b: ArrayLike, *, n_train: float, n_test: float
) -> Difference:
    """Compare two models' scores on the same folds, by Nadeau and Bengio's resampled t-test.

    Training sets overlap, so the variance of the mean difference is taken as
    (1 / folds + n_test / n_train) times that of one fold's difference.

    Parameters
    ----------
    n_train : float
        The number of training rows in a fold.
    n_test : float
        The number of test rows in a fold. Only the ratio of the two matters.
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


@documented(PAIRS, returns=DIFFERENCE)
def sign_test(scores_a: ArrayLike, scores_b: ArrayLike, *, weighted: bool = False) -> Difference:
    """Compare two models on the rows or subjects of one test set. The statistic is a's wins.

    With scores of 1 for right and 0 for wrong, this is McNemar's exact test. If `weighted`, a win
    counts by its size, so the test is of the mean: the differences stand for as many equal ones as
    would give their sum the same variance under random signs.

    Parameters
    ----------
    weighted : bool
        Whether a win counts by its size.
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


@documented()
def against_best(pvalue: float, n_methods: int, freedom: float = np.inf) -> float:
    """Adjust the p-value of a method against the one that came out best.

    The best was picked from the same results, so every pair could have been tested, and Tukey's
    range allows for that.

    Parameters
    ----------
    pvalue : float
        The two-sided p-value of the test between the two.
    n_methods : int
        The number of methods that were compared.
    freedom : float
        The degrees of freedom, if it was a t-test.

    Returns
    -------
    float
        The adjusted p-value.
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
