"""The Newton step from a matrix with a line for each column, for when many rows are free."""

import numpy as np

from pqsvm.runtime.blas import LOWER, PLAIN, cholesky_solve, syrk
from pqsvm.runtime.compiled import inner
from pqsvm.runtime.sharing import part_count, shared
from pqsvm.runtime.vectors import add_multiple, fill
from pqsvm.solvers.cholesky import JITTERS
from pqsvm.solvers.linear.matrix import Design, Matrix, copy_rows, row_time, stored
from pqsvm.solvers.linear.rows import Picked, Rows, is_free
from pqsvm.solvers.linear.symmetric import FLOP_TIME, LEAST_STRIP, Vectors, add_products, factorise
from pqsvm.solvers.linear.system import BLOCK, System

THIN = 4  # a sparse row with under 1 / THIN of its entries is added to a matrix without BLAS
# Taking rows out of a sum leaves their rounding behind, so it is rebuilt once it shrinks this much.
MOST_SHRINKAGE = 30
# Threads share a sum by strips of the matrix from this size on, and by rows below it.
LEAST_STRIPED = 2 * LEAST_STRIP
TIME_PER_PARTIAL = 10.0  # nanoseconds that a part must take for each number of its own sum


@inner
def is_thin(matrix: Matrix) -> bool:
    size = matrix.n_columns + 1
    return matrix.is_sparse and THIN * len(matrix.columns) < size * len(matrix.row_starts)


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


@shared
@inner
def _copy_parts(
    part: int, first: int, end: int, design: Design, picked: Picked, block: np.ndarray
) -> None:
    own = block[first * (design.matrix.n_columns + 1) :]
    copy_rows(design, picked.numbers[first:end], picked.factors[first:end], own)


@shared
@inner
def _gram_parts(
    part: int, first: int, end: int, design: Design, picked: Picked, sign: float, system: System
) -> None:
    size, block = len(system.diagonal), system.blocks[part % len(system.blocks)]
    gram = system.gram.partials[part - 1] if part else system.gram.matrix
    if part:
        fill(gram, 0.0)
    for low in range(first, end, BLOCK):
        high = min(low + BLOCK, end)
        if system.stop[0]:
            return
        if is_thin(design.matrix):
            for k in range(low, high):
                _add_sparse_row(design, picked.numbers[k], sign * picked.factors[k], gram)
        else:
            copy_rows(design, picked.numbers[low:high], picked.factors[low:high], block)
            syrk((LOWER, PLAIN, size, high - low, sign, block, size, 1.0, gram, size))


@inner
def _add_to_gram(
    design: Design, picked: Picked, start: int, end: int, sign: float, system: System
) -> None:
    matrix, size, gram = design.matrix, len(system.diagonal), system.gram
    if size >= LEAST_STRIPED and not is_thin(matrix):
        for low in range(start, end, BLOCK):
            if system.stop[0]:
                return
            own, height = Picked(picked.numbers[low:], picked.factors[low:]), min(BLOCK, end - low)
            parts, block = part_count(height * row_time(matrix)), system.blocks[0]
            _copy_parts(matrix.board, height, parts, (design, own, block))
            columns = Vectors(block, size, height, size, True)
            add_products(matrix.board, columns, size, sign, gram.matrix, size)
        return
    each = 0.5 * row_time(matrix) ** 2 if is_thin(matrix) else FLOP_TIME * size**2 + size
    parts, own = part_count((end - start) * each), Picked(picked[0][start:], picked[1][start:])
    most = min(len(gram.partials) + 1.0, (end - start) * each / (TIME_PER_PARTIAL * size**2))
    while parts > max(most, 1.0):
        parts //= 2
    _gram_parts(matrix.board, end - start, parts, (design, own, sign, system))
    for part in range(1, parts):
        add_multiple(1.0, gram.partials[part - 1], gram.matrix)


@inner
def pick_free(rows: Rows, count: int) -> int:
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
    n_free = n_changed = n_new = n_gone = 0
    # Three loops, of which the first vectorises and none has a branch to guess.
    for k in range(count):
        gram.is_free[k] = is_free(working.proposal[k], working.lower[k], working.upper[k])
        n_free += gram.is_free[k]
    for k in range(count):
        gram.changed[np.uint64(n_changed)] = k
        n_changed += gram.is_free[k] != gram.holds[np.uint64(working.position[k])]
    for k in gram.changed[:n_changed]:
        # Entering rows are listed from the front, and leaving ones from the back.
        free = gram.is_free[k]
        at = np.uint64(free * n_new + (1 - free) * (count - 1 - n_gone))
        picked.numbers[at], picked.factors[at] = working.number[k], working.weight[k]
        gram.holds[np.uint64(working.position[k])] = free
        n_new, n_gone = n_new + free, n_gone + 1 - free
    # A row that is not in the working set cannot be taken out.
    n_kept = n_free - n_new
    is_stale = n_kept + n_gone < gram.size[0] or gram.peak[0] > MOST_SHRINKAGE * n_free
    if is_stale:
        fill(gram.holds[: len(rows.numbers)], False)
        for k in range(count):
            gram.holds[np.uint64(working.position[k])] = gram.is_free[k]
    if is_stale or n_gone >= n_kept:
        fill(gram.matrix, 0.0)
        gram.peak[0] = n_gone = 0
        n_new = pick_free(rows, count) if n_kept else n_new
    _add_to_gram(rows.design, picked, count - n_gone, count, -1.0, system)
    _add_to_gram(rows.design, picked, 0, n_new, 1.0, system)
    gram.size[0], gram.peak[0] = n_free, max(gram.peak[0], n_free)


@inner
def solve_directly(
    board: np.ndarray, system: System, gain: float, coupling: np.ndarray, step: np.ndarray
) -> None:
    size, magnitudes = len(step), system.krylov.spare
    for jitter in JITTERS:
        for i in range(size):
            source = system.gram.matrix[i * size + i : (i + 1) * size]
            line, partners = system.factor[i * size + i : (i + 1) * size], coupling[i:]
            for j in range(len(line)):
                line[j] = gain * source[j] - partners[0] * partners[j]
            line[0] += system.diagonal[i]
            magnitudes[i] = gain * abs(source[0]) + system.diagonal[i]
        if factorise(board, system.factor, size, magnitudes, jitter):
            cholesky_solve(system.factor, size, size, step)
            return
    # Rounding has spoilt the Gram matrix: have it rebuilt, and go by its diagonal meanwhile.
    system.gram.peak[0] = np.iinfo(np.int64).max
    for i in range(size):
        step[i] /= magnitudes[i]
