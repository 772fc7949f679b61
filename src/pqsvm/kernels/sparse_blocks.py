"""Kernel values of sparse rows."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pqsvm.kernels.formulas import LAPLACIAN, Formula, from_distances, from_products
from pqsvm.runtime.compiled import entry
from pqsvm.runtime.vectors import fill


class Compressed(NamedTuple):
    values: np.ndarray
    indices: np.ndarray
    starts: np.ndarray


class SparseSources(NamedTuple):
    by_feature: Compressed
    norms: np.ndarray  # squared lengths; for the Laplacian kernel, ℓ1 lengths


def compressed(matrix: sparse.csr_array | sparse.csc_array) -> Compressed:
    return Compressed(
        np.array(matrix.data, np.float64),
        matrix.indices.astype(np.uint32),
        matrix.indptr.astype(np.uint64),
    )


def prepare_sparse(formula: Formula, points: sparse.csr_array) -> SparseSources:
    columns = compressed(sparse.csc_array(points))
    sizes = np.abs(columns.values) if formula.kind == LAPLACIAN else columns.values**2
    norms = np.bincount(columns.indices, sizes, points.shape[0]).astype(np.float64)
    return SparseSources(columns, norms)


@entry
def fill_sparse_block(
    formula: Formula, points: Compressed, sources: SparseSources, line: np.ndarray, out: np.ndarray
) -> None:
    """The points come scaled. `line` is room for one point's sums."""
    values, indices, starts = sources.by_feature
    for i in range(len(out)):
        norm = 0.0
        fill(line, 0.0)
        for at in range(points.starts[i], points.starts[i + 1]):
            x, feature = points.values[at], np.int64(points.indices[at])
            if formula.kind == LAPLACIAN:
                norm += abs(x)
                # What a shared feature takes off the sum of the two lengths.
                for k in range(starts[feature], starts[feature + 1]):
                    line[indices[k]] += abs(x - values[k]) - abs(x) - abs(values[k])
            else:
                norm += x * x
                for k in range(starts[feature], starts[feature + 1]):
                    line[indices[k]] += x * values[k]
        if formula.kind == LAPLACIAN:
            for j in range(len(line)):
                line[j] = max(line[j] + norm + sources.norms[j], 0.0)
            from_distances(line, out[i])
        else:
            from_products(formula, line, norm, sources.norms, out[i])
