"""Give each problem of a batch only the sparse columns that its own rows use.

A pair of small classes uses few of a large vocabulary, and every other weight is zero. Each entry
of the batch becomes a row of a narrow matrix, whose columns differ from problem to problem.
"""

import numpy as np
from scipy import sparse

from pqsvm.solvers.batch import Problems, Solutions


class OwnColumns:
    """`problems` are the batch's, on the rows of `features`."""

    def __init__(self, X: sparse.csr_array, problems: Problems) -> None:
        entries, d = X[problems.rows], X.shape[1]
        owners = np.repeat(np.arange(problems.size), np.diff(entries.indptr[problems.starts]))
        keys, is_used = owners * d + entries.indices, np.zeros(problems.size * d, bool)
        is_used[keys] = True
        # Places in a flat array of planes, on the old columns and on the new.
        self.old = np.flatnonzero(is_used)
        users, starts = self.old // d, self.old.searchsorted(d * np.arange(problems.size))
        columns, places = np.arange(len(users)) - starts[users], np.empty(len(is_used), np.int32)
        places[self.old], width = columns, columns.max(initial=0) + 1
        self.new = users * width + columns
        parts = entries.data, places[keys], entries.indptr
        self.features = sparse.csr_array(parts, (len(problems.rows), width))
        self.problems = problems._replace(rows=np.arange(len(problems.rows)))

    def enter(self, solutions: Solutions) -> Solutions:
        """The start on the new columns. It shares the multipliers and the reports."""
        coef = np.zeros((*solutions.coef.shape[:2], self.features.shape[1]))
        coef[0].put(self.new, solutions.coef[0].take(self.old))
        return Solutions(solutions.dual, coef, solutions.report)

    def leave(self, found: Solutions, solutions: Solutions) -> None:
        solutions.coef[...] = 0.0
        for narrow, wide in zip(found.coef, solutions.coef, strict=True):
            wide.put(self.old, narrow.take(self.new))
