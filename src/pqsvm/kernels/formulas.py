"""The built-in kernels, as loops that turn inner products into kernel values.

Gamma is folded into the points beforehand, so that float32 has the range for data in any units.
"""

import math
from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import inner
from pqsvm.runtime.exponentials import decay
from pqsvm.runtime.vectors import fill

RBF, POLY, SIGMOID, LAPLACIAN = range(4)
KINDS = {"rbf": RBF, "poly": POLY, "sigmoid": SIGMOID, "laplacian": LAPLACIAN}
FAR = 1e7  # a scaled ‖x‖² from which inner products leave RBF values fewer than nine digits


class Formula(NamedTuple):
    kind: int
    gamma: float
    coef0: float
    degree: int

    @property
    def scale(self) -> float:
        """What the points are multiplied by. It also turns e^x into 2^x."""
        rate = self.gamma / math.log(2) if self.kind in (RBF, LAPLACIAN) else self.gamma
        return float(rate if self.kind == LAPLACIAN else math.sqrt(rate))

    @property
    def is_convex(self) -> bool:
        """Whether the kernel is positive semi-definite on any points."""
        return self.kind != SIGMOID and (self.kind != POLY or self.coef0 >= 0)


@inner
def from_distances(distances: np.ndarray, out: np.ndarray) -> None:
    """Laplacian values from ℓ1 distances, or RBF values from squared ones."""
    for j in range(len(out)):
        out[j] = decay(-distances[j])


@inner
def from_products(
    formula: Formula, products: np.ndarray, own_norm: float, norms: np.ndarray, out: np.ndarray
) -> None:
    """One point's kernel values from its inner products, and the squared lengths on both sides."""
    real = out.dtype.type
    zero, one, coef0, own = real(0), real(1), real(formula.coef0), real(own_norm)
    if formula.kind == RBF:
        for j in range(len(out)):
            # Rounding can leave near-duplicate rows a negative distance apart.
            exponent = real(2) * products[j] - own - norms[j]
            out[j] = decay(exponent if exponent < zero else zero)
    elif formula.kind == SIGMOID:
        for j in range(len(out)):
            argument = products[j] + coef0
            small = decay(real(-2 / math.log(2)) * abs(argument))
            size = (one - small) / (one + small)
            out[j] = size if argument > zero else -size
    elif formula.degree < 16:
        # Written out, since a loop over the degree's bits does not always vectorise.
        bits = formula.degree
        for j in range(len(out)):
            base = products[j] + coef0
            square = base * base
            fourth = square * square
            low = (base if bits & 1 else one) * (square if bits & 2 else one)
            high = (fourth if bits & 4 else one) * (fourth * fourth if bits & 8 else one)
            out[j] = low * high
    else:
        for j in range(len(out)):
            out[j] = (products[j] + coef0) ** real(formula.degree)


@inner
def self_values(formula: Formula, norms: np.ndarray, out: np.ndarray) -> None:
    """Each k(x, x), from the squared length of x."""
    if formula.kind == RBF or formula.kind == LAPLACIAN:
        fill(out, 1.0)
    else:
        from_products(formula, norms, 0.0, norms, out)


def exposures(formula: Formula, norms: np.ndarray) -> np.ndarray:
    """What the rounding error of a point's kernel values is in proportion to, at least 1."""
    growth = np.add(norms, 1.0 + abs(formula.coef0) * (formula.kind == POLY), dtype=np.float64)
    with np.errstate(over="ignore"):
        return growth ** (formula.degree / 2) if formula.kind == POLY else growth
