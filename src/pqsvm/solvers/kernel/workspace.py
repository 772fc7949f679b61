"""All the memory of one thread's small solves. Python allocates it, as compiled code cannot."""

from typing import NamedTuple

import numpy as np

from pqsvm.kernels.gram import Gram
from pqsvm.kernels.points import NO_MATRIX, matrix_of, panels_size
from pqsvm.kernels.tiles import ALIGNMENT, CHUNK
from pqsvm.solvers.kernel.audit import Audit
from pqsvm.solvers.kernel.dual import Dual
from pqsvm.solvers.kernel.row_cache import LANES, LEAST_SLOTS, NO_POINTS, Buffers, Supply
from pqsvm.solvers.kernel.small import Scratch

# Free variables in a Newton step, and the share of the budget that its factor may take: for a
# machine that is solved alone, and for each of several. Ctrl-C must wait for a factor.
LARGEST_FACE, LONE_SHARE, SHARE_OF_SEVERAL = 2048, 0.15, 0.04
LEAST_SHORT_ROWS = 64  # of the shrunken problem, which share the factor's room


class Workspace(NamedTuple):
    dual: Dual
    scratch: Scratch
    buffers: Buffers
    audit: Audit
    # For an audit's exact scores: the rows, the support vectors, and a chunk of those, packed.
    audited: np.ndarray
    support: np.ndarray
    factors: np.ndarray
    chunk: np.ndarray
    # The full fit, while rows are left out.
    kept_beta: np.ndarray
    kept_gradient: np.ndarray


def supply_of(gram: Gram, rough: bool) -> Supply:
    """`gram` may itself be rough. An exact matrix needs no points beside it."""
    has_points = gram.points is not None and (gram.matrix is None or gram.dtype == np.float32)
    matrix = NO_MATRIX if gram.matrix is None else matrix_of(gram.matrix)
    return Supply(
        gram.points if gram.points and has_points else NO_POINTS, matrix, rough, gram.exposures
    )


def factor_room(budget: float, *, is_alone: bool) -> float:
    """The size of the factor shapes the result, so it does not follow the number of threads."""
    return min(LARGEST_FACE**2, budget * (LONE_SHARE if is_alone else SHARE_OF_SEVERAL))


def workspace(
    supply: Supply, n: int, n_values: float, factor_values: float, n_costs: int = 1
) -> Workspace:
    """Allocate for problems of up to n rows, with a row cache of at most `n_values`."""
    d, stride = len(supply.points.centre), n + LANES
    full = min(n * stride, max(n_values, LEAST_SLOTS * stride))
    short = min(n * stride, max(factor_values, LEAST_SHORT_ROWS * stride))
    audited, support = np.empty((2, n + 1), np.int64)
    factors, kept_beta, kept_gradient = np.empty((3, n + 1))
    return Workspace(
        Dual.empty(n),
        Scratch.empty(n + 1),
        Buffers.empty(n, d, int(full), int(short)),
        Audit.empty(n, n_costs),
        audited,
        support,
        factors,
        np.empty(panels_size(min(n, CHUNK), d + 2) + ALIGNMENT if d and supply.rough else 0),
        kept_beta,
        kept_gradient,
    )
