"""`LinearSVC`: scikit-learn's arguments on our linear solvers."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from pqsvm.estimators.base import SupportVectorClassifier
from pqsvm.estimators.parameters import LINEAR_SVC_RULES, check_parameters
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import ITERATIONS, Settings
from pqsvm.training.machines import Labelled, Machines
from pqsvm.training.recipe import Recipe
from pqsvm.training.trainers import plane_products


class LinearSVC(SupportVectorClassifier):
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
    fit_intercept, class_weight, verbose, n_jobs
        As in `SVC`.
    dual, intercept_scaling, random_state
        Accepted, and without effect: the solver follows from the data, the intercept is free,
        and nothing is random.

    Attributes
    ----------
    coef_, intercept_, classes_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.
    objective_, duality_gap_ : (machines,)
        The objective reached, and a bound on how far above the optimum it is, relatively.
    """

    coef_: Any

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
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = -1,
        n_jobs: int | None = None,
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

    def recipe(self) -> Recipe:
        check_parameters(self, LINEAR_SVC_RULES)
        squared = self.loss == "squared_hinge" and self.C < np.inf
        settings = Settings(
            float(self.tol), int(self.max_iter), bool(squared), bool(self.fit_intercept)
        )
        # The solvers' ℓ1 penalty has a ½ that scikit-learn's lacks.
        C, p = (self.C / 2, np.inf) if self.penalty == "l1" else (self.C, 2.0)
        return Recipe(
            float(C),
            settings,
            p=p,
            multiclass="ovr",
            class_weight=self.class_weight,
            keeps_support=False,
        )

    def _keep(self, recipe: Recipe, X: Any, data: Labelled, machines: Machines) -> None:
        self.coef_ = machines.solutions.coef[0]
        self.n_iter_ = int(machines.solutions.report[0, :, ITERATIONS].max())
        if recipe.C < np.inf:
            self.objective_ *= self.C / recipe.C

    def _products(self, X: Any, rows: slice, workers: Workers) -> np.ndarray:
        return plane_products(X, self.coef_, rows)

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        self._require_fitted()
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array, as `fit` does."""
        self._require_fitted()
        if sparse.issparse(self.coef_):
            self.coef_ = self.coef_.toarray()
        return self
