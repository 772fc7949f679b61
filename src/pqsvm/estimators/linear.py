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
from pqsvm.model.planes import Matrix, Planes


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


class LinearSVC(Classifier, Linear):
    """A linear support vector classifier, one class against the rest.

    It minimises ½‖w‖₂² (or ‖w‖₁) + C Σ loss, as scikit-learn's does, but the intercept is not
    penalised.

    Parameters
    ----------
    penalty : {"l2", "l1"}
        The norm of the weights. "l1" leaves unused features at exactly zero.
    loss : {"squared_hinge", "hinge"}
        Either works with either penalty.
    C : float
        The cost of a margin violation; `inf` asks for a hard margin.
    tol : float
        The fit ends at a certified relative duality gap of `tol`².
    max_iter : int
        A limit on the solver's steps for each machine; −1 for none.
    multi_class : "ovr"
        One class against the rest. For any other code, use `SVC(kernel="linear")`.
    probability, fit_intercept, class_weight, verbose, random_state, n_jobs
        As in `SVC`.
    dual, intercept_scaling
        Accepted, and without effect: the solver follows from the data, and the intercept is free.

    Attributes
    ----------
    coef_, intercept_, classes_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.
    objective_, duality_gap_ : (machines,)
        The objective reached, and a bound on how far above the optimum it is, relatively.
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


class LinearSVR(Regressor, Linear):
    """Linear support vector regression.

    It minimises ½‖w‖₂² (or ‖w‖₁) + C Σ loss, as scikit-learn's does, but the intercept is not
    penalised.

    Parameters
    ----------
    epsilon, C, loss
        As in `SVR`.
    penalty : {"l2", "l1"}
        The norm of the weights. "l1" leaves unused features at exactly zero.
    tol, max_iter, fit_intercept, verbose, n_jobs
        As in `LinearSVC`.
    warm_start : bool
        Start from the last fit's solution.
    dual, intercept_scaling, random_state
        Accepted, and without effect: the solver follows from the data, the intercept is free,
        and nothing is random.

    Attributes
    ----------
    coef_, intercept_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.
    objective_, duality_gap_ : (1,)
        The objective reached, and a bound on how far above the optimum it is, relatively.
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


def l1_min_c(
    X: ArrayLike,
    y: ArrayLike,
    *,
    loss: str = "squared_hinge",
    fit_intercept: bool = True,
    intercept_scaling: float = 1.0,
) -> float:
    """Return the largest C at which an ℓ1-penalised classifier has no non-zero weight.

    With `loss="squared_hinge"` the classifier is our `LinearSVC(penalty="l1")`, whose intercept is
    free. With `loss="log"` it is scikit-learn's `LogisticRegression(solver="liblinear")`, whose
    intercept is the weight of a constant column of `intercept_scaling`.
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
