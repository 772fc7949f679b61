"""The fitted model: the one value that prediction, files, exports and plots read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pqsvm.kernels.basis import Weights
from pqsvm.kernels.expansion import Expansion
from pqsvm.model.heads import Classifier, Head, LabelHead
from pqsvm.model.planes import Planes
from pqsvm.runtime.threads import Workers, even_slices

Rows = Any  # an array, a CSR matrix, or whatever a user's kernel function reads
Features = Planes | Expansion

CHUNK_SCORES = 2**22  # machine scores that are held at once: 32 MB
LEAST_CHUNK = 16  # rows; with fewer, reading the weights costs more than using them
# From this many machines the scores are much of the work, so each thread takes whole chunks of a
# size that stays in its cache. With fewer, the threads share each chunk's kernel values.
MANY_MACHINES, CACHED_SCORES, LEAST_CACHED_CHUNK = 200, 2**17, 64
SCORE_COST = 5.0  # nanoseconds to sum and decode one machine's score for one row


def row_count(X: Rows) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def row_chunks(n_rows: int, n_scores: int) -> list[slice]:
    """Cut rows with this many scores each into pieces of bounded memory."""
    return even_slices(n_rows, -(-n_rows // max(LEAST_CHUNK, CHUNK_SCORES // n_scores)))


def products(features: Features, X: Rows, rows: np.ndarray | slice, workers: Workers) -> np.ndarray:
    """w·x, shaped (row, machine)."""
    if isinstance(features, Planes):
        return features.products(X, rows)
    rows = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
    return features.scores(X, rows, workers)


def for_prediction(features: Features, head: Head, tol: float) -> Features:
    """Let a classifier's kernel sums run in float32 where their rounding stays within `tol`.

    A regression's `tol` is in other units, and in one class the rows on the margin are inliers by
    less than float32 can tell.
    """
    if isinstance(features, Planes) or not isinstance(head, Classifier):
        return features
    return Expansion(features.kernel, features.points, features.weights, tol)


class Support(NamedTuple):
    """The training rows that have a coefficient, sorted by class."""

    rows: np.ndarray  # their numbers in the training set
    counts: np.ndarray  # for each class
    vectors: Rows  # empty for a precomputed kernel, and for a linear model that was saved
    weights: Weights


class Training(NamedTuple):
    """What the fit found, beyond what prediction needs. Arrays run along the machines."""

    n_rows: int
    objective: np.ndarray
    duality_gap: np.ndarray
    n_iter: np.ndarray
    converged: bool
    epsilon: np.ndarray  # the half-width of a regression's tube; −ρ for a ν classifier
    bias_shift: np.ndarray
    margins: np.ndarray  # (machine, side)
    class_weight: np.ndarray  # along the classes


@dataclass(frozen=True)
class Model:
    """Each machine scores a row as w·x + intercept, and the head reads those scores."""

    features: Features
    intercept: np.ndarray
    head: Head
    support: Support | None  # None for `LinearSVC` and `LinearSVR`
    training: Training

    @property
    def coef(self) -> np.ndarray | None:
        """(machine, feature) for a linear model."""
        return self.features.dense if isinstance(self.features, Planes) else None

    @property
    def stored_rows(self) -> int:
        """How many training rows prediction needs, and so a saved file holds."""
        if isinstance(self.features, Planes) or self.features.kernel is None:
            return 0
        return self.features.weights.values.shape[1]

    def scores(self, X: Rows, rows: np.ndarray | slice, workers: Workers) -> np.ndarray:
        scores = products(self.features, X, rows, workers)
        scores += self.intercept
        return scores

    def apply(
        self, read: Callable[[np.ndarray], np.ndarray], X: Rows, workers: Workers
    ) -> np.ndarray:
        """What `read`, a method of the head, makes of the scores of all rows."""
        return self._by_chunks(lambda rows: read(self.scores(X, rows, workers)), X, workers)

    def predict(self, X: Rows, workers: Workers) -> np.ndarray:
        outcomes = self._by_chunks(partial(self._outcomes, X, workers), X, workers)
        return self.head.predictions(outcomes)

    def _outcomes(self, X: Rows, workers: Workers, chunk: slice) -> np.ndarray:
        """Rough scores settle a label wherever their error could not change it."""
        head = self.head
        if isinstance(self.features, Planes) or not isinstance(head, LabelHead):
            return head.outcomes(self.scores(X, chunk, workers))
        rows = np.arange(chunk.start, chunk.stop)
        estimates = self.features.estimates(X, rows, workers)
        if estimates is None:
            return head.outcomes(self.features.exact_scores(X, rows, workers) + self.intercept)
        sums, errors = estimates
        sums += self.intercept
        outcomes, is_sure = head.outcomes_within(sums, errors)
        unsure = np.flatnonzero(~is_sure)
        if len(unsure):
            scores = self.features.exact_scores(X, rows[unsure], workers)
            outcomes[unsure] = head.outcomes(scores + self.intercept)
        return outcomes

    def _by_chunks(
        self, answer: Callable[[slice], np.ndarray], X: Rows, workers: Workers
    ) -> np.ndarray:
        n, n_machines = row_count(X), len(self.intercept)
        chunks, work = row_chunks(n, n_machines), 0.0
        # A user's kernel function may not be safe on several threads.
        is_formula = isinstance(self.features, Planes) or not callable(self.features.kernel)
        if n_machines >= MANY_MACHINES and n > 4 * LEAST_CACHED_CHUNK and is_formula:
            step = max(LEAST_CACHED_CHUNK, CACHED_SCORES // n_machines)
            count = max(-(-n // step), len(chunks))
            chunks, work = even_slices(n, count + count % 2), SCORE_COST * n * n_machines
        parts = workers.map(answer, chunks, work)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
