"""Woodbury's identity: the Newton step from a matrix with a line for each free row.

With D for the diagonal, M = D + gain X_Jᵀ S X_J has the inverse

    D⁻¹ − D⁻¹ X_Jᵀ (X_J D⁻¹ X_Jᵀ + S⁻¹ / gain)⁻¹ X_J D⁻¹.

The rows' products are the costly part. For r = 2, D changes from step to step by little more than
a factor, so they are kept, and only those of the rows that enter J are computed.
"""

import math

import numpy as np

from pqsvm.runtime.blas import cholesky_solve
from pqsvm.runtime.compiled import inner
from pqsvm.runtime.sharing import part_count, shared
from pqsvm.runtime.vectors import copy, fill
from pqsvm.solvers.cholesky import JITTERS
from pqsvm.solvers.linear.matrix import DENSE_TIME, Design, add_rows, copy_row, scores
from pqsvm.solvers.linear.rows import Rows, is_free
from pqsvm.solvers.linear.symmetric import Vectors, add_products, factorise
from pqsvm.solvers.linear.system import BLOCK, RowProducts, System

# Kept products serve while the diagonal's entries have changed by factors within this ratio.
MOST_DISTORTION = 1.5
FEW_NEW = 3  # so few rows' products are found sooner without packing the others for BLAS


@inner
def forget_products(products: RowProducts) -> None:
    for line in range(products.size[0]):
        products.place[products.positions[line]] = -1
    products.size[0] = 0


@inner
def _adopt_metric(products: RowProducts, inverse: np.ndarray) -> float:
    """Make `inverse` a multiple of the kept metric, or start afresh. Returns the factor."""
    metric, least, most = products.metric, np.inf, 0.0
    if products.size[0]:
        for j in range(len(metric)):
            least, most = min(least, inverse[j] / metric[j]), max(most, inverse[j] / metric[j])
    if not 0.0 < most <= MOST_DISTORTION * least:
        forget_products(products)
        copy(inverse[:-1], metric)
        return 1.0
    for j in range(len(metric)):
        inverse[j] = 0.5 * (least + most) * metric[j]
    return 0.5 * (least + most)


@inner
def _list_free(rows: Rows, products: RowProducts, count: int, n_free: int) -> int:
    """Pick the free rows: first the new ones, whose number is returned, and then the kept ones.

    `rows.change` receives each kept row's former line. The kept rows stay in their order.
    """
    working, picked, positions = rows.working, rows.picked, products.positions
    n_new, n_before, indices = 0, products.size[0], picked.numbers
    fill(rows.change[:n_before], -1.0)
    for k in range(count):
        if is_free(working.proposal[k], working.lower[k], working.upper[k]):
            line = products.place[working.position[k]]
            if line < 0:
                indices[n_new], n_new = k, n_new + 1
            else:
                rows.change[line] = k
    n_kept = 0
    for line in range(n_before):
        if rows.change[line] >= 0.0:
            indices[n_new + n_kept], rows.change[n_kept] = rows.change[line], line
            n_kept += 1
    forget_products(products)
    products.size[0] = n_free if n_free**2 <= len(products.matrix) else 0
    for line in range(n_free):
        k = indices[line]
        picked.numbers[line], picked.factors[line] = working.number[k], working.weight[k]
        if products.size[0]:
            positions[line], products.place[working.position[k]] = working.position[k], line
    return n_new


@shared
@inner
def _pack_parts(
    part: int,
    first: int,
    end: int,
    design: Design,
    numbers: np.ndarray,
    column: int,
    roots: np.ndarray,
    block: np.ndarray,
) -> None:
    for k in range(first, end):
        piece = block[k * len(roots) : (k + 1) * len(roots)]
        copy_row(design, numbers[k], 1.0, column, piece)
        for j in range(len(roots)):
            piece[j] *= roots[j]


@inner
def _new_products(design: Design, numbers: np.ndarray, n_new: int, system: System) -> None:
    """Fill the first `n_new` lines of `system.factor`."""
    metric, line, factor, size = (
        system.products.metric,
        system.krylov.spare,
        system.factor,
        len(numbers),
    )
    if design.matrix.is_sparse or n_new <= FEW_NEW:
        for k in range(n_new):
            copy_row(design, numbers[k], 1.0, 0, line)
            for j in range(len(metric)):
                line[j] *= metric[j]
            line[len(metric)] = 0.0
            scores(design, numbers[k:], line, factor[k * size + k :])
        return
    board, block = design.matrix.board, system.blocks[0]
    fill(factor[: n_new * size], 0.0)
    for j in range(len(metric)):
        line[j] = math.sqrt(metric[j])
    for column in range(0, len(metric), BLOCK):
        if system.stop[0]:
            return
        width = min(BLOCK, len(metric) - column)
        packing = design, numbers, column, line[column : column + width], block
        _pack_parts(board, size, part_count(size * width * DENSE_TIME), packing)
        add_products(board, Vectors(block, size, width, width, False), n_new, 1.0, factor, size)


@inner
def factor_rows(rows: Rows, system: System, count: int, n_free: int, gain: float) -> bool:
    """Pick the free rows, and factor their matrix for D⁻¹ = `krylov.inverse`, which may change."""
    products, factor, inverse = system.products, system.factor, system.krylov.inverse
    scale = _adopt_metric(products, inverse)
    n_before = products.size[0]
    n_new = _list_free(rows, products, count, n_free)
    for k in range(n_free - n_new):
        source = products.matrix[int(rows.change[k]) * n_before :]
        line, former = factor[(n_new + k) * (n_free + 1) :], rows.change[k : n_free - n_new]
        for j in range(len(former)):
            line[j] = source[np.uint64(former[j])]
    _new_products(rows.design, rows.picked.numbers[:n_free], n_new, system)
    of_bias = rows.design.unit * inverse[len(inverse) - 1]
    for k in range(n_free):
        line = factor[k * n_free + k : (k + 1) * n_free]
        if products.size[0]:
            copy(line, products.matrix[k * n_free + k :])
        for j in range(len(line)):
            line[j] = scale * line[j] + of_bias
        rows.change[k] = line[0]
        line[0] += 1.0 / (gain * rows.picked.factors[k])
    return factorise(rows.design.matrix.board, factor, n_free, rows.change, JITTERS[1])


@inner
def precondition(rows: Rows, system: System, n_factored: int) -> None:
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
