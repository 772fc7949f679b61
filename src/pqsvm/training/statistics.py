"""Summaries of a training set."""

from typing import Any

import numpy as np

BLOCK_VALUES = 2**17


def entry_variance(X: Any, weights: np.ndarray) -> float:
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


def content_folds(X: Any, labels: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Deal each class's distinct rows into folds, in an order that depends on their content alone.

    Copies of a row share a fold. A class with one distinct row gets −1, and is never held out.
    """
    if isinstance(X, list):
        keys = np.arange(len(labels), dtype=np.float64)
    else:
        direction = np.random.default_rng(seed).standard_normal(X.shape[1])
        step = max(1, BLOCK_VALUES // X.shape[1]) if isinstance(X, np.ndarray) else len(labels)
        keys = np.concatenate(
            [X[low : low + step] @ direction for low in range(0, len(labels), step)]
        )
    order = np.lexsort((keys, labels))
    keys, ranked = keys[order], labels[order]
    is_new = np.diff(keys, prepend=-np.inf) > 1e-13 * np.abs(keys)
    firsts = np.searchsorted(ranked, ranked)
    distinct = is_new.cumsum()
    distinct -= distinct[firsts]
    lasts = np.searchsorted(ranked, ranked, side="right") - 1
    folds = np.empty(len(labels), np.int64)
    folds[order] = np.where(distinct[lasts] > 0, distinct % n_folds, -1)
    return folds
