"""Turn the solvers' statuses into an error, or one warning."""

import math
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from pqsvm.errors import NotSeparableError
from pqsvm.model.scheme import Scheme
from pqsvm.solvers.batch import (
    GAP,
    INDEFINITE,
    INTERCEPT,
    ITERATION_LIMIT,
    NORM,
    NOT_SEPARABLE,
    STATUS,
)
from pqsvm.training.recipe import Recipe


def _indefinite(recipe: Recipe, feature: str) -> ValueError:
    name = getattr(recipe.kernel, "__name__", recipe.kernel)
    return ValueError(
        f"The kernel {name!r} is not positive semi-definite, so its machines have no margin, "
        f"which {feature} needs."
    )


def check_kernel(recipe: Recipe, scheme: Scheme) -> None:
    """Refuse at once what the sigmoid kernel can never do."""
    if recipe.kernel == "sigmoid" and recipe.n_landmarks is None:
        standard = scheme.smaller == 2.0
        if recipe.C == np.inf and standard.any():
            raise _indefinite(recipe, "C=inf")
        if (standard & (scheme.exponents.max(axis=1) > 2.0)).any():
            raise _indefinite(recipe, "p != q")


def raise_for_failure(
    recipe: Recipe, scheme: Scheme, classes: np.ndarray, report: np.ndarray
) -> None:
    """`report` is shaped (C, machine, field)."""
    statuses, norms, intercepts = report[..., STATUS], report[..., NORM], report[..., INTERCEPT]
    if not statuses.any() and math.isfinite(np.vdot(norms, intercepts)):
        return
    for column in scheme.code.T[(statuses == NOT_SEPARABLE).any(axis=0)][:1]:
        sides = (classes[column == sign].tolist() for sign in (1, -1))
        raise NotSeparableError(
            f"The classes {next(sides)} and {next(sides)} are not separable, so there is no hard "
            "margin (C=inf). Use a finite C."
        )
    if (statuses == INDEFINITE).any():
        raise _indefinite(recipe, "C=inf")
    if not np.isfinite(intercepts).all():
        raise ValueError(
            "The fit overflowed: its coefficients are not finite. Scale the features, or lower "
            "gamma, degree or C."
        )
    if (np.isnan(norms) & (scheme.exponents[:, 0] != scheme.exponents[:, 1])).any():
        raise _indefinite(recipe, "p != q")


def warn_if_unconverged(report: np.ndarray, max_iter: int, stacklevel: int) -> None:
    """`report` has a row for each machine, of one fit or of many."""
    failed = report[report[:, STATUS] != 0]
    if len(failed) == 0:
        return
    if (failed[:, STATUS] == ITERATION_LIMIT).all():
        cause, advice = f"reached max_iter={max_iter}", "Raise max_iter, or scale the features"
    else:
        cause = "could not reach tol"
        advice = "Scale the features (with StandardScaler, say), or lower C or gamma"
    warnings.warn(
        f"{len(failed)} of {len(report)} binary machines {cause}; the relative duality gap is up "
        f"to {failed[:, GAP].max():.2g}. {advice}.",
        ConvergenceWarning,
        stacklevel=stacklevel + 1,
    )
