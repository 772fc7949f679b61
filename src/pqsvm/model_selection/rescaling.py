"""Leave-one-out where each fold sees X shifted and stretched a little differently.

That is so behind a `StandardScaler`, and with `gamma="scale"`, for which stretching X stands in.
Each fold's X follows from sums over all rows, less those of its own.
"""

from typing import NamedTuple, Self

import numpy as np

LEAST_SHARE = 1e-4  # of a variance that a fold must keep, or taking its row out loses digits


class Rescaling(NamedTuple):
    """Fold k sees (X − shifts[k]) × factors[k], unless it is one of the `irregular`."""

    shifts: np.ndarray
    factors: np.ndarray
    irregular: np.ndarray

    @classmethod
    def of_scaler(cls, X: np.ndarray) -> Self:
        """X is standardised over all of its rows."""
        n, varies = len(X), np.abs(X).max(axis=0) > 0.5
        shifts = X / (1 - n)
        variances = np.where(varies, (n - X * X) / (n - 1) - shifts**2, 1.0)
        factors = np.maximum(variances, LEAST_SHARE) ** -0.5
        return cls(shifts, factors, variances.min(axis=1) < LEAST_SHARE)

    @classmethod
    def of_gamma(cls, X: np.ndarray, weights: np.ndarray, degree: float) -> Self:
        """The kernel depends on gamma times a form of this `degree` in X."""
        shares = weights / weights.sum()
        centred = X - shares @ X.mean(axis=1, dtype=np.float64)
        sums, squares = shares * centred.mean(axis=1), shares * (centred * centred).mean(axis=1)
        rest, whole = np.maximum(1.0 - shares, 1e-300), max(squares.sum(), 1e-300)
        kept = (whole - squares) / whole - sums**2 / rest / whole
        factors = (rest / np.maximum(kept, LEAST_SHARE)) ** (1.0 / degree)
        return cls(np.zeros((len(X), 1)), factors[:, None], (kept < LEAST_SHARE) | (whole < 1e-280))

    def stacked(self, X: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """These folds' copies of X, one below the other."""
        copies = X - self.shifts[folds, None]
        copies *= self.factors[folds, None]
        return copies.reshape(-1, X.shape[1])
