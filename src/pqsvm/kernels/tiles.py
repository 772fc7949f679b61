"""Kernel values of dense rows, in tiles that stay in the processor's cache.

One side, the sources, is prepared once. The other is read from X by index and centred on the way,
so X is never copied.
"""

from typing import Any, NamedTuple

import numpy as np

from pqsvm.kernels.formulas import FAR, LAPLACIAN, RBF, Formula, finish
from pqsvm.runtime.blas import PLAIN, TRANSPOSED, gemm
from pqsvm.runtime.compiled import entry, inner
from pqsvm.runtime.vectors import add_multiple, fill


class Sources(NamedTuple):
    """Points in the precision of the work, with `centre` taken off."""

    columns: np.ndarray  # (feature, point)
    norms: np.ndarray  # squared
    centre: np.ndarray


class Weights(NamedTuple):
    """Coefficients of the sources in several sums.

    For a source in segment g, `values[slot]` adds to output `outputs[g, slot]`. A support vector
    of a one-against-one model thus meets only the machines of its own class.
    """

    values: np.ndarray  # (slot, point)
    segment_starts: np.ndarray
    outputs: np.ndarray
    n_outputs: int


@inner
def _read_row(row: Any, centre: np.ndarray, out: np.ndarray) -> float:
    norm = 0.0
    for j in range(len(centre)):
        out[j] = row[j] - centre[j]
        norm += out[j] * out[j]
    return norm


@inner
def load_sources(X: Any, rows: np.ndarray, centre: Any, columns: Any, norms: Any) -> None:
    """Fill `columns`, a flat (feature, point) array, and `norms`."""
    n = len(rows)
    # Eight points at a time, so that each write fills a cache line.
    for first in range(0, n, 8):
        count = min(8, n - first)
        for j in range(len(centre)):
            line = columns[j * n + first :]
            for k in range(count):
                line[k] = X[np.uint64(rows[first + k]), np.uint64(j)] - centre[j]
    fill(norms[:n], 0.0)
    for j in range(len(centre)):
        line = columns[j * n :]
        for k in range(n):
            norms[k] += line[k] * line[k]


@entry
def prepare(X: Any, rows: np.ndarray, centre: np.ndarray, columns: Any, norms: Any) -> None:
    load_sources(X, rows, centre, columns, norms)


@inner
def _next_feature(point: Any, j: int, skip_zeros: bool) -> int:
    while skip_zeros and j < len(point) and point[j] == 0:
        j += 1
    return j


@inner
def _combine(laplacian: bool, point: Any, columns: Any, stride: int, out: Any) -> None:
    """One point's inner products or ℓ1 distances, four features to a pass."""
    fill(out, 0.0)
    d, last = len(point), -1
    while True:
        j0 = _next_feature(point, last + 1, not laplacian)
        j1 = _next_feature(point, j0 + 1, not laplacian)
        j2 = _next_feature(point, j1 + 1, not laplacian)
        last = _next_feature(point, j2 + 1, not laplacian)
        if last >= d:
            break
        a, b, c, e = point[j0], point[j1], point[j2], point[last]
        p, q = columns[j0 * stride :], columns[j1 * stride :]
        r, s = columns[j2 * stride :], columns[last * stride :]
        if laplacian:
            for k in range(len(out)):
                out[k] += abs(a - p[k]) + abs(b - q[k]) + abs(c - r[k]) + abs(e - s[k])
        else:
            for k in range(len(out)):
                out[k] += a * p[k] + b * q[k] + c * r[k] + e * s[k]
    for j in (j0, j1, j2):
        if j < d:
            a, p = point[j], columns[j * stride :]
            for k in range(len(out)):
                out[k] += abs(a - p[k]) if laplacian else a * p[k]


@inner
def _far_line(formula: Formula, point: Any, columns: Any, stride: int, out: Any) -> None:
    """RBF values from differences, for a point whose inner products would lose its distances."""
    fill(out, 0.0)
    for j in range(len(point)):
        line = columns[j * stride :]
        for k in range(len(out)):
            out[k] += (point[j] - line[k]) ** 2
    finish(Formula(LAPLACIAN, formula.gamma, 0.0, 0), out, 0.0, out)


@inner
def tile(
    formula: Formula,
    points: Any,
    point_norms: Any,
    columns: Any,
    stride: int,
    norms: Any,
    out: Any,
    out_stride: int,
) -> None:
    """Kernel values of the flat row-major `points` against the sources that have `norms`."""
    height, width = len(point_norms), len(norms)
    d = len(points) // height
    used = 0
    for j in range(len(points)):
        used += points[j] != 0
    # One-hot columns are mostly zero once centred on their median, and cheaper without BLAS.
    by_hand = formula.kind == LAPLACIAN or height == 1 or 5 * used < len(points)
    if not by_hand:
        gemm(
            (PLAIN, PLAIN, width, height, d, 1.0, columns, stride, points, d, 0.0, out, out_stride)
        )
    for k in range(height):
        line = out[k * out_stride : k * out_stride + width]
        if formula.kind == RBF and formula.gamma * point_norms[k] > FAR:
            _far_line(formula, points[k * d : (k + 1) * d], columns, stride, line)
            continue
        if by_hand:
            _combine(formula.kind == LAPLACIAN, points[k * d : (k + 1) * d], columns, stride, line)
        finish(formula, line, point_norms[k], norms)


