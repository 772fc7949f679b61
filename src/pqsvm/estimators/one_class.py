"""`OneClassSVM`: a boundary around most of the training rows."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from pqsvm.estimators.base import KernelChoice, WithSupport, blockwise


class OneClassSVM(OutlierMixin, WithSupport):
    """Finds outliers: `predict` gives +1 for a row like the training rows, and −1 for others.

    Rows on the boundary are inliers, so at most `nu` of the training weight is called an outlier.

    Parameters
    ----------
    nu : float above 0, up to 1
        At most this share of the weight lies outside the boundary, and at least this share is in
        support vectors.
    kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter, warm_start, n_jobs
        As in `SVC`.

    Attributes
    ----------
    offset_ : (1,)
        ρ: `decision_function` is `score_samples` less this.
    coef_, dual_coef_, intercept_, support_, objective_, duality_gap_, model_, ...
        Those of `SVR`.
    """

    def __init__(
        self,
        *,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: int = False,
        max_iter: int = -1,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train on the rows of X, which a `sample_weight` of k counts k times. y is not used."""
        return self._fit(X, None, sample_weight)

    @blockwise
    def decision_function(self, X: Any) -> np.ndarray:
        """A score for each row: zero or more for an inlier."""
        return self._apply(self.model_.head.decisions, X)

    def score_samples(self, X: Any) -> np.ndarray:
        """w·x for each row: the larger, the more usual."""
        return self.decision_function(X) + self.offset_

    @property
    def offset_(self) -> np.ndarray:
        return -self.intercept_
