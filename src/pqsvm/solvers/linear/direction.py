"""The Newton step: solve (diag(d) − c cᵀ + gain Σ_J s_i x_i x_iᵀ) step = −gradient.

J is the set of rows strictly inside their bounds. With few columns the matrix is factored as it
stands. Otherwise conjugate gradients solve it, preconditioned on the side of J where that is
small (Woodbury's identity), and by the diagonal where it is not.
"""

import math
from typing import NamedTuple

import numpy as np

from pqsvm.runtime.blas import LOWER, PLAIN, TRANSPOSED, cholesky_solve, potrf, syrk
from pqsvm.runtime.compiled import inner
from pqsvm.runtime.vectors import add_multiple, copy, dot, fill
from pqsvm.solvers.linear.matrix import SPARSE, Matrix, add_rows, column_squares, copy_row, scores
from pqsvm.solvers.linear.rows import Rows

FEW_COLUMNS = 64  # up to here, the matrix is always factored as it stands
BLOCK = 128  # rows or columns handed to BLAS at once


class System(NamedTuple):
    gram: np.ndarray  # Σ s x xᵀ over the rows marked in `in_gram`; empty if that is too large
    in_gram: np.ndarray
    gram_sizes: np.ndarray  # the rows in it now, and the most since it was last rebuilt
    factor: np.ndarray
    block: np.ndarray
    inside_index: np.ndarray
    inside_weight: np.ndarray
    inside_value: np.ndarray
    diagonal: np.ndarray
    vectors: np.ndarray  # (5, columns + 1), for conjugate gradients
    stop: np.ndarray


@inner
def _add_sparse_row(matrix: Matrix, row: int, weight: float, unit: float, gram: np.ndarray) -> None:
    """The row's columns must be in order."""
    size, end = np.uint64(matrix.n_columns + 1), matrix.row_starts[row + 1]
    for at in range(matrix.row_starts[row], end):
        line, factor = gram[matrix.columns[at] * size :], weight * matrix.values[at]
        for other in range(at, end):
            line[matrix.columns[other]] += factor * matrix.values[other]
        line[matrix.n_columns] += factor * unit
    gram[len(gram) - 1] += weight * unit


@inner
def _add_to_gram(rows: Rows, system: System, count: int, sign: float) -> None:
    """Add or take out the first `count` rows of the inside list."""
    size, matrix = len(system.diagonal), rows.design.matrix
    is_thin = matrix.form == SPARSE and 4 * len(matrix.values) < size * len(matrix.row_starts)
    for first in range(0, count, BLOCK):
        if system.stop[0]:
            return
        height = min(BLOCK, count - first)
        if is_thin:
            for k in range(first, first + height):
                row, weight = system.inside_index[k], sign * system.inside_weight[k]
                _add_sparse_row(matrix, row, weight, rows.design.unit, system.gram)
            continue
        for k in range(height):
            root = math.sqrt(system.inside_weight[first + k])
            line = system.block[k * size : (k + 1) * size]
            copy_row(rows.design, system.inside_index[first + k], root, 0, line)
        syrk((LOWER, PLAIN, size, height, sign, system.block, size, 1.0, system.gram, size))


@inner
def update_gram(rows: Rows, system: System, live: int, cap: float) -> None:
    """Bring the Gram matrix up to date from the rows that entered or left J."""
    inside = kept = 0
    for k in range(live):
        is_inside = (rows.z[k] > 0.0) & (rows.z[k] < cap)
        inside += is_inside
        kept += is_inside & (system.in_gram[np.uint64(rows.live_position[k])] == 1)
    held, peak = system.gram_sizes[0], system.gram_sizes[1]
    count = 0
    if kept < held:
        for k in range(live):
            position = np.uint64(rows.live_position[k])
            leaves = (system.in_gram[position] == 1) & ~((rows.z[k] > 0.0) & (rows.z[k] < cap))
            system.inside_index[count] = rows.live_index[k]
            system.inside_weight[count] = abs(rows.live_weight[k])
            system.in_gram[position] -= leaves
            count += leaves
    # Taking rows out leaves their rounding behind; and a frozen row cannot be taken out at all.
    if count >= kept or peak > 30 * inside or kept + count < held:
        fill(system.gram, 0.0)
        fill(system.in_gram, 0)
        peak = kept = 0
    else:
        _add_to_gram(rows, system, count, -1.0)
    if kept < inside:
        count = 0
        for k in range(live):
            position = np.uint64(rows.live_position[k])
            enters = (system.in_gram[position] == 0) & (rows.z[k] > 0.0) & (rows.z[k] < cap)
            system.inside_index[count] = rows.live_index[k]
            system.inside_weight[count] = abs(rows.live_weight[k])
            system.in_gram[position] += enters
            count += enters
        _add_to_gram(rows, system, count, 1.0)
    system.gram_sizes[0], system.gram_sizes[1] = inside, max(peak, inside)


