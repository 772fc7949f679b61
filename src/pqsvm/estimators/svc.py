"""`SVC` and `NuSVC`: the classifiers with a kernel and a code matrix."""

from typing import Any

from numpy.typing import ArrayLike

from pqsvm.estimators.base import ClassWeight, KernelChoice, Seed, WithSupport
from pqsvm.estimators.classifier import CodedClassifier


class SVC(CodedClassifier, WithSupport):
    """A support vector classifier that can measure each class's margin in its own ℓp norm.

    With the defaults it is scikit-learn's `SVC`, and it takes all of that class's arguments.

    Parameters
    ----------
    C : float
        The cost of a margin violation; `inf` asks for a hard margin.
    kernel : {"rbf", "linear", "poly", "sigmoid", "laplacian", "precomputed"} or callable
        A function is given two sets of rows of X, and returns a value for each pair.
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
        A factor on each class's weight. "balanced" gives every class the same total.
    cost_matrix : (classes, classes)
        `cost_matrix[i, j]` is the cost of calling class i class j, in the order of `classes_`.
    fit_intercept : bool
        Whether the machines have a bias. Unequal exponents need one.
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
    model_ : Model
        All of the above as one immutable value.
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: ClassWeight = None,
        verbose: int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        random_state: Seed = None,
        p: float = 2,
        q: float | None = None,
        class_norms: dict[Any, float] | None = None,
        loss: str = "hinge",
        multiclass: str | ArrayLike = "auto",
        class_order: ArrayLike | None = None,
        decoding: str | None = None,
        fit_intercept: bool = True,
        warm_start: bool = False,
        n_jobs: int | None = None,
        n_landmarks: int | None = None,
        cost_matrix: ArrayLike | None = None,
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
        self.cost_matrix = cost_matrix


class NuSVC(CodedClassifier, WithSupport):
    """A support vector classifier in which the share of margin errors takes the place of C.

    Parameters
    ----------
    nu : float above 0, up to 1
        At most this share of the weight lies inside the margin, and at least this share is in
        support vectors. It can be at most twice the smaller side's share of a machine. If it is
        so small that the best margin is zero, the fit raises a `ValueError`.
    kernel, degree, gamma, coef0, shrinking, probability, tol, cache_size, class_weight, verbose, \
max_iter, decision_function_shape, break_ties, random_state, multiclass, class_order, decoding, \
warm_start, n_jobs
        As in `SVC`.

    Attributes
    ----------
    classes_, coef_, dual_coef_, intercept_, support_, margins_, duality_gap_, model_, ...
        Those of `SVC`. Each machine is divided by its margin ρ, so that its margins lie at ±1.
        `objective_` is that of the problem before this division.
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: ClassWeight = None,
        verbose: int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        random_state: Seed = None,
        multiclass: str | ArrayLike = "auto",
        class_order: ArrayLike | None = None,
        decoding: str | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.nu = nu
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
        self.multiclass = multiclass
        self.class_order = class_order
        self.decoding = decoding
        self.warm_start = warm_start
        self.n_jobs = n_jobs
