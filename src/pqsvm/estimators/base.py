"""What the estimators share: the course of a fit and of a prediction, and the fitted attributes.

A fit leaves one immutable `model_`. Every other fitted attribute is a view of it.
"""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, wraps
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from pqsvm.errors import InputError
from pqsvm.estimators.glossary import DATA
from pqsvm.estimators.inputs import checked_block, checked_features, checked_targets, function_input
from pqsvm.estimators.parameters import recipe_of
from pqsvm.model.fitted import Model, Rows, Support, row_count
from pqsvm.model.planes import Matrix, Planes
from pqsvm.runtime.cluster import is_dask
from pqsvm.runtime.compiled import read_only
from pqsvm.runtime.docstrings import documented
from pqsvm.runtime.progress import progress_bar
from pqsvm.runtime.threads import Workers
from pqsvm.training.fitting import train
from pqsvm.training.outcome import Shortfall, warn_if_unconverged
from pqsvm.training.recipe import Recipe
from pqsvm.training.tasks import Targets

KernelChoice = str | Callable[[Any, Any], Any]
ClassWeight = Mapping[Any, float] | str | None
Seed = int | np.random.RandomState | None


def _row_like(X: Any) -> Any:
    """One row of zeros with the columns of a Dask array or data frame."""
    if X.ndim != 2:
        raise InputError(f"X must have two dimensions, but has {X.ndim}.")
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


def _block_targets(estimator: BaseEstimator, y: np.ndarray, weights: np.ndarray) -> Targets:
    """One block may have no weight at all."""
    targets = checked_targets(estimator, y, weights if weights.any() else None, len(y))
    return targets._replace(sample_weight=weights)


def _block_answers(block: Any, model: Model) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    with Workers(1) as workers:
        return block.y, model.predict(block.X, workers), block.sample_weight


class SupportVectorMachine(BaseEstimator):
    n_jobs: int | None
    verbose: int

    @documented(DATA)
    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Train on the rows of X and their targets.

        If the fit fails or is interrupted, the estimator stays as it was.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, y, sample_weight)

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Self:
        recipe, before = recipe_of(self), self.__dict__.copy()
        try:
            bar = progress_bar("Training", 1.0, bool(self.verbose))
            with Workers(self.n_jobs) as workers, bar as workers.advance:
                if is_dask(X):
                    self.model_, shortfall = self._train_on_blocks(
                        recipe, X, y, sample_weight, workers
                    )
                else:
                    X = self._features(X, reset=True)
                    targets = checked_targets(self, y, sample_weight, row_count(X), groups)
                    earlier = before.get("_model") if before.get("warm_start") else None
                    self.model_, shortfall = train(recipe, X, targets, earlier, workers)
        except BaseException:
            self.__dict__ = before
            raise
        warn_if_unconverged([shortfall], recipe.settings.max_iter, stacklevel=3)
        return self

    def _train_on_blocks(
        self, recipe: Recipe, X: Any, y: Any, sample_weight: Any, workers: Workers
    ) -> tuple[Model, Shortfall]:
        from pqsvm.runtime.partitions import blocks_of, kept
        from pqsvm.training.on_blocks import check_supported, train_on_blocks

        n_columns = self._features(_row_like(X), reset=True).shape[1]
        check_supported(recipe, n_columns)
        blocks = kept(blocks_of(X, y, sample_weight, checked_block))
        read = partial(_block_targets, copy.copy(self))
        return train_on_blocks(recipe, blocks, n_columns, read, workers)

    def _features(self, X: Any, *, reset: bool) -> Rows:
        return checked_features(self, X, reset=reset)

    def _apply(self, read: Callable[[np.ndarray], np.ndarray], X: Any) -> np.ndarray:
        with Workers(self.n_jobs) as workers:
            return self.model_.apply(read, self._features(X, reset=False), workers)

    @blockwise
    @documented(DATA)
    def predict(self, X: Any) -> np.ndarray:
        """Predict each row of X.

        Returns
        -------
        ndarray of shape (n_samples,)
            A label, a number, or for one class 1 for an inlier and -1 for an outlier.
        """
        model = self.model_
        with Workers(self.n_jobs) as workers:
            return model.predict(self._features(X, reset=False), workers)

    def _score(self, metric: Callable[..., float], X: Any, y: Any, sample_weight: Any) -> float:
        if not is_dask(X):
            return metric(y, self.predict(X), sample_weight=sample_weight)
        from pqsvm.runtime.partitions import blocks_of, each, gathered

        model = self.model_
        self._features(_row_like(X), reset=False)
        blocks = blocks_of(X, y, sample_weight, checked_block)
        answers = gathered(each(_block_answers, blocks, shared=[model]))
        truth, predicted, weights = map(np.concatenate, zip(*answers, strict=True))
        return metric(truth, predicted, sample_weight=weights)

    @property
    def model_(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )
        return self._as_set_now(self._model)

    @model_.setter
    def model_(self, model: Model) -> None:
        self._model = model

    def _as_set_now(self, model: Model) -> Model:
        """The model under the parameters that may be changed after a fit."""
        return model

    @property
    def intercept_(self) -> np.ndarray:
        return self.model_.intercept

    @intercept_.setter
    def intercept_(self, intercept: ArrayLike) -> None:
        model = self.model_
        self.model_ = replace(model, intercept=np.full(len(model.intercept), intercept, np.float64))

    @property
    def objective_(self) -> np.ndarray:
        return self.model_.training.objective

    @property
    def duality_gap_(self) -> np.ndarray:
        return self.model_.training.duality_gap

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = vars(self).get("kernel") == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags


