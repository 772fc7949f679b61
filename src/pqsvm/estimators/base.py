"""What `SVC` and `LinearSVC` share: the course of a fit, and of a prediction."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import wraps
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from pqsvm.estimators.inputs import checked_block, checked_features, checked_weights, encoded_labels
from pqsvm.kernels.norms import bias_shift
from pqsvm.model.scheme import Scheme
from pqsvm.runtime.cluster import is_dask
from pqsvm.runtime.progress import progress_bar
from pqsvm.runtime.threads import Workers, even_slices
from pqsvm.solvers.batch import GAP, INTERCEPT, OBJECTIVE
from pqsvm.training.machines import CHUNK_SCORES, Labelled, Machines, labelled, train
from pqsvm.training.outcome import warn_if_unconverged
from pqsvm.training.recipe import Recipe
from pqsvm.training.starts import Start

MANY_MACHINES, CACHED_SCORES, LEAST_CHUNK = 200, 2**17, 64


def row_count(X: Any) -> int:
    return len(X) if isinstance(X, list) else X.shape[0]


def _row_like(X: Any) -> Any:
    """One row of zeros with the columns of a Dask array or data frame."""
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, but has {X.ndim}.")
    row = np.zeros((1, X.shape[-1]))
    return type(X._meta)(row, columns=X.columns) if hasattr(X, "columns") else row


def blockwise(method: Callable[[Any, Any], np.ndarray]) -> Callable[..., Any]:
    """Let a method take Dask input, for which it returns a lazy Dask array."""

    @wraps(method)
    def dispatch(self: Any, X: Any) -> Any:
        if not is_dask(X):
            return method(self, X)
        from pqsvm.runtime.partitions import map_rows

        # A copy, so that a later fit cannot change an answer that has yet to be computed.
        return map_rows(getattr(copy.copy(self), method.__name__), X, _row_like(X))

    return dispatch


class SupportVectorClassifier(ClassifierMixin, BaseEstimator, ABC):
    n_jobs: int | None
    verbose: int
    _scheme: Scheme

    @abstractmethod
    def recipe(self) -> Recipe:
        """Check the parameters, and return them as training reads them."""

    @abstractmethod
    def _keep(self, recipe: Recipe, X: Any, data: Labelled, machines: Machines) -> None:
        """Set the fitted attributes that are this estimator's own."""

    @abstractmethod
    def _products(self, X: Any, rows: slice, workers: Workers) -> np.ndarray:
        """w·x for these rows and each machine."""

    def _features(self, X: Any, *, reset: bool) -> Any:
        return checked_features(self, X, reset=reset)

    def _start(self, recipe: Recipe, data: Labelled) -> Start | None:
        return None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on the rows of X (dense, sparse or Dask) and their labels y.

        A `sample_weight` of k counts a row k times, and zero deletes it. If the fit fails or is
        interrupted, the estimator stays as it was.
        """
        recipe, before = self.recipe(), self.__dict__.copy()
        try:
            bar = progress_bar("Training", 1.0, bool(self.verbose))
            with Workers(self.n_jobs) as workers, bar as workers.advance:
                X, data, machines = self._train(recipe, X, y, sample_weight, workers)
                report = machines.solutions.report[0]
                self.classes_, self._scheme = data.classes, data.scheme
                self.objective_ = report[:, OBJECTIVE].copy()
                self.duality_gap_ = report[:, GAP].copy()
                self._shift = bias_shift(machines.side_norms)
                self.intercept_ = report[:, INTERCEPT] - self._shift
                self._keep(recipe, X, data, machines)
        except BaseException:
            self.__dict__ = before
            raise
        warn_if_unconverged(report, recipe.settings.max_iter, stacklevel=2)
        return self

    def _train(
        self, recipe: Recipe, X: Any, y: Any, sample_weight: Any, workers: Workers
    ) -> tuple[Any, Labelled, Machines]:
        if is_dask(X):
            from pqsvm.training.on_blocks import train_on_blocks

            self._features(_row_like(X), reset=True)
            checks = checked_block, encoded_labels, checked_weights
            return train_on_blocks(recipe, X, y, sample_weight, checks, workers)
        X = self._features(X, reset=True)
        n, advance = row_count(X), workers.advance
        data = labelled(recipe, *encoded_labels(y, n), checked_weights(sample_weight, n))
        workers.advance = lambda machines: advance(machines / len(data.scheme.smaller))
        return X, data, train(recipe, X, data, self._start(recipe, data), workers)

    def __sklearn_is_fitted__(self) -> bool:
        return "_scheme" in self.__dict__

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )

    def _from_scores(self, X: Any, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Apply `finish` to the machines' scores, a bounded number of rows at a time."""
        with Workers(self.n_jobs) as workers:
            X = self._features(X, reset=False)
            n, n_machines = row_count(X), len(self.intercept_)

            def finish_rows(rows: slice) -> np.ndarray:
                scores = self._products(X, rows, workers)
                scores += self.intercept_
                return finish(scores)

            # With many machines the scores are much of the work, so each thread takes whole
            # chunks that stay in its cache. Otherwise the threads share each chunk's products.
            is_many = n_machines >= MANY_MACHINES and n > 4 * LEAST_CHUNK
            # A user's function may not be safe on several threads.
            is_many = is_many and not callable(getattr(self, "kernel", None))
            step = max(LEAST_CHUNK, (CACHED_SCORES if is_many else CHUNK_SCORES) // n_machines)
            count = -(-n // step)
            count += is_many and count % 2
            parts = workers.map(finish_rows, even_slices(n, count), 5.0 * n * n_machines * is_many)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _decisions(self, scheme: Scheme, scores: np.ndarray) -> np.ndarray:
        return scores[:, 0] if len(scheme.code) == 2 else scheme.class_scores(scores)

    @blockwise
    def decision_function(self, X: Any) -> np.ndarray:
        """With two classes a score for each row, positive for `classes_[1]`; else one a class."""
        self._require_fitted()
        return self._from_scores(X, lambda scores: self._decisions(self._scheme, scores))

    @blockwise
    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score."""
        self._require_fitted()
        return self.classes_.take(self._from_scores(X, self._current_scheme().predict))

    def _current_scheme(self) -> Scheme:
        return self._scheme

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
