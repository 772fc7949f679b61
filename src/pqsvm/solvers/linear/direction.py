"""The Newton step: solve (diag(d) − c cᵀ + gain Σ_J s_i x_i x_iᵀ) step = −gradient.

J is the set of free rows, whose proposals are at no bound. With few columns the matrix is factored
as it stands. Otherwise conjugate gradients solve it, preconditioned on the side of J where that is
small (Woodbury's identity), and by the diagonal where it is not.
"""

import math
from typing import NamedTuple

import numpy as np

from pqsvm.runtime.blas import LOWER, PLAIN, TRANSPOSED, cholesky_solve, syrk
from pqsvm.runtime.compiled import inner
from pqsvm.runtime.vectors import add_multiple, copy, dot, fill
from pqsvm.solvers.cholesky import JITTERS, factorise
from pqsvm.solvers.linear.matrix import (
    Design,
    add_rows,
    column_squares,
    copy_row,
    scores,
    stored,
)
from pqsvm.solvers.linear.rows import Picked, Rows, is_free
from pqsvm.solvers.overridable import overridable

FEW_COLUMNS = 64  # up to here, the matrix is always factored as it stands
COLUMNS_PER_FREE_ROW = 4  # with more, building J's own matrix afresh beats updating the columns'
BLOCK = 128  # rows or columns handed to BLAS at once
THIN = 4  # a sparse row with under 1 / THIN of its entries is added to a matrix without BLAS
# Taking rows out of a sum leaves their rounding behind, so it is rebuilt once it shrinks this much.
MOST_SHRINKAGE = 30
# The preconditioner's diagonal is at least this share of the rows' part. That keeps Woodbury's
# identity from cancelling, and the iterations make up for it.
LEAST_DIAGONAL = 1e-9
# Conjugate gradients: the most iterations, and the share of the squared residual that may be left.
EXACT_ITERATIONS, EXACT_TOL = 20, 1e-10
ROUGH_ITERATIONS, ROUGH_TOL = 1000, 1e-3


class Gram(NamedTuple):
    """Σ s x xᵀ over some of the rows, kept from step to step."""

    matrix: np.ndarray  # empty if it would be too large
    holds: np.ndarray  # for each row
    size: np.ndarray  # one number: the rows in it
    peak: np.ndarray  # one number: the most since it was last rebuilt


class Krylov(NamedTuple):
    """The vectors of conjugate gradients."""

    residual: np.ndarray
    search: np.ndarray
    image: np.ndarray
    inverse: np.ndarray  # of the preconditioner's diagonal
    spare: np.ndarray


class System(NamedTuple):
    diagonal: np.ndarray
    gram: Gram
    factor: np.ndarray
    block: np.ndarray
    krylov: Krylov
    stop: np.ndarray


@inner
def _add_sparse_row(design: Design, row: int, weight: float, gram: np.ndarray) -> None:
    """The row's columns must be in order."""
    matrix = design.matrix
    size, end = np.uint64(matrix.n_columns + 1), matrix.row_starts[row + 1]
    for at in range(matrix.row_starts[row], end):
        line, factor = gram[matrix.columns[at] * size :], weight * stored(matrix, at)
        for other in range(at, end):
            line[matrix.columns[other]] += factor * stored(matrix, other)
        line[matrix.n_columns] += factor * design.unit
    gram[len(gram) - 1] += weight * design.unit


@inner
def _add_to_gram(
    design: Design, picked: Picked, start: int, end: int, sign: float, system: System
) -> None:
    size, matrix, gram, block = (
        len(system.diagonal),
        design.matrix,
        system.gram.matrix,
        system.block,
    )
    is_thin = matrix.is_sparse and THIN * len(matrix.columns) < size * len(matrix.row_starts)
    for first in range(start, end, BLOCK):
        if system.stop[0]:
            return
        height = min(BLOCK, end - first)
        for k in range(height):
            row, weight = picked.numbers[first + k], picked.factors[first + k]
            if is_thin:
                _add_sparse_row(design, row, sign * weight, gram)
            else:
                copy_row(design, row, math.sqrt(weight), 0, block[k * size : (k + 1) * size])
        if not is_thin:
            syrk((LOWER, PLAIN, size, height, sign, block, size, 1.0, gram, size))


