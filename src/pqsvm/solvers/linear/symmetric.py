"""BLAS on symmetric matrices, cut into strips that threads can share.

A matrix is flat. It holds entry (i, j ≥ i) at `i * stride + j`, which is Fortran's lower half.
"""

import math
from typing import NamedTuple

import numpy as np

from pqsvm.runtime.blas import LOWER, PLAIN, TRANSPOSED, fortran, gemm, potrf, syrk
from pqsvm.runtime.compiled import inner
from pqsvm.runtime.sharing import part_count, shared
from pqsvm.solvers.cholesky import add_jitter

RIGHT = ord("R")
FLOP_TIME = 0.012  # nanoseconds
LEAST_STRIP = 96  # mean lines of a strip; BLAS packs its operands again for each
ALIGNMENT = 8  # strips start at multiples of this, which fill whole registers
PANEL = 64  # columns of a Cholesky factor that are found at once
LEAST_SHARED_FACTOR = 256

trsm = fortran("blas", "trsm")


class Vectors(NamedTuple):
    """`size` vectors of `depth` numbers: each in one piece, or else interleaved."""

    values: np.ndarray
    size: int
    depth: int
    stride: int
    is_interleaved: bool


@inner
def _strip_start(part: int, parts: int, size: int, lines: int) -> int:
    """Strips of equal area, of the first `lines` lines of a triangle."""
    if part == parts:
        return lines
    left = size**2 - (size**2 - (size - lines) ** 2) * part / parts
    return int(size - math.sqrt(left)) // ALIGNMENT * ALIGNMENT


@shared
@inner
def _product_strips(
    part: int,
    _: int,
    __: int,
    parts: int,
    vectors: Vectors,
    lines: int,
    sign: float,
    out: np.ndarray,
    out_stride: int,
) -> None:
    values, size, depth, stride, is_interleaved = vectors
    first, end = _strip_start(part, parts, size, lines), _strip_start(part + 1, parts, size, lines)
    form, other, step = (PLAIN, TRANSPOSED, 1) if is_interleaved else (TRANSPOSED, PLAIN, stride)
    own, later, width = values[first * step :], values[end * step :], end - first
    corner, beside = out[first * out_stride + first :], out[first * out_stride + end :]
    syrk((LOWER, form, width, depth, sign, own, stride, 1.0, corner, out_stride))
    if end < size:
        shape = form, other, size - end, width, depth
        gemm((*shape, sign, later, stride, own, stride, 1.0, beside, out_stride))


@inner
def add_products(
    board: np.ndarray, vectors: Vectors, lines: int, sign: float, out: np.ndarray, stride: int
) -> None:
    """out[i, j] += sign × (vector i)·(vector j), for i below `lines` and j ≥ i."""
    parts = part_count(FLOP_TIME * lines * vectors.size * vectors.depth)
    while parts > 1 and parts * LEAST_STRIP > lines:
        parts //= 2
    _product_strips(board, parts, parts, (parts, vectors, lines, sign, out, stride))


@shared
@inner
def _panel_parts(part: int, first: int, end: int, corner: np.ndarray, stride: int) -> None:
    shape = RIGHT, LOWER, TRANSPOSED, PLAIN, end - first, PANEL
    trsm((*shape, 1.0, corner, stride, corner[PANEL + first :], stride))


@inner
def factorise(
    board: np.ndarray, matrix: np.ndarray, size: int, magnitudes: np.ndarray, jitter: float
) -> bool:
    """As `cholesky.factorise`, by the right-looking block method."""
    add_jitter(matrix, size, magnitudes, jitter)
    corner, left = matrix, size
    while left > LEAST_SHARED_FACTOR:
        if potrf((LOWER, PANEL, corner, size, 0)):
            return False
        left -= PANEL
        _panel_parts(board, left, part_count(FLOP_TIME * left * PANEL**2), (corner, size))
        panel, corner = (
            Vectors(corner[PANEL:], left, PANEL, size, True),
            corner[PANEL * (size + 1) :],
        )
        add_products(board, panel, left, -1.0, corner, size)
    return potrf((LOWER, left, corner, size, 0)) == 0
