"""The built-in kernels, as loops that turn inner products into kernel values in place."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from pqsvm.compiled import bits_of, float_of, inner

RBF, POLY, SIGMOID, LAPLACIAN = range(4)
KINDS = {"rbf": RBF, "poly": POLY, "sigmoid": SIGMOID, "laplacian": LAPLACIAN}


class Formula(NamedTuple):
    kind: int
    gamma: float
    coef0: float
    degree: int


def decay(x: Any) -> Any:
    """2^x for x ≤ 0, in the precision of x. Compiled, it vectorises, which `exp` does not."""
    return np.exp2(x)


def _power_series(degree: int) -> np.ndarray:
    """Coefficients of 2^x on [−½, ½], highest first, exact at x = 0."""
    taylor = np.polynomial.Polynomial([math.log(2) ** k / math.factorial(k) for k in range(1, 20)])
    chebyshev = taylor.convert(kind=np.polynomial.Chebyshev, domain=[-0.5, 0.5]).truncate(degree)
    return np.append(chebyshev.convert(kind=np.polynomial.Polynomial).coef[::-1], 1.0)


# No reordering here: it would cancel the rounding trick below.
_EXACT_ORDER: Any = {"fastmath": {"contract"}, "_nrt": False}


@overload(decay, jit_options=_EXACT_ORDER)
def _compile_decay(x):  # type: ignore[no-untyped-def]
    single = x == types.float32
    real, whole = (np.float32, np.int32) if single else (np.float64, np.int64)
    fraction_bits = 23 if single else 52
    series = _power_series(6 if single else 11).astype(real)
    # Far above the subnormal range, so that later products stay quick.
    least = real(-80 if single else -500)
    rounder = real(1.5 * 2**fraction_bits)

    def implementation(x):  # type: ignore[no-untyped-def]
        x = x if x > least else least
        shifted = x + rounder  # its low bits now hold the nearest whole number
        rest = x - (shifted - rounder)
        value = series[0]
        for k in range(1, len(series)):
            value = value * rest + series[k]
        return float_of(whole(bits_of(value) + (bits_of(shifted) << fraction_bits)))

    return implementation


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
        for j in range(len(values)):
            base, value = gamma * values[j] + coef0, one
            for bit in (1, 2, 4, 8):
                value *= base if formula.degree & bit else one
                base *= base
            values[j] = value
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
