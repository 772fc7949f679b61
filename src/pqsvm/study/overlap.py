"""Finding test rows that are also training rows, which would make a test look too good."""

import hashlib
from collections import Counter
from itertools import pairwise

import numpy as np
from scipy import sparse, special

from pqsvm.study.examples import Examples

# In a table of a few categories, different cases share a row. Matches count as the same cases only
# where so many would arise that way less often than this.
_BY_CHANCE = 0.001


def fingerprint(examples: Examples) -> str:
    """Return a digest by which all the same rows can be known again, in any order.

    It tells nothing of any one row, so a model file may hold it.
    """
    return hashlib.sha256(b"".join(sorted(_row_digests(examples)))).hexdigest()[:16]


def count_seen(train: Examples, test: Examples) -> int:
    """Return how many test rows repeat a training row, or 0 if chance could explain them."""
    known, new = Counter(_row_digests(train)), Counter(_row_digests(test))
    n_seen = sum(count for digest, count in new.items() if digest in known)
    # A new row finds a twin about as often as a training row finds one among the others.
    n_twins = sum(count for count in known.values() if count > 1)
    by_chance = special.bdtrc(n_seen - 1, len(test), (n_twins + 1) / (len(train) + 1))
    return n_seen if known == new or by_chance < _BY_CHANCE else 0


def _row_digests(examples: Examples) -> list[bytes]:
    X, y = examples.X, examples.y.astype(float)
    if sparse.issparse(X):
        cells = np.column_stack([X.indices, X.data])
        rows = (cells[start:stop] for start, stop in pairwise(X.indptr))
    else:
        # A missing value has many bit patterns, and zero has two.
        rows = (row for row in np.where(np.isnan(X), np.inf, X + 0.0))
    return [
        hashlib.blake2b(row.tobytes() + label.tobytes(), digest_size=8).digest()
        for row, label in zip(rows, y, strict=True)
    ]
