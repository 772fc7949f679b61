"""Which one-against-one machines a row's predicted class depends on.

A class that wins all of its pairs is predicted whatever the other machines say, so most rows need
K − 1 machines of the K (K − 1) / 2.
"""

import numpy as np

from pqsvm.model.scheme import Scheme


def is_by_votes(scheme: Scheme) -> bool:
    return scheme.is_pairwise and scheme.decoding in ("vote", "hamming")


def next_machines(scheme: Scheme, scores: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Mark, for each row, the unknown machines of the likeliest class that could still win.

    The arrays are (row, machine). Scores that are not known are estimates.
    """
    n_classes = int(scheme.present.sum())
    machines = scheme.words.machines.astype(np.int64).reshape(n_classes, -1)
    margins, seen = (
        scores[:, machines] * scheme.words.signs.reshape(n_classes, -1),
        known[:, machines],
    )
    complete, defeats = seen.all(axis=2), (margins <= 0).sum(axis=2)
    fewest = np.where(complete, defeats, n_classes).min(axis=1, keepdims=True)
    could_win = ~complete & ((seen & (margins < 0)).sum(axis=2) <= fewest)
    rows = np.flatnonzero(could_win.any(axis=1))
    likeliest = np.where(could_win, defeats, n_classes)[rows].argmin(axis=1)
    wanted = np.zeros_like(known)
    wanted[rows[:, None], machines[likeliest]] = True
    return wanted & ~known
