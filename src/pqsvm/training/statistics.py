"""Summaries of a training set."""

import numpy as np

from pqsvm.model.planes import Matrix

BLOCK_VALUES = 2**17  # entries of X that are copied at once: they stay in the cache


def entry_variance(X: Matrix, weights: np.ndarray) -> float:
    """The variance of all entries of X, with each row counted by its weight."""
    n, d = X.shape
    if not isinstance(X, np.ndarray):
        counts = np.diff(X.indptr)
        own, values = np.repeat(weights, counts), X.data.astype(np.float64, copy=False)
        total = weights.sum() * d
        mean = own @ values / total
        return float((own @ (values - mean) ** 2 + weights @ (d - counts) * mean**2) / total)
    # Measured from one of the entries, so that a common offset costs no digits.
    origin, step = np.float64(X[weights.argmax(), 0]), max(1, BLOCK_VALUES // d)
    first = second = 0.0
    for low in range(0, n, step):
        block, own = X[low : low + step] - origin, weights[low : low + step]
        first += (own @ block).sum()
        block *= block
        second += (own @ block).sum()
    total = weights.sum() * d
    return float(second / total - (first / total) ** 2)