@inner
def _pick_free(rows: Rows, count: int) -> int:
    working, picked, found = rows.working, rows.picked, 0
    for k in range(count):
        at = np.uint64(found)
        picked.numbers[at], picked.factors[at] = working.number[k], working.weight[k]
        found += is_free(working.proposal[k], working.lower[k], working.upper[k])
    return found


@inner
def update_gram(rows: Rows, system: System, count: int) -> None:
    """Bring the Gram matrix up to date from the rows that entered or left J."""
    working, picked, gram = rows.working, rows.picked, system.gram
    n_free = n_new = n_gone = 0
    for k in range(count):
        position = np.uint64(working.position[k])
        free = is_free(working.proposal[k], working.lower[k], working.upper[k])
        n_free += free
        if free != gram.holds[position]:
            # Entering rows are listed from the front, and leaving ones from the back.
            at = np.uint64(n_new if free else count - 1 - n_gone)
            picked.numbers[at], picked.factors[at] = working.number[k], working.weight[k]
            gram.holds[position], n_new, n_gone = free, n_new + free, n_gone + 1 - free
    # A row that is not in the working set cannot be taken out.
    n_kept = n_free - n_new
    is_stale = n_kept + n_gone < gram.size[0] or gram.peak[0] > MOST_SHRINKAGE * n_free
    if is_stale:
        fill(gram.holds[: len(rows.numbers)], False)
        for k in range(count):
            free = is_free(working.proposal[k], working.lower[k], working.upper[k])
            gram.holds[np.uint64(working.position[k])] = free
    if is_stale or n_gone >= n_kept:
        fill(gram.matrix, 0.0)
        gram.peak[0] = n_gone = 0
        n_new = _pick_free(rows, count) if n_kept else n_new
    _add_to_gram(rows.design, picked, count - n_gone, count, -1.0, system)
    _add_to_gram(rows.design, picked, 0, n_new, 1.0, system)
    gram.size[0], gram.peak[0] = n_free, max(gram.peak[0], n_free)


@inner
def solve_directly(system: System, gain: float, coupling: np.ndarray, step: np.ndarray) -> None:
    size, magnitudes = len(step), system.krylov.spare
    for jitter in JITTERS:
        for i in range(size):
            source = system.gram.matrix[i * size + i : (i + 1) * size]
            line, partners = system.factor[i * size + i : (i + 1) * size], coupling[i:]
            for j in range(len(line)):
                line[j] = gain * source[j] - partners[0] * partners[j]
            line[0] += system.diagonal[i]
            magnitudes[i] = gain * abs(source[0]) + system.diagonal[i]
        if factorise(system.factor, size, magnitudes, jitter):
            cholesky_solve(system.factor, size, size, step)
            return
    # Rounding has spoilt the Gram matrix: have it rebuilt, and go by its diagonal meanwhile.
    system.gram.peak[0] = np.iinfo(np.int64).max
    for i in range(size):
        step[i] /= magnitudes[i]


