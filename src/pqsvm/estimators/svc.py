"""`SVC` and `NuSVC`: the classifiers with a kernel and a code matrix."""

from typing import Any

from numpy.typing import ArrayLike

from pqsvm.estimators.base import ClassWeight, KernelChoice, Seed, WithSupport
from pqsvm.estimators.classifier import CodedClassifier
from pqsvm.estimators.glossary import CLASSIFIER, COLUMNS, MACHINE
from pqsvm.runtime.docstrings import documented


@documented(MACHINE, CLASSIFIER, set_by_fit=COLUMNS)
class SVC(CodedClassifier, WithSupport):
    """A support vector classifier that can measure each class's margin in its own ℓp norm.

    It takes all the arguments of scikit-learn's `SVC`, and with them finds the same model within
    `tol`. A *machine* is one binary classifier: two classes need one, and `multiclass` says how
    many more classes need.

    Parameters
    ----------
    p : float from 1 to inf
        The norm that measures distances between *inputs* on the positive side, `classes_[1]`. The
        *penalty* on the weights is the conjugate of min(p, q): `p=inf` is the sparse, ℓ1-penalised
        machine, and `p=1` penalises the largest weight.
    q : float from 1 to inf, or None
        The same for the negative side. None means q = p. The larger of p and q changes no weight,
        and moves the boundary in its own class's favour. With a kernel, keep it near 2.
    class_norms : dict or None
        An exponent for each class, in place of `q`. Classes that are not named take `p`.
    loss : {"hinge", "squared_hinge", "zero_one"}
        The cost of a margin violation: its size, its square, or 1 whatever its size. "zero_one" is
        a search that proves no optimum.
    fit_intercept : bool
        Whether the machines have an intercept, which is never penalised. Unequal exponents need it.
    cost_matrix : array-like of shape (n_classes, n_classes), or None
        `cost_matrix[i, j]` is the cost of calling class i class j, in the order of `classes_`. The
        diagonal is zero.

    Attributes
    ----------
    objective_ : ndarray of shape (n_machines,)
        The value of the objective that each machine reached. For `C=inf` it is the weights' norm.

    Examples
    --------
    >>> from pqsvm import SVC
    >>> model = SVC(kernel="linear", C=float("inf")).fit([[0], [1]], ["no", "yes"])
    >>> model.predict([[0.2], [0.7]]).tolist()
    ['no', 'yes']
    >>> model.coef_.round(3), model.intercept_.round(3)
    (array([[2.]]), array([-1.]))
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


@documented(MACHINE, CLASSIFIER, set_by_fit=COLUMNS)
class NuSVC(CodedClassifier, WithSupport):
    """A support vector classifier in which the share of margin errors takes the place of C.

    Each machine is divided by its margin ρ, so that its margins lie at ±1 as those of `SVC` do.

    Parameters
    ----------
    nu : float above 0, up to 1
        At most this share of the weight lies inside the margin, and at least this share is in
        support vectors. It can be at most twice the smaller side's share of a machine. If it is
        so small that the best margin is zero, the fit raises a `ValueError`.

    Attributes
    ----------
    objective_ : ndarray of shape (n_machines,)
        The value of the objective that each machine reached, before its division by ρ.

    Examples
    --------
    >>> from pqsvm import NuSVC
    >>> NuSVC(nu=0.5).fit([[0], [1], [4], [5]], [0, 0, 1, 1]).predict([[2], [3]])
    array([0, 1])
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
