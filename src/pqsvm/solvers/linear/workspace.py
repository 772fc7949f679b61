"""The arrays that one thread of the Newton solver works in. Compiled code allocates nothing."""

import math
from typing import NamedTuple

import numpy as np

from pqsvm.solvers.linear.direction import BLOCK, FEW_COLUMNS, Gram, Krylov, System
from pqsvm.solvers.linear.matrix import Matrix
from pqsvm.solvers.linear.penalty import Penalty
from pqsvm.solvers.linear.rows import Picked, WorkingSet
from pqsvm.solvers.linear.starts.pivots import LARGEST_BASIS, Basis
from pqsvm.solvers.linear.task import Iterate

LARGEST_FACTOR = 4096  # 128 MB, and about half a second for each Cholesky factor
SMALL_FACTOR = 1024  # allowed however few entries a sparse X has


class Workspace(NamedTuple):
    # For each row of the longest problem.
    residuals: np.ndarray
    beta: np.ndarray
    change: np.ndarray
    working: WorkingSet
    picked: Picked
    # For each column.
    centre: np.ndarray
    squares: np.ndarray
    at: Iterate
    penalty: Penalty
    system: System
    basis: Basis


def largest_factor(matrix: Matrix, room: float) -> int:
    """The side of the largest matrix that a thread factors."""
    largest = int(min(LARGEST_FACTOR, room**0.5))
    if matrix.is_sparse:
        return min(largest, max(SMALL_FACTOR, math.isqrt(len(matrix.columns))))
    return largest


def new_system(size: int, n_rows: int, has_gram: bool, side: int, stop: np.ndarray) -> System:
    """For `size` unknowns, and factors of up to `side` rows."""
    matrix, counts = np.empty(size * size if has_gram else 0), np.zeros((2, 1), np.int64)
    gram, vectors = Gram(matrix, np.zeros(n_rows, np.bool_), *counts), np.zeros((6, size))
    factor, block = np.empty(side * side), np.empty(BLOCK * side)
    return System(vectors[0], gram, factor, block, Krylov(*vectors[1:]), stop)


def new_penalty(n_columns: int) -> Penalty:
    return Penalty._make((*np.zeros((5, n_columns)), np.zeros(n_columns + 1)))


def _new_basis(size: int, n_rows: int) -> Basis:
    slots = min(size, n_rows) + 2
    if slots > LARGEST_BASIS or size > 4 * LARGEST_BASIS:
        slots = 0
    inverse, points = np.empty((slots, slots)), np.empty((slots, size))
    return Basis(inverse, points, np.zeros(slots, np.int64), *np.zeros((6, slots)))


def workspace(matrix: Matrix, n_rows: int, room: float, stop: np.ndarray) -> Workspace:
    """Allocate what problems of up to `n_rows` rows need, with about `room` numbers in matrices."""
    size, largest = matrix.n_columns + 1, largest_factor(matrix, room)
    has_gram = size <= FEW_COLUMNS or size <= min(largest, 2 * n_rows, (room / 2) ** 0.5)
    residuals, beta, change, factors, *working = np.empty((10, n_rows))
    position, number, numbers = np.empty((3, n_rows), np.int64)
    centre, squares, *iterate = np.zeros((7, size))
    return Workspace(
        residuals,
        beta,
        change,
        WorkingSet(position, number, *working),
        Picked(numbers, factors),
        centre[:-1],
        squares,
        Iterate(*iterate),
        new_penalty(size - 1),
        new_system(size, n_rows, has_gram, size if has_gram else min(n_rows, largest), stop),
        _new_basis(size, n_rows),
    )
