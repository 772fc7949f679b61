"""The step from a coded matrix to features. It learns only from the rows that it is fitted on."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.sparsefuncs import mean_variance_axis


class Preprocessor(TransformerMixin, BaseEstimator):
    """Fill and scale the number columns, and turn the last `n_text` columns into indicators.

    A number x becomes (x − `offset_`) × `factor_`, with `fill_` for NaN. Text column j becomes a
    0/1 feature for each code in `levels_[j]`. Sparse input is only multiplied by `factor_`.
    """

    fill_: np.ndarray
    offset_: np.ndarray
    factor_: np.ndarray
    levels_: list[np.ndarray]

    def __init__(self, n_text: int = 0, scale: str = "standard") -> None:
        self.n_text = n_text
        self.scale = scale

    def fit(self, X: Any, y: Any = None) -> Self:
        if sparse.issparse(X):
            self.fill_, self.offset_, self.levels_ = np.empty(0), np.empty(0), []
            extent = abs(X).max(axis=0).toarray().ravel()
            deviation = np.sqrt(mean_variance_axis(X, axis=0)[1])
        else:
            n_numbers = X.shape[1] - self.n_text
            self.levels_ = [
                np.flatnonzero(np.bincount(codes + 1)) - 1
                for codes in X[:, n_numbers:].T.astype(np.intp)
            ]
            self.fill_ = _medians(X[:, :n_numbers])
            numbers = self._filled(X)
            least = numbers.min(axis=0)
            extent, deviation = numbers.max(axis=0) - least, numbers.std(axis=0)
            offsets = {"standard": numbers.mean(axis=0), "minmax": least, "none": 0 * least}
            self.offset_ = offsets[self.scale]
        spread = {"standard": deviation, "minmax": extent, "none": np.ones_like(extent)}[self.scale]
        # A column that never varied taught nothing, so new values in it must not count either.
        varies = (extent > 0) & (spread > 0)
        self.factor_ = np.divide(1.0, spread, out=np.zeros_like(spread), where=varies)
        return self

    @property
    def n_outputs(self) -> int:
        return len(self.factor_) + sum(map(len, self.levels_))

    def transform(self, X: Any) -> Any:
        if sparse.issparse(X):
            scaled = sparse.csr_matrix(X, dtype=float, copy=True)
            scaled.data *= self.factor_[scaled.indices]
            return scaled
        start = n_numbers = len(self.factor_)
        features = np.empty((len(X), self.n_outputs))
        features[:, :start] = (self._filled(X) - self.offset_) * self.factor_
        for codes, levels in zip(X[:, n_numbers:].T, self.levels_, strict=True):
            features[:, start : start + len(levels)] = codes[:, None] == levels
            start += len(levels)
        return features

    def _filled(self, X: np.ndarray) -> np.ndarray:
        numbers = X[:, : len(self.fill_)]
        return np.where(np.isnan(numbers), self.fill_, numbers)


def _medians(numbers: np.ndarray) -> np.ndarray:
    """Return each column's median without its NaNs, or 0. One sort is cheaper than `nanmedian`."""
    ordered = np.sort(numbers, axis=0)
    present, columns = (~np.isnan(ordered)).sum(axis=0), np.arange(numbers.shape[1])
    return np.nan_to_num(
        (ordered[(present - 1) // 2, columns] + ordered[present // 2, columns]) / 2
    )
