"""Turn what cannot be fitted into an error, and what fell short of `tol` into one warning."""

import math
import warnings
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from pqsvm.errors import InputError
from pqsvm.model.heads import Head
from pqsvm.solvers.batch import GAP, INDEFINITE, INTERCEPT, ITERATION_LIMIT, NORM, STATUS
from pqsvm.training.recipe import Recipe


def _indefinite(recipe: Recipe, feature: str) -> InputError:
    name = getattr(recipe.kernel, "__name__", recipe.kernel)
    return InputError(
        f"The kernel {name!r} is not positive semi-definite, so its machines have no margin, "
        f"which {feature} needs."
    )


def check_head(recipe: Recipe, head: Head) -> None:
    """Refuse at once the exponents that these settings can never serve."""
    if not recipe.settings.fit_intercept and head.is_shifted:
        raise InputError(
            "Unequal exponents (p and q, or class_norms) shift the intercept, so they need "
            "fit_intercept=True."
        )
    if recipe.kernel == "sigmoid" and recipe.n_landmarks is None:
        standard = head.smaller == 2.0
        if recipe.C == np.inf and standard.any():
            raise _indefinite(recipe, "C=inf")
        if (standard & (head.exponents.max(axis=1) > 2.0)).any():
            raise _indefinite(recipe, "p != q")


def check_report(recipe: Recipe, head: Head, report: np.ndarray) -> None:
    """`report` is shaped (C, machine, field)."""
    statuses, norms, intercepts = report[..., STATUS], report[..., NORM], report[..., INTERCEPT]
    if not statuses.any() and math.isfinite(np.vdot(norms, intercepts)):
        return
    if (statuses == INDEFINITE).any():
        raise _indefinite(recipe, "C=inf")
    if not np.isfinite(intercepts).all():
        raise InputError(
            "The fit overflowed: its coefficients are not finite. Scale the features, or lower "
            "gamma, degree or C."
        )
    if (np.isnan(norms) & (head.exponents[:, 0] != head.exponents[:, 1])).any():
        raise _indefinite(recipe, "p != q")


class Shortfall(NamedTuple):
    """Of some machines, the reports of those that fell short of `tol`."""

    n_machines: int
    reports: np.ndarray

    @classmethod
    def of(cls, report: np.ndarray) -> Self:
        statuses = report[..., STATUS]
        return cls(statuses.size, report[statuses != 0])


def warn_if_unconverged(parts: Iterable[Shortfall], max_iter: int, stacklevel: int) -> None:
    counts, reports = zip(*parts, strict=True)
    if not any(map(len, reports)):
        return
    failed = np.concatenate(reports)
    machines = f"{len(failed)} of {sum(counts)} machines"
    gap = f"the relative duality gap is up to {failed[:, GAP].max():.2g}"
    if (failed[:, STATUS] == ITERATION_LIMIT).all():
        # Programs filter this warning by how it begins, so it begins as scikit-learn's does.
        message = (
            f"Solver terminated early (max_iter={max_iter}).  Consider pre-processing your data "
            f"with StandardScaler or MinMaxScaler. {machines} reached max_iter={max_iter}; {gap}."
        )
    else:
        message = (
            f"{machines} could not reach tol; {gap}. Scale the features (with StandardScaler, "
            "say), or lower C or gamma."
        )
    warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel + 1)
