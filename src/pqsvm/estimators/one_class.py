"""`OneClassSVM`: a boundary around most of the training rows."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from pqsvm.estimators.base import KernelChoice, WithSupport, blockwise
from pqsvm.estimators.glossary import COLUMNS, DATA, MACHINE
from pqsvm.runtime.docstrings import documented


@documented(MACHINE, set_by_fit=COLUMNS)
class OneClassSVM(OutlierMixin, WithSupport):
    """An outlier detector, which draws a boundary around most of the training rows.

    `predict` gives 1 for a row like the training rows, and -1 for any other. Rows on the boundary
    are inliers, so at most `nu` of the training weight is called an outlier. The model is one
    machine, so n_machines is 1 below.

    Parameters
    ----------
    nu : float above 0, up to 1
        At most this share of the weight lies outside the boundary, and at least this share is in
        support vectors.

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        The threshold ρ: `decision_function` is `score_samples` minus this.

    Examples
    --------
    >>> from pqsvm import OneClassSVM
    >>> OneClassSVM(nu=0.1, gamma=0.1).fit([[0], [1], [2]]).predict([[1], [9]])
    array([ 1, -1])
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

    @documented(DATA)
    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train on the rows of X.

        Parameters
        ----------
        y : ignored
            Accepted so that the estimator fits in a pipeline.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, None, sample_weight)

    @blockwise
    @documented(DATA)
    def decision_function(self, X: Any) -> np.ndarray:
        """Return how far inside the boundary each row lies.

        Returns
        -------
        ndarray of shape (n_samples,)
            Zero or more for an inlier, and below zero for an outlier.
        """
        return self._apply(self.model_.head.decisions, X)

    @documented(DATA)
    def score_samples(self, X: Any) -> np.ndarray:
        """Return the scores before `offset_` is subtracted.

        Returns
        -------
        ndarray of shape (n_samples,)
            The larger, the more usual the row.
        """
        return self.decision_function(X) + self.offset_

    @property
    def offset_(self) -> np.ndarray:
        return -self.intercept_
