"""`SVC`: the support vector classifier with a norm for each class."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from pqsvm.estimators.base import SupportVectorClassifier, blockwise, row_count
from pqsvm.estimators.inputs import is_object_list
from pqsvm.estimators.parameters import SVC_RULES, check_parameters, seed_of
from pqsvm.kernels.basis import take_rows
from pqsvm.kernels.expansion import Expansion
from pqsvm.kernels.norms import margins
from pqsvm.kernels.tiles import Weights
from pqsvm.model.probability import Calibration, probabilities
from pqsvm.model.scheme import Scheme
from pqsvm.runtime.compiled import read_only
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import ITERATIONS, STATUS, Settings
from pqsvm.training.landmarks import LandmarkTrainer
from pqsvm.training.machines import Labelled, Machines, calibration
from pqsvm.training.recipe import Recipe
from pqsvm.training.starts import Start
from pqsvm.training.support import support_weights
from pqsvm.training.trainers import plane_products


class _DenseCoefficients(np.ndarray):
    """After a sparse fit scikit-learn's coefficients are sparse, so programs call `toarray`."""

    __array_priority__ = -1.0

    def toarray(self) -> np.ndarray:
        return np.array(self)

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return result[()] if return_scalar else result.view(np.ndarray)


def _has_probabilities(estimator: "SVC") -> bool:
    if estimator.probability not in (True, np.True_):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class SVC(SupportVectorClassifier):
    """A support vector classifier that can measure each class's margin in its own ℓp norm.

    With the defaults it is scikit-learn's `SVC`, and it takes all of that class's arguments.

    Parameters
    ----------
    C : float
        The cost of a margin violation; `inf` asks for a hard margin.
    kernel : {"rbf", "linear", "poly", "sigmoid", "laplacian", "precomputed"} or callable
    degree, gamma, coef0
        The kernel's constants. `gamma="scale"` honours sample weights.
    p, q : float from 1 to inf
        The norms that measure distances between *inputs*, on the positive side (`classes_[1]`)
        and the negative side; `q=None` means q = p. The *penalty* is the conjugate norm: `p=inf`
        is the sparse ℓ1-penalised machine, and `p=1` penalises the largest weight. Training
        depends on min(p, q); the other exponent moves the bias in its class's favour. With a
        kernel, keep it near 2.
    class_norms : dict
        An exponent for each class, in any code. Classes that are not named take `p`.
    loss : {"hinge", "squared_hinge", "zero_one"}
        "zero_one" counts violations. It is a search, without a duality gap.
    multiclass : str or matrix
        "auto" ("ovo"; "ovr" where p ≠ q), "ovo", "ovr", "ordinal", "binary_complete",
        "ternary_complete", "dense_random", "sparse_random", or a code matrix with a row a class.
    class_order : list
        The classes from lowest to highest, for "ordinal". By default they are sorted.
    decoding : {"vote", "hamming", "loss"}
        By default "vote" for "ovo", the largest score for "ovr", and "loss" otherwise.
    break_ties : bool
        Whether margins settle tied votes. If False the first class wins, as in LIBSVM.
    decision_function_shape : {"ovr", "ovo"}
        A score for each class, or for each binary machine.
    probability : bool
        Calibrate `predict_proba` on out-of-fold scores. It changes no label.
    class_weight : dict or "balanced"
    fit_intercept : bool
    tol : float
        A kernel fit ends when no margin condition is violated by more than `tol`; a linear fit
        at a relative duality gap of `tol`².
    max_iter : int
        A limit on the solver's steps for each machine; −1 for none.
    warm_start : bool
        Start from the last fit's solution.
    n_landmarks : int
        Approximate the kernel from this many rows, drawn with `random_state`.
    cache_size : float
        Megabytes of kernel values that may be kept.
    n_jobs : int
        Threads. None uses every core, or its share of them inside a joblib worker.
    verbose : bool
        Show a progress bar on standard error.
    random_state : int
        Seeds random codes, landmarks and calibration folds. None is the same as 0.
    shrinking : bool
        Accepted, and without effect: the solvers shrink where it pays, with the same result.

    Attributes
    ----------
    classes_, class_weight_, coef_, dual_coef_, intercept_, support_, support_vectors_, \
n_support_, n_iter_, fit_status_, shape_fit_, n_features_in_, feature_names_in_
        As in scikit-learn. For codes other than "ovo", `dual_coef_` has a row for each machine.
    code_matrix_ : (classes, machines)
    exponents_, margins_ : (machines, 2)
        Each side's exponent and the margin in that norm, negative side first.
    bias_shift_ : (machines,)
        b*, which `intercept_` already allows for.
    objective_, duality_gap_ : (machines,)
        The objective reached (for C=inf, the norm of w), and a bound on how far above the optimum
        it is, relatively.
    """

    _coef: np.ndarray | None
    _expansion: Expansion | None
    _calibration: Calibration | None
    _weights: Weights

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        random_state: Any = None,
        p: float = 2,
        q: float | None = None,
        class_norms: dict[Any, float] | None = None,
        loss: str = "hinge",
        multiclass: Any = "auto",
        class_order: Any = None,
        decoding: str | None = None,
        fit_intercept: bool = True,
        warm_start: bool = False,
        n_jobs: int | None = None,
        n_landmarks: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.p = p
        self.q = q
        self.class_norms = class_norms
        self.loss = loss
        self.multiclass = multiclass
        self.class_order = class_order
        self.decoding = decoding
        self.fit_intercept = fit_intercept
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.n_landmarks = n_landmarks

    def recipe(self) -> Recipe:
        check_parameters(self, SVC_RULES)
        if self.class_norms is not None and self.q is not None:
            raise ValueError("Give either q or class_norms: with class_norms, no side takes q.")
        squared = self.loss == "squared_hinge" and self.C < np.inf
        return Recipe(
            C=float(self.C),
            settings=Settings(
                float(self.tol), int(self.max_iter), bool(squared), bool(self.fit_intercept)
            ),
            kernel=self.kernel,
            gamma=self.gamma,
            degree=int(self.degree),
            coef0=float(self.coef0),
            p=self.p,
            q=self.q,
            class_norms=self.class_norms,
            zero_one=self.loss == "zero_one",
            multiclass=self.multiclass,
            class_order=self.class_order,
            decoding=self.decoding,
            break_ties=bool(self.break_ties),
            probability=self.probability in (True, np.True_),
            class_weight=self.class_weight,
            cache_size=self.cache_size,
            n_landmarks=self.n_landmarks,
            seed=seed_of(self.random_state),
        )

    def _features(self, X: Any, *, reset: bool) -> Any:
        if callable(self.kernel) and is_object_list(X):
            return list(X)
        if self.kernel == "precomputed" and sparse.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported: pass X.toarray().")
        X = super()._features(X, reset=reset)
        if self.kernel == "precomputed" and reset and X.shape[0] != X.shape[1]:
            raise ValueError(
                f"Precomputed matrix must be a square matrix. Input is a {X.shape[0]}x{X.shape[1]} "
                "matrix."
            )
        return X

    def _start(self, recipe: Recipe, data: Labelled) -> Start | None:
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None
        if not np.array_equal(self._scheme.code, data.scheme.code):
            return None
        values, starts, outputs, _ = self._weights
        slots, vectors = np.nonzero(values)
        machines = outputs[np.searchsorted(starts, vectors, side="right") - 1, slots]
        coef = np.empty((len(self.intercept_), 0)) if self._coef is None else self._coef
        intercept = self.intercept_ + self._shift
        return Start(machines, self.support_[vectors], values[slots, vectors], coef, intercept)

    def _keep(self, recipe: Recipe, X: Any, data: Labelled, machines: Machines) -> None:
        trainer, kernel, problems, solutions, side_norms, n_rows, row_numbers = machines
        scheme, n = data.scheme, row_count(X)
        if isinstance(trainer, LandmarkTrainer):
            order = np.argsort(data.labels[trainer.landmarks], kind="stable")
            weights = trainer.landmark_weights(solutions, scheme.smaller)
            order = order[weights.values[:, order].any(axis=0)]
            support = trainer.landmarks[order]
            self._weights = weights._replace(
                values=weights.values.take(order, axis=1), segment_starts=np.array([0, len(order)])
            )
        else:
            code = scheme.code if scheme.is_pairwise else None
            support, self._weights = support_weights(problems, solutions.dual, n, data.labels, code)
        numbers = support if row_numbers is None else row_numbers[support]
        self.support_ = numbers.astype(np.int32 if n_rows < 2**31 else np.int64)
        self.n_support_ = np.bincount(data.labels[support], minlength=len(data.classes)).astype(
            np.int32
        )
        self.support_vectors_ = _support_vectors(X, support, self.kernel == "precomputed")
        self.class_weight_, self.margins_ = data.class_weight, margins(side_norms)
        report = solutions.report[0]
        self.n_iter_ = report[:, ITERATIONS].astype(np.int32)
        self.fit_status_ = int(report[:, STATUS].any())
        self.shape_fit_ = (n_rows, *getattr(X, "shape", ())[1:])
        self._coef = solutions.coef[0] if recipe.is_linear else None
        self._expansion = self._calibration = None
        if not recipe.is_linear:
            points = support if kernel is None else self.support_vectors_
            self._expansion = Expansion(kernel, points, self._weights, recipe.settings.tol)
        if recipe.probability:
            self._calibration = calibration(recipe, X, data, machines)

    def _shown(self, values: np.ndarray) -> np.ndarray:
        values = read_only(values)
        return values.view(_DenseCoefficients) if sparse.issparse(self.support_vectors_) else values

    @property
    def coef_(self) -> np.ndarray:
        self._require_fitted()
        if self._coef is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._shown(self._coef)

    @property
    def dual_coef_(self) -> np.ndarray:
        self._require_fitted()
        return self._shown(self._weights.values)

    @property
    def bias_shift_(self) -> np.ndarray:
        self._require_fitted()
        return self._shift

    @property
    def code_matrix_(self) -> np.ndarray:
        self._require_fitted()
        return self._scheme.code.astype(np.int64)

    @property
    def exponents_(self) -> np.ndarray:
        self._require_fitted()
        return self._scheme.exponents

    def _products(self, X: Any, rows: slice, workers: Workers) -> np.ndarray:
        if self._expansion is None:
            return plane_products(X, self._coef, rows)
        return self._expansion.scores(X, np.arange(rows.start, rows.stop), workers)

    def _current_scheme(self) -> Scheme:
        """As in scikit-learn, `break_ties` may be changed after the fit."""
        if self._scheme.break_ties == self.break_ties:
            return self._scheme
        return replace(self._scheme, break_ties=self.break_ties)

    def _decisions(self, scheme: Scheme, scores: np.ndarray) -> np.ndarray:
        if self.decision_function_shape == "ovo" and len(scheme.code) > 2:
            return scores
        return super()._decisions(scheme, scores)

    @available_if(_has_probabilities)
    @blockwise
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability. The likeliest class is always the one that `predict` gives."""
        self._require_fitted()
        if (fitted := self._calibration) is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        scheme = self._current_scheme()
        return self._from_scores(X, lambda scores: probabilities(scheme, fitted, scores))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags


def _support_vectors(X: Any, support: np.ndarray, precomputed: bool) -> Any:
    if precomputed:
        return np.empty((0, 0))
    return X.take(support, axis=0) if isinstance(X, np.ndarray) else take_rows(X, support)
