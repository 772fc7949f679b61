"""The weights of linear machines, and their products with rows of X."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from pqsvm.kernels.norms import dual_norms
from pqsvm.runtime.lazy import cached_property

Matrix: TypeAlias = np.ndarray | sparse.csr_matrix
BLOCK_VALUES = 2**18  # entries of a float32 X that are converted at once: they stay in the cache


@dataclass(frozen=True)
class Planes:
    """`coef` is (machine, feature). It is sparse where each machine uses few of many features."""

    coef: Matrix

    def __reduce__(self) -> tuple[Any, ...]:
        return Planes, (self.coef,)

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        if all(isinstance(part.coef, np.ndarray) for part in parts):
            return cls(np.vstack([part.coef for part in parts]))
        return cls(sparse.vstack([part.compressed for part in parts], format="csr"))

    @property
    def dense(self) -> np.ndarray:
        return self.coef if isinstance(self.coef, np.ndarray) else self.coef.toarray()

    @property
    def compressed(self) -> sparse.csr_matrix:
        return sparse.csr_matrix(self.coef)

    @cached_property
    def _by_feature(self) -> Matrix:
        # A sparse row then reads only the weights of its own features.
        return self.coef.T if isinstance(self.coef, np.ndarray) else sparse.csr_matrix(self.coef.T)

    def products(self, X: Matrix, rows: np.ndarray | slice) -> np.ndarray:
        """X[rows] @ coef.T in float64, without a float64 copy of a float32 X."""
        if not (isinstance(rows, slice) and rows == slice(0, X.shape[0])):
            X = X[rows]
        if X.dtype == np.float64 or not isinstance(X, np.ndarray):
            products = X @ self._by_feature
            return products if isinstance(products, np.ndarray) else products.toarray()
        out, step = np.empty((len(X), self.coef.shape[0])), max(1, BLOCK_VALUES // X.shape[1])
        for low in range(0, len(X), step):
            out[low : low + step] = X[low : low + step].astype(np.float64) @ self._by_feature
        return out

    def side_norms(self, machines: np.ndarray, exponents: np.ndarray) -> np.ndarray:
        """(machine, side): the norms of these machines' w that are conjugate to the exponents."""
        if isinstance(self.coef, np.ndarray):
            return dual_norms(np.repeat(self.coef[machines, None], 2, axis=1), exponents)
        weights = np.split(self.coef.data, self.coef.indptr[1:-1])
        pairs = zip(machines, exponents, strict=True)
        return np.array([dual_norms(np.tile(weights[k], (2, 1)), sides) for k, sides in pairs])
