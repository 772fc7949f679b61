"""The built-in kernels, as loops that turn inner products into kernel values in place."""

import math
from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import inner
from pqsvm.runtime.exponentials import decay

RBF, POLY, SIGMOID, LAPLACIAN = range(4)
KINDS = {"rbf": RBF, "poly": POLY, "sigmoid": SIGMOID, "laplacian": LAPLACIAN}
FAR = 1e7  # gamma ‖x‖² from which inner products leave RBF values fewer than nine digits


class Formula(NamedTuple):
    kind: int
    gamma: float
    coef0: float
    degree: int


@inner
def finish(formula: Formula, values: np.ndarray, own_norm: float, norms: np.ndarray) -> None:
    """Turn one point's inner products (Laplacian: ℓ1 distances) into kernel values.

    `own_norm` and `norms` are squared lengths.
    """
    real = values.dtype.type
    zero, one, two = real(0), real(1), real(2)
    gamma, coef0, rate = real(formula.gamma), real(formula.coef0), real(formula.gamma / math.log(2))
    own = real(own_norm)
    if formula.kind == RBF:
        for j in range(len(values)):
            # Rounding can leave near-duplicate rows a negative distance apart.
            exponent = rate * (two * values[j] - own - norms[j])
            values[j] = decay(exponent if exponent < zero else zero)
    elif formula.kind == LAPLACIAN:
        for j in range(len(values)):
            values[j] = decay(-rate * values[j])
    elif formula.kind == SIGMOID:
        for j in range(len(values)):
            argument = gamma * values[j] + coef0
            small = decay(real(-2 / math.log(2)) * abs(argument))
            size = (one - small) / (one + small)
            values[j] = size if argument > zero else -size
    elif formula.degree < 16:
        # Written out, since a loop over the degree's bits does not always vectorise.
        bits = formula.degree
        for j in range(len(values)):
            base = gamma * values[j] + coef0
            square = base * base
            fourth = square * square
            low = (base if bits & 1 else one) * (square if bits & 2 else one)
            high = (fourth if bits & 4 else one) * (fourth * fourth if bits & 8 else one)
            values[j] = low * high
    else:
        for j in range(len(values)):
            values[j] = (gamma * values[j] + coef0) ** real(formula.degree)


@inner
def self_value(formula: Formula, norm: float) -> float:
    """k(x, x), from the squared length of x."""
    if formula.kind == POLY:
        return (formula.gamma * norm + formula.coef0) ** float(formula.degree)
    if formula.kind == SIGMOID:
        return math.tanh(formula.gamma * norm + formula.coef0)
    return 1.0