def scratch(sources: Sources, n_rows: int, n_slots: int) -> tuple[np.ndarray, ...]:
    """Buffers for a tile: small for narrow rows, large enough to feed BLAS for wide ones."""
    d, dtype = len(sources.centre), sources.columns.dtype
    height = max(1, min(n_rows, 32 if d <= 60 else 256, 2**21 // d))
    return (
        np.empty(height * d, dtype),
        np.empty(height, dtype),
        np.empty(height * 512, dtype),
        np.empty(height * n_slots, dtype),
    )


@entry
def fill_block(
    formula: Formula,
    X: Any,
    rows: np.ndarray,
    sources: Sources,
    first_source: int,
    buffers: tuple[np.ndarray, ...],
    out: np.ndarray,
) -> None:
    """out[i, j] = k(X[rows[i]], source j), for the sources from `first_source` on."""
    points, point_norms = buffers[0], buffers[1]
    d, m = sources.columns.shape
    flat, columns = out.reshape(-1), sources.columns.reshape(-1)
    for top in range(0, len(rows), len(point_norms)):
        height = min(len(point_norms), len(rows) - top)
        for k in range(height):
            point_norms[k] = _read_row(X[rows[top + k]], sources.centre, points[k * d :])
        for left in range(first_source, m, 512):
            norms = sources.norms[left : left + 512]
            own = points[: height * d], point_norms[:height]
            tile(formula, own[0], own[1], columns[left:], m, norms, flat[top * m + left :], m)


@inner
def _reduce(
    values: Any, height: int, left: int, width: int, weights: Weights, sums: Any, out: Any
) -> None:
    """Add a tile's weighted sums to `out`."""
    slots, m = weights.values.shape
    for segment in range(len(weights.outputs)):
        low = max(weights.segment_starts[segment], left)
        count = min(weights.segment_starts[segment + 1], left + width) - low
        if count <= 0:
            continue
        own, part = weights.values[0][low:], values[low - left :]
        if slots == 1:
            for k in range(height):
                line, total = part[k * width :], values.dtype.type(0)
                for j in range(count):
                    total += line[j] * own[j]
                sums[k] = total
        else:
            gemm(
                (
                    TRANSPOSED,
                    PLAIN,
                    slots,
                    height,
                    count,
                    1.0,
                    own,
                    m,
                    part,
                    width,
                    0.0,
                    sums,
                    slots,
                )
            )
        outputs = weights.outputs[segment]
        for k in range(height):
            line, target = sums[k * slots :], out[k]
            for slot in range(slots):
                target[np.uint64(outputs[slot])] += line[slot]


@entry
def add_sums(
    formula: Formula,
    X: Any,
    rows: np.ndarray,
    sources: Sources,
    weights: Weights,
    buffers: tuple[np.ndarray, ...],
    out: np.ndarray,
) -> float:
    """Add Σ_j weight_j k(X[rows[i]], source j) to out[i]. Returns the largest squared length."""
    points, point_norms, values, sums = buffers
    d, m = sources.columns.shape
    columns, longest = sources.columns.reshape(-1), 0.0
    for top in range(0, len(rows), len(point_norms)):
        height = min(len(point_norms), len(rows) - top)
        for k in range(height):
            point_norms[k] = _read_row(X[rows[top + k]], sources.centre, points[k * d :])
            longest = max(longest, point_norms[k])
        for left in range(0, m, 512):
            norms = sources.norms[left : left + 512]
            own = points[: height * d], point_norms[:height]
            tile(formula, own[0], own[1], columns[left:], m, norms, values, len(norms))
            _reduce(values, height, left, len(norms), weights, sums, out[top:])
    return longest


@entry
def add_block_sums(block: np.ndarray, weights: Weights, sums: np.ndarray, out: np.ndarray) -> None:
    """As `add_sums`, for kernel values that are already there."""
    _reduce(block.reshape(-1), block.shape[0], 0, block.shape[1], weights, sums, out)


@entry
def add_stored_rows(
    matrix: np.ndarray, rows: np.ndarray, factors: np.ndarray, low: int, out: np.ndarray
) -> None:
    """out += Σ factors[k] matrix[rows[k], low : low + len(out)]."""
    for k in range(len(rows)):
        add_multiple(factors[k], matrix[rows[k]][low : low + len(out)], out)


@entry
def mirror(matrix: np.ndarray, low: int, high: int) -> None:
    """Copy the band of rows from `low` to `high` into its columns, below the band."""
    for first in range(high, len(matrix), 8):
        count = min(8, len(matrix) - first)
        for i in range(low, high):
            line = matrix[i][first:]
            for k in range(count):
                matrix[np.uint64(first + k), np.uint64(i)] = line[k]


@entry
def store_columns(block: np.ndarray, slots: np.ndarray, low: int, matrix: np.ndarray) -> None:
    """Write column j of the block into row `slots[j]` of the matrix, from position `low` on."""
    for first in range(0, len(block), 64):
        for j in range(len(slots)):
            line = matrix[slots[j]][low + first :]
            for k in range(min(64, len(block) - first)):
                line[k] = block[np.uint64(first + k), np.uint64(j)]
