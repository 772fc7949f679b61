"""The arrays that one thread of the Newton solver works in. Compiled code allocates nothing."""

import math
from functools import lru_cache
from threading import get_ident
from typing import NamedTuple

import numpy as np

from pqsvm.runtime.sharing import MOST_PARTS
from pqsvm.solvers.linear.column_side import LEAST_STRIPED, is_thin
from pqsvm.solvers.linear.direction import FEW_COLUMNS, FEW_FREE_IF_KEPT
from pqsvm.solvers.linear.matrix import Design, Matrix, as_matrix, new_design
from pqsvm.solvers.linear.penalty import Penalty
from pqsvm.solvers.linear.rows import MOST_RESULTS, Picked, WorkingSet
from pqsvm.solvers.linear.starts.pivots import LARGEST_BASIS, WIDEST_BASIS, Basis
from pqsvm.solvers.linear.starts.rough_descent import RoundedForm, new_form
from pqsvm.solvers.linear.starts.rounded import NOT_ROUNDED, Rounded
from pqsvm.solvers.linear.system import BLOCK, Gram, Krylov, RowProducts, System
from pqsvm.solvers.linear.task import Iterate

LARGEST_FACTOR = 4096  # 128 MB, and about half a second for each Cholesky factor
SMALL_FACTOR = 1024  # allowed however few entries a sparse X has
LEAST_PART_ROWS = 1024
# Allocating takes a quarter of a tiny fit, so the last few small workspaces are used again.
REMEMBERED, FEW_ROWS = 8, 5000
PARTIAL_GRAM_VALUES = 2**19  # the most that the parts of a Gram matrix may hold, with their blocks


_NO_DESIGN, _NO_FORM = new_design(as_matrix(np.empty((0, 0))), 0), new_form(NOT_ROUNDED)


class Workspace(NamedTuple):
    design: Design
    rough: RoundedForm
    system: System
    # For each row of the longest problem.
    residuals: np.ndarray
    beta: np.ndarray
    change: np.ndarray
    working: WorkingSet
    picked: Picked
    results: np.ndarray
    # For each column.
    at: Iterate
    penalty: Penalty
    basis: Basis


def largest_factor(matrix: Matrix, room: float) -> int:
    """The side of the largest matrix that a thread factors."""
    largest = int(min(LARGEST_FACTOR, room**0.5))
    if matrix.is_sparse:
        return min(largest, max(SMALL_FACTOR, math.isqrt(len(matrix.columns))))
    return largest


def new_system(
    size: int,
    n_rows: int,
    has_gram: bool,
    side: int,
    stop: np.ndarray,
    room: float = 0.0,
    is_striped: bool = False,
) -> System:
    """For `size` unknowns, and factors of up to `side` rows. What `room` leaves saves time."""
    area, counts, vectors = size * size * has_gram, np.zeros((3, 1), np.int64), np.zeros((8, size))
    room -= area + side * side
    spare = int(max(0.0, min(room, PARTIAL_GRAM_VALUES))) // (area + BLOCK * size)
    n_partials = min(spare, MOST_PARTS - 1, n_rows // LEAST_PART_ROWS) * (
        has_gram and not is_striped
    )
    partials, holds = np.empty((n_partials, area)), np.zeros((2, n_rows), np.bool_)
    kept = min(side, n_rows, int(FEW_FREE_IF_KEPT * size) + 1 if has_gram else side)
    kept *= size > FEW_COLUMNS and kept * kept + partials.size <= room
    lines = np.full(n_rows * (size > FEW_COLUMNS), -1), np.empty(kept, np.int64)
    return System(
        vectors[0],
        vectors[1],
        Gram(
            np.empty(area),
            partials,
            holds[0],
            holds[1],
            np.empty(n_rows, np.uint32),
            counts[0],
            counts[1],
        ),
        RowProducts(np.empty(kept * kept), vectors[2, :-1], lines[0], lines[1], counts[2]),
        np.empty(side * side),
        np.empty((1 + n_partials * (size < LEAST_STRIPED), BLOCK * side)),
        Krylov(*vectors[3:]),
        stop,
    )


def new_penalty(n_columns: int) -> Penalty:
    return Penalty._make((*np.zeros((5, n_columns)), np.zeros(n_columns + 1)))


def _new_basis(size: int, n_rows: int) -> Basis:
    slots = min(size, n_rows) + 2
    if slots > LARGEST_BASIS or size > WIDEST_BASIS:
        slots = 0
    inverse, points = np.empty((slots, slots)), np.empty((slots, size))
    return Basis(inverse, points, np.zeros(slots, np.int64), *np.zeros((6, slots)))


def _new_workspace(
    size: int, n_rows: int, largest: int, room: float, is_striped: bool, thread: int
) -> Workspace:
    """Without its matrix. `thread` keeps the workspaces that are remembered apart."""
    has_gram = size <= FEW_COLUMNS or size <= min(largest, 2 * n_rows, (room / 2) ** 0.5)
    side = size if has_gram else min(n_rows, largest)
    residuals, beta, change, factors, *working = np.empty((10, n_rows))
    position, number, numbers = np.empty((3, n_rows), np.int64)
    return Workspace(
        _NO_DESIGN,
        _NO_FORM,
        new_system(size, n_rows, has_gram, side, np.zeros(1, np.uint8), room, is_striped),
        residuals,
        beta,
        change,
        WorkingSet(position, number, *working),
        Picked(numbers, factors),
        np.empty((MOST_PARTS, MOST_RESULTS)),
        Iterate(*np.zeros((5, size))),
        new_penalty(size - 1),
        _new_basis(size, n_rows),
    )


_remembered_workspace = lru_cache(REMEMBERED)(_new_workspace)


def workspace(
    matrix: Matrix,
    n_rows: int,
    room: float,
    unit: float,
    stop: np.ndarray,
    rounded: Rounded = NOT_ROUNDED,
) -> Workspace:
    """What problems of up to `n_rows` rows need, with about `room` numbers in matrices."""
    size = matrix.n_columns + 1
    make = _remembered_workspace if size <= FEW_COLUMNS and n_rows <= FEW_ROWS else _new_workspace
    is_striped = size >= LEAST_STRIPED and not is_thin(matrix)
    space = make(size, n_rows, largest_factor(matrix, room), room, is_striped, get_ident())
    design, system = new_design(matrix, n_rows, unit), System(*space.system[:-1], stop)
    form = _NO_FORM if rounded is NOT_ROUNDED else new_form(rounded)
    return Workspace(design, form, system, *space[3:])