@inner
def solve_directly(system: System, gain: float, coupling: np.ndarray, step: np.ndarray) -> None:
    size = len(step)
    jitter = 1e-15
    while jitter < 1e3:
        for i in range(size):
            source = system.gram[i * size + i : (i + 1) * size]
            line = system.factor[i * size + i : (i + 1) * size]
            partners = coupling[i:]
            for j in range(len(line)):
                line[j] = gain * source[j] - partners[0] * partners[j]
            line[0] += system.diagonal[i] + jitter * (gain * abs(source[0]) + system.diagonal[i])
        if potrf((LOWER, size, system.factor, size, 0)) == 0:
            cholesky_solve(system.factor, size, size, step)
            return
        jitter *= 100.0
    fill(step, 0.0)


@inner
def _list_inside(rows: Rows, system: System, live: int, cap: float) -> int:
    count = 0
    for k in range(live):
        system.inside_index[count] = rows.live_index[k]
        system.inside_weight[count] = abs(rows.live_weight[k])
        count += (rows.z[k] > 0.0) & (rows.z[k] < cap)
    return count


@inner
def _factor_rows(rows: Rows, system: System, count: int, gain: float, inverse: np.ndarray) -> bool:
    """Factor X_J diag(inverse) X_Jᵀ + diag(1 / (gain s))."""
    size, index, line = len(inverse), system.inside_index, system.vectors[4]
    if rows.design.matrix.form == SPARSE:
        for k in range(count):
            copy_row(rows.design, index[k], 1.0, 0, line)
            for j in range(size):
                line[j] *= inverse[j]
            scores(rows.design, index[k:count], line, system.factor[k * count + k :])
    else:
        for j in range(size):
            line[j] = math.sqrt(inverse[j])
        for first in range(0, size, BLOCK):
            if system.stop[0]:
                return False
            width = min(BLOCK, size - first)
            roots = line[first:]
            for k in range(count):
                piece = system.block[k * width : (k + 1) * width]
                copy_row(rows.design, index[k], 1.0, first, piece)
                for j in range(width):
                    piece[j] *= roots[j]
            old = 1.0 if first else 0.0
            syrk(
                (
                    LOWER,
                    TRANSPOSED,
                    count,
                    width,
                    1.0,
                    system.block,
                    width,
                    old,
                    system.factor,
                    count,
                )
            )
    for k in range(count):
        at = k * count + k
        system.factor[at] += 1.0 / (gain * system.inside_weight[k]) + 1e-14 * system.factor[at]
    return potrf((LOWER, count, system.factor, count, 0)) == 0


@inner
def _solve_iteratively(
    rows: Rows, system: System, count: int, gain: float, coupling: np.ndarray, step: np.ndarray
) -> None:
    design, size = rows.design, len(step)
    index, values = system.inside_index[:count], system.inside_value[:count]
    residual, search = system.vectors[0], system.vectors[1]
    image, inverse, extra = system.vectors[2], system.vectors[3], system.vectors[4]
    column_squares(design, index, system.inside_weight, image)
    for j in range(size):
        # The floor keeps Woodbury's identity from cancelling; the iterations make up for it.
        inverse[j] = 1.0 / max(system.diagonal[j], 1e-9 * gain * image[j])
    on_rows = 0 < count * count <= len(system.factor)
    on_rows = on_rows and _factor_rows(rows, system, count, gain, inverse)
    if not on_rows:
        for j in range(size):
            inverse[j] = 1.0 / (system.diagonal[j] + gain * image[j])
    copy(step, residual)
    fill(step, 0.0)
    fill(search, 0.0)
    goal, previous = 0.0, 1.0
    for iteration in range(20 if on_rows else 1000):
        for j in range(size):
            image[j] = inverse[j] * residual[j]
        if on_rows:
            scores(design, index, image, values)
            cholesky_solve(system.factor, count, count, values)
            fill(extra, 0.0)
            add_rows(design, index, values, extra)
            for j in range(size):
                image[j] -= inverse[j] * extra[j]
        energy = dot(residual, image)
        if iteration == 0:
            goal = energy * (1e-10 if on_rows else 1e-3)
        if not energy > max(goal, 0.0) or system.stop[0]:
            break
        for j in range(size):
            search[j] = image[j] + energy / previous * search[j]
        previous = energy
        scores(design, index, search, values)
        for k in range(count):
            values[k] *= gain * system.inside_weight[k]
        overlap = dot(coupling, search)
        for j in range(size):
            image[j] = system.diagonal[j] * search[j] - overlap * coupling[j]
        add_rows(design, index, values, image)
        length = energy / dot(search, image)
        if not 0.0 < length < np.inf:
            break
        add_multiple(length, search, step)
        add_multiple(-length, image, residual)


@inner
def newton_step(
    rows: Rows,
    system: System,
    live: int,
    gain: float,
    cap: float,
    coupling: np.ndarray,
    step: np.ndarray,
) -> None:
    """Overwrite `step`, which holds minus the gradient."""
    size, inside = len(step), len(step)
    if size > FEW_COLUMNS:
        inside = _list_inside(rows, system, live, cap)
    if len(system.gram) and (4 * inside > size or inside * inside > len(system.factor)):
        update_gram(rows, system, live, cap)
        solve_directly(system, gain, coupling, step)
    else:
        _solve_iteratively(rows, system, inside, gain, coupling, step)
