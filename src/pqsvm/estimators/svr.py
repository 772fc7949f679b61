"""`SVR` and `NuSVR`: regression with a kernel, in any norm."""

from pqsvm.estimators.base import KernelChoice, Regressor, Seed, WithSupport
from pqsvm.estimators.glossary import COLUMNS, MACHINE, REGRESSOR
from pqsvm.runtime.docstrings import documented


@documented(MACHINE, REGRESSOR, set_by_fit=COLUMNS)
class SVR(Regressor, WithSupport):
    """Support vector regression: errors within ±ε cost nothing, and larger ones their excess.

    It takes all the arguments of scikit-learn's `SVR`, and with them finds the same model within
    `tol`. A regression is one machine, so n_machines is 1 below.

    Examples
    --------
    >>> from pqsvm import SVR
    >>> model = SVR(kernel="linear", C=10, epsilon=0.5).fit([[0], [1], [2]], [0, 2, 4])
    >>> model.coef_.round(2)  # the flattest line that is within 0.5 of every row
    array([[1.5]])
    """

    def __init__(
        self,
        *,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: int = False,
        max_iter: int = -1,
        loss: str = "epsilon_insensitive",
        p: float = 2,
        fit_intercept: bool = True,
        n_landmarks: int | None = None,
        random_state: Seed = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.loss = loss
        self.p = p
        self.fit_intercept = fit_intercept
        self.n_landmarks = n_landmarks
        self.random_state = random_state
        self.warm_start = warm_start
        self.n_jobs = n_jobs


@documented(MACHINE, REGRESSOR, set_by_fit=COLUMNS)
class NuSVR(Regressor, WithSupport):
    """Support vector regression in which the fit chooses the width of the tube.

    A regression is one machine, so n_machines is 1 below.

    Parameters
    ----------
    nu : float above 0, up to 1
        At most this share of the weight lies outside the tube, and at least this share is in
        support vectors.

    Attributes
    ----------
    epsilon_ : float
        The half-width of the tube that the fit chose.

    Examples
    --------
    >>> from pqsvm import NuSVR
    >>> model = NuSVR(kernel="linear", C=10).fit([[0], [1], [2]], [0, 2, 4])
    >>> model.predict([[3]]).round(1)
    array([6.])
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: int = False,
        max_iter: int = -1,
        p: float = 2,
        fit_intercept: bool = True,
        n_landmarks: int | None = None,
        random_state: Seed = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.p = p
        self.fit_intercept = fit_intercept
        self.n_landmarks = n_landmarks
        self.random_state = random_state
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    @property
    def epsilon_(self) -> float:
        return float(self.model_.training.epsilon[0])
