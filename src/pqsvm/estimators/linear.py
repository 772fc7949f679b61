"""`LinearSVC` and `LinearSVR`: LIBLINEAR's arguments on our linear solvers."""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import check_X_y

from pqsvm.errors import InputError
from pqsvm.estimators.base import ClassWeight, Regressor, Seed, SupportVectorMachine
from pqsvm.estimators.classifier import Classifier
from pqsvm.estimators.glossary import CLASSIFIER, COLUMNS, LINEAR, MACHINE, REGRESSOR
from pqsvm.model.planes import Matrix, Planes
from pqsvm.runtime.docstrings import documented


class Linear(SupportVectorMachine):
    """A model that is only its planes. As in scikit-learn, `coef_` may be assigned to."""

    @property
    def coef_(self) -> Matrix:
        planes = self.model_.features
        assert isinstance(planes, Planes)
        is_vector = isinstance(self, Regressor) and isinstance(planes.coef, np.ndarray)
        return planes.coef[0] if is_vector else planes.coef

    @coef_.setter
    def coef_(self, coef: Matrix) -> None:
        coef = sparse.csr_matrix(coef) if sparse.issparse(coef) else np.atleast_2d(coef)
        self.model_ = replace(self.model_, features=Planes(coef.astype(np.float64, copy=False)))

    @property
    def n_iter_(self) -> int:
        return int(self.model_.training.n_iter.max())


@documented(MACHINE, CLASSIFIER, LINEAR, set_by_fit=COLUMNS)
class LinearSVC(Classifier, Linear):
    """A linear support vector classifier, which trains each class against the rest.

    It minimises ½‖w‖₂² (or ‖w‖₁) + C Σ loss, as scikit-learn's does, but the intercept is not
    penalised.

    Parameters
    ----------
    loss : {"squared_hinge", "hinge"}
        Whether a margin violation costs its square or its size.
    multi_class : {"ovr"}
        Each class against the rest. For any other code, use `SVC(kernel="linear")`.

    Examples
    --------
    >>> from pqsvm import LinearSVC
    >>> X, y = [[0, 1], [1, 0], [4, 0], [5, 1]], [0, 0, 1, 1]
    >>> LinearSVC(penalty="l1").fit(X, y).coef_ != 0  # the second column is of no use
    array([[ True, False]])
    """

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: str | bool = "auto",
        tol: float = 1e-3,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: ClassWeight = None,
        verbose: int = 0,
        random_state: Seed = None,
        max_iter: int = -1,
        n_jobs: int | None = None,
        probability: bool = False,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.probability = probability

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array, as `fit` does."""
        self.coef_ = Planes(self.coef_).dense
        return self


@documented(MACHINE, REGRESSOR, LINEAR, set_by_fit=COLUMNS)
class LinearSVR(Regressor, Linear):
    """Linear support vector regression.

    It minimises ½‖w‖₂² (or ‖w‖₁) + C Σ loss, as scikit-learn's does, but the intercept is not
    penalised. A regression is one machine, so n_machines is 1 below.

    Parameters
    ----------
    random_state : int, RandomState or None
        Accepted for scikit-learn's sake, and without effect.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weights.

    Examples
    --------
    >>> from pqsvm import LinearSVR
    >>> LinearSVR(C=10).fit([[0], [1], [2]], [100, 102, 104]).predict([[3]]).round(1)
    array([106.])
    """

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: str | bool = "auto",
        verbose: int = 0,
        random_state: Seed = None,
        max_iter: int = -1,
        penalty: str = "l2",
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.tol = tol
        self.C = C
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.dual = dual
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.penalty = penalty
        self.warm_start = warm_start
        self.n_jobs = n_jobs


@documented()
def l1_min_c(
    X: ArrayLike,
    y: ArrayLike,
    *,
    loss: str = "squared_hinge",
    fit_intercept: bool = True,
    intercept_scaling: float = 1.0,
) -> float:
    """Return the largest C at which an ℓ1-penalised classifier has no non-zero weight.

    A search for C can start there, since every smaller value gives the same empty model.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        A row for each case.
    y : array-like of shape (n_samples,)
        The label of each row.
    loss : {"squared_hinge", "log"}
        "squared_hinge" is for our `LinearSVC(penalty="l1")`, whose intercept is free. "log" is for
        scikit-learn's `LogisticRegression(solver="liblinear")`, whose intercept is penalised.
    fit_intercept : bool
        Whether the classifier has an intercept.
    intercept_scaling : float
        For "log" only: the value of the constant column whose weight is the intercept.

    Returns
    -------
    float
        The bound on C.
    """
    if loss not in ("squared_hinge", "log"):
        raise InputError(f"The 'loss' of l1_min_c must be 'squared_hinge' or 'log', not {loss!r}.")
    features, labels = check_X_y(X, y, accept_sparse="csr")
    residuals = LabelBinarizer(neg_label=-1).fit_transform(labels).T.astype(np.float64)
    pull = 0.0
    if fit_intercept and loss == "squared_hinge":
        # At w = 0 the best intercept is the mean of the ±1 labels.
        residuals -= residuals.mean(axis=1, keepdims=True)
    elif fit_intercept:
        pull = intercept_scaling * np.abs(residuals.sum(axis=1)).max()
    pull = max(pull, np.abs(residuals @ features).max())
    if pull == 0.0:
        raise InputError(
            "Ill-posed l1_min_c calculation: l1 will always select zero coefficients for this data"
        )
    # A weight leaves zero where the loss's slope reaches the penalty's, which is 1.
    return float((0.5 if loss == "squared_hinge" else 2.0) / pull)
