"""`SVR` and `NuSVR`: regression with a kernel, in any norm."""

from pqsvm.estimators.base import KernelChoice, Regressor, Seed, WithSupport


class SVR(Regressor, WithSupport):
    """Support vector regression: errors within ±ε cost nothing, and larger ones their excess.

    With the defaults it is scikit-learn's `SVR`, and it takes all of that class's arguments.

    Parameters
    ----------
    C : float
        The cost of each unit of error beyond ε.
    epsilon : float
        The half-width of the tube, in the units of y.
    p : float from 1 to inf
        The norm that measures distances between *inputs*. The *penalty* is its conjugate: `p=inf`
        is the sparse ℓ1-penalised machine, and `p=1` penalises the largest weight.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}
        The excess error, or its square.
    tol : float
        A kernel fit ends when no condition is violated by more than `tol` × min(1, the standard
        deviation of y); a linear fit at a relative duality gap of `tol`².
    kernel, degree, gamma, coef0, shrinking, cache_size, verbose, max_iter, fit_intercept, \
n_landmarks, random_state, warm_start, n_jobs
        As in `SVC`.

    Attributes
    ----------
    coef_, dual_coef_, intercept_, support_, support_vectors_, n_support_, n_iter_, fit_status_, \
shape_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.
    objective_, duality_gap_ : (1,)
        The objective reached, and a bound on how far above the optimum it is, relatively.
    model_ : Model
        All of the above as one immutable value.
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


class NuSVR(Regressor, WithSupport):
    """Support vector regression in which the fit chooses the width of the tube.

    Parameters
    ----------
    nu : float above 0, up to 1
        At most this share of the weight lies outside the tube, and at least this share is in
        support vectors.
    C, kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter, p, \
fit_intercept, n_landmarks, random_state, warm_start, n_jobs
        As in `SVR`.

    Attributes
    ----------
    epsilon_ : float
        The half-width of the tube that the fit chose.
    coef_, dual_coef_, intercept_, support_, objective_, duality_gap_, model_, ...
        Those of `SVR`.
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
