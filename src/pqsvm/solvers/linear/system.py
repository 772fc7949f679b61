"""The arrays in which the Newton step is found."""

from typing import NamedTuple

import numpy as np

BLOCK = 256  # rows or columns handed to BLAS at once


class Gram(NamedTuple):
    """Σ s x xᵀ over some of the rows, kept from step to step."""

    matrix: np.ndarray  # empty if it would be too large
    partials: np.ndarray  # (part, entry): the sums of all parts of a shared loop but the first
    holds: np.ndarray  # for each row
    is_free: np.ndarray  # for each row of the working set
    changed: np.ndarray  # places in the working set
    size: np.ndarray  # one number: the rows in it
    peak: np.ndarray  # one number: the most since it was last rebuilt


class RowProducts(NamedTuple):
    """Σ_j metric_j x_ij x_kj for each pair of some rows, kept from step to step."""

    matrix: np.ndarray  # a set of rows that does not fit is not kept
    metric: np.ndarray
    place: np.ndarray  # for each row of the problem: its line of the matrix, or −1
    positions: np.ndarray  # for each line: its row
    size: np.ndarray  # one number: the lines in use


class Krylov(NamedTuple):
    """The vectors of conjugate gradients."""

    residual: np.ndarray
    search: np.ndarray
    image: np.ndarray
    inverse: np.ndarray  # of the preconditioner's diagonal
    spare: np.ndarray


class System(NamedTuple):
    diagonal: np.ndarray
    squares: np.ndarray  # Σ s x² over all rows, for each column
    gram: Gram
    products: RowProducts
    factor: np.ndarray
    blocks: np.ndarray  # (part, entry): pieces of X on their way to BLAS
    krylov: Krylov
    stop: np.ndarray
