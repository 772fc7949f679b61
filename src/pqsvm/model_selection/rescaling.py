"""Folds that each see X shifted and stretched a little differently.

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
    def of_gamma(
        cls, X: np.ndarray, weights: np.ndarray, degree: float, held_out: np.ndarray | None = None
    ) -> Self:
        """The kernel depends on gamma times a form of this `degree` in X.

        `held_out` is (fold, row). By default each fold holds out its own one row.
        """
        shares = weights / weights.sum()
        centred = X - shares @ X.mean(axis=1, dtype=np.float64)
        moments = shares * np.array(
            [np.ones(len(X)), centred.mean(axis=1), (centred**2).mean(axis=1)]
        )
        gone, sums, squares = moments if held_out is None else moments @ held_out.T
        rest, whole = np.maximum(1.0 - gone, 1e-300), max(moments[2].sum(), 1e-300)
        kept = (whole - squares) / whole - sums**2 / rest / whole
        factors = (rest / np.maximum(kept, LEAST_SHARE)) ** (1.0 / degree)
        irregular = (kept < LEAST_SHARE) | (whole < 1e-280)
        return cls(np.zeros((len(factors), 1)), factors[:, None], irregular)

    def stacked(self, X: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """These folds' copies of X, one below the other."""
        copies = X - self.shifts[folds, None]
        copies *= self.factors[folds, None]
        return copies.reshape(-1, X.shape[1])