class Regressor(RegressorMixin, SupportVectorMachine):
    @documented(DATA)
    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the coefficient of determination of the predictions for X.

        Returns
        -------
        float
            R², which is 1 for perfect predictions and 0 for always guessing the mean of y.
        """
        return self._score(r2_score, X, y, sample_weight)


class WithSupport(SupportVectorMachine):
    """An estimator with a choice of kernel, and with LIBSVM's fitted attributes."""

    kernel: KernelChoice

    def _features(self, X: Any, *, reset: bool) -> Rows:
        if callable(self.kernel):
            return function_input(self, X, reset=reset)
        if self.kernel == "precomputed" and sparse.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported: pass X.toarray().")
        X = checked_features(self, X, reset=reset)
        if self.kernel == "precomputed" and reset and X.shape[0] != X.shape[1]:
            raise InputError(
                f"Precomputed matrix must be a square matrix. Input is a {X.shape[0]}x{X.shape[1]} "
                "matrix."
            )
        return X

    @property
    def _support(self) -> Support:
        support = self.model_.support
        assert support is not None
        return support

    def _shown(self, values: Matrix) -> Matrix:
        """As in scikit-learn, coefficients are read-only, and sparse after a sparse fit."""
        if not sparse.issparse(self._support.vectors):
            return read_only(values)
        values = sparse.csr_matrix(values)
        values.data = read_only(values.data)
        return values

    @property
    def coef_(self) -> Matrix:
        if not isinstance(planes := self.model_.features, Planes):
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._shown(planes.coef)

    @property
    def dual_coef_(self) -> Matrix:
        return self._shown(self._support.weights.values)

    @property
    def support_(self) -> np.ndarray:
        return self._support.rows

    @property
    def support_vectors_(self) -> Rows:
        return self._support.vectors

    @property
    def n_support_(self) -> np.ndarray:
        return self._support.counts

    @property
    def n_iter_(self) -> np.ndarray | int:
        return int(self.model_.training.n_iter[0])

    @property
    def fit_status_(self) -> int:
        return int(not self.model_.training.converged)

    @property
    def shape_fit_(self) -> tuple[int, ...]:
        n_rows = self.model_.training.n_rows
        return (n_rows, self.n_features_in_) if hasattr(self, "n_features_in_") else (n_rows,)
