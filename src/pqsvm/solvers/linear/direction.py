"""The Newton step: solve (diag(d) − c cᵀ + gain Σ_J s_i x_i x_iᵀ) step = −gradient.

J is the set of free rows, whose proposals are at no bound. Where they are many, the matrix is
factored as it stands (`column_side`). Otherwise conjugate gradients solve it, preconditioned by a
factor on the side of J (`row_side`), or by the diagonal where neither factor fits.
"""

import numpy as np

from pqsvm.runtime.compiled import inner
from pqsvm.runtime.vectors import add_multiple, copy, dot, fill
from pqsvm.solvers.linear.column_side import pick_free, solve_directly, update_gram
from pqsvm.solvers.linear.matrix import add_rows, column_squares, scores
from pqsvm.solvers.linear.row_side import factor_rows, precondition
from pqsvm.solvers.linear.rows import Rows
from pqsvm.solvers.linear.system import System
from pqsvm.solvers.overridable import overridable

FEW_COLUMNS = 64  # up to here, the matrix is always factored as it stands
# The free rows for each column up to which their side is the quicker: where their products are
# computed afresh at each step, and for r = 2, where they are kept.
FEW_FREE, FEW_FREE_IF_KEPT = 0.25, 0.7
# The preconditioner's diagonal is at least this share of the rows' part. That keeps Woodbury's
# identity from cancelling, and the iterations make up for it.
LEAST_DIAGONAL = 1e-9
# Conjugate gradients: the most iterations, and the share of the squared residual that may be left.
EXACT_ITERATIONS, EXACT_TOL = 20, 1e-10
ROUGH_ITERATIONS, ROUGH_TOL = 1000, 1e-3
# A preconditioner needs no iterations if its diagonal is right to this share, and the rows' part
# is at most this many times as large.
EXACT_DIAGONAL, MOST_CANCELLATION = 1e-3, 1e7


@inner
def _is_exact(system: System, gain: float, coupling: np.ndarray) -> bool:
    inverse, error, cancellation = system.krylov.inverse, 0.0, 0.0
    for j in range(len(inverse) - 1):
        error = max(error, abs(system.diagonal[j] * inverse[j] - 1.0))
        cancellation += gain * system.squares[j] * inverse[j]
    is_close = error < EXACT_DIAGONAL and cancellation < MOST_CANCELLATION
    return is_close and dot(coupling, coupling) == 0.0


@inner
def _solve_iteratively(
    rows: Rows,
    system: System,
    count: int,
    n_free: int,
    gain: float,
    coupling: np.ndarray,
    step: np.ndarray,
) -> None:
    numbers, weights, size = rows.picked.numbers[:n_free], rows.picked.factors, len(step)
    residual, search, image, inverse, _ = system.krylov
    least = LEAST_DIAGONAL * gain * n_free / len(rows.numbers)
    for j in range(size):
        inverse[j] = 1.0 / max(system.diagonal[j], least * system.squares[j])
    on_rows = 0 < n_free**2 <= len(system.factor) and factor_rows(rows, system, count, n_free, gain)
    if not on_rows:
        column_squares(rows.design, numbers, weights, image)
        for j in range(size):
            inverse[j] = 1.0 / (system.diagonal[j] + gain * image[j])
    is_exact = on_rows and _is_exact(system, gain * n_free / len(rows.numbers), coupling)
    copy(step, residual)
    fill(step, 0.0)
    fill(search, 0.0)
    goal, previous = 0.0, 1.0
    for iteration in range(EXACT_ITERATIONS if on_rows else ROUGH_ITERATIONS):
        precondition(rows, system, n_free if on_rows else 0)
        if is_exact:
            copy(image, step)
            break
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
    rows: Rows,
    system: System,
    count: int,
    gain: float,
    r: float,
    coupling: np.ndarray,
    step: np.ndarray,
) -> None:
    """Overwrite `step`, which holds minus the gradient."""
    size = len(step)
    n_free = pick_free(rows, count) if size > FEW_COLUMNS else size
    has_many = n_free > size * (FEW_FREE_IF_KEPT if r == 2.0 else FEW_FREE)
    if (has_many or n_free**2 > len(system.factor)) and len(system.gram.matrix):
        update_gram(rows, system, count)
        solve_directly(rows.design.matrix.board, system, gain, coupling, step)
    else:
        _solve_iteratively(rows, system, count, n_free, gain, coupling, step)