@inner
def _factor_rows(rows: Rows, system: System, n_free: int, gain: float) -> bool:
    """Factor X_J diag(inverse) X_Jᵀ + diag(1 / (gain s))."""
    design, (numbers, weights), factor, block = (
        rows.design,
        rows.picked,
        system.factor,
        system.block,
    )
    inverse, line = system.krylov.inverse, system.krylov.spare
    size = len(inverse)
    if design.matrix.is_sparse:
        for k in range(n_free):
            copy_row(design, numbers[k], 1.0, 0, line)
            for j in range(size):
                line[j] *= inverse[j]
            scores(design, numbers[k:n_free], line, factor[k * n_free + k :])
    else:
        for j in range(size):
            line[j] = math.sqrt(inverse[j])
        for first in range(0, size, BLOCK):
            if system.stop[0]:
                return False
            width, roots, old = min(BLOCK, size - first), line[first:], 1.0 if first else 0.0
            for k in range(n_free):
                piece = block[k * width : (k + 1) * width]
                copy_row(design, numbers[k], 1.0, first, piece)
                for j in range(width):
                    piece[j] *= roots[j]
            syrk((LOWER, TRANSPOSED, n_free, width, 1.0, block, width, old, factor, n_free))
    for k in range(n_free):
        rows.change[k] = factor[k * n_free + k]
        factor[k * n_free + k] += 1.0 / (gain * weights[k])
    return factorise(factor, n_free, rows.change, JITTERS[1])


@inner
def _precondition(rows: Rows, system: System, n_factored: int) -> None:
    """Set image = M⁻¹ residual, by Woodbury's identity if any rows are factored."""
    residual, _, image, inverse, spare = system.krylov
    for j in range(len(image)):
        image[j] = inverse[j] * residual[j]
    if n_factored:
        numbers = rows.picked.numbers[:n_factored]
        scores(rows.design, numbers, image, rows.change)
        cholesky_solve(system.factor, n_factored, n_factored, rows.change)
        fill(spare, 0.0)
        add_rows(rows.design, numbers, rows.change, spare)
        for j in range(len(image)):
            image[j] -= inverse[j] * spare[j]


@inner
def _solve_iteratively(
    rows: Rows, system: System, n_free: int, gain: float, coupling: np.ndarray, step: np.ndarray
) -> None:
    numbers, weights, size = rows.picked.numbers[:n_free], rows.picked.factors, len(step)
    residual, search, image, inverse, _ = system.krylov
    column_squares(rows.design, numbers, weights, image)
    for j in range(size):
        inverse[j] = 1.0 / max(system.diagonal[j], LEAST_DIAGONAL * gain * image[j])
    on_rows = 0 < n_free * n_free <= len(system.factor) and _factor_rows(rows, system, n_free, gain)
    if not on_rows:
        for j in range(size):
            inverse[j] = 1.0 / (system.diagonal[j] + gain * image[j])
    copy(step, residual)
    fill(step, 0.0)
    fill(search, 0.0)
    goal, previous = 0.0, 1.0
    for iteration in range(EXACT_ITERATIONS if on_rows else ROUGH_ITERATIONS):
        _precondition(rows, system, n_free if on_rows else 0)
        energy = dot(residual, image)
        if iteration == 0:
            goal = energy * (EXACT_TOL if on_rows else ROUGH_TOL)
        if not energy > max(goal, 0.0) or system.stop[0]:
            break
        for j in range(size):
            search[j] = image[j] + energy / previous * search[j]
        previous = energy
        scores(rows.design, numbers, search, rows.change)
        for k in range(n_free):
            rows.change[k] *= gain * weights[k]
        overlap = dot(coupling, search)
        for j in range(size):
            image[j] = system.diagonal[j] * search[j] - overlap * coupling[j]
        add_rows(rows.design, numbers, rows.change, image)
        length = energy / dot(search, image)
        if not 0.0 < length < np.inf:
            break
        add_multiple(length, search, step)
        add_multiple(-length, image, residual)


@overridable
@inner
def newton_step(
    rows: Rows, system: System, count: int, gain: float, coupling: np.ndarray, step: np.ndarray
) -> None:
    """Overwrite `step`, which holds minus the gradient."""
    size = len(step)
    n_free = _pick_free(rows, count) if size > FEW_COLUMNS else size
    has_many = COLUMNS_PER_FREE_ROW * n_free > size or n_free * n_free > len(system.factor)
    if has_many and len(system.gram.matrix):
        update_gram(rows, system, count)
        solve_directly(system, gain, coupling, step)
    else:
        _solve_iteratively(rows, system, n_free, gain, coupling, step)
