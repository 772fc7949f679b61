"""2^x and log₂ x in a form that vectorises when compiled, which `exp` and `log` do not."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from pqsvm.runtime.bits import bits_of, float_of

# No reordering here: it would cancel the rounding trick below.
_EXACT_ORDER: Any = {"fastmath": {"contract"}, "_nrt": False, "error_model": "numpy"}
# Far above the subnormal range, so that later products stay quick.
_LEAST_DOUBLE, _LEAST_SINGLE = -500, -80


def decay(x: Any) -> Any:
    """2^x for x ≤ 0, in the precision of x."""
    return np.exp2(np.fmax(x, _LEAST_SINGLE if isinstance(x, np.float32) else _LEAST_DOUBLE))


def _power_series(degree: int) -> np.ndarray:
    """Coefficients of 2^x on [−½, ½], highest first, exact at x = 0."""
    taylor = np.polynomial.Polynomial([math.log(2) ** k / math.factorial(k) for k in range(1, 20)])
    chebyshev = taylor.convert(kind=np.polynomial.Chebyshev, domain=[-0.5, 0.5]).truncate(degree)
    return np.append(chebyshev.convert(kind=np.polynomial.Polynomial).coef[::-1], 1.0)


@overload(decay, jit_options=_EXACT_ORDER)
def _compile_decay(x):  # type: ignore[no-untyped-def]
    single = x == types.float32
    real, whole = (np.float32, np.int32) if single else (np.float64, np.int64)
    fraction_bits = 23 if single else 52
    series = _power_series(6 if single else 11).astype(real)
    least = real(_LEAST_SINGLE if single else _LEAST_DOUBLE)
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


def log2(x: Any) -> Any:
    """For a float64 above the subnormal range; zero gives −1023."""
    return np.log2(np.maximum(x, 2.0**-1023))


@overload(log2, jit_options=_EXACT_ORDER)
def _compile_log2(x):  # type: ignore[no-untyped-def]
    series = 2.0 / math.log(2) / np.arange(21, 0, -2)  # of artanh
    root_half = int(np.float64(0.5**0.5).view(np.int64))

    def implementation(x):  # type: ignore[no-untyped-def]
        exponent = (bits_of(x) - root_half) >> 52
        rest = float_of(bits_of(x) - (exponent << 52))  # between √½ and √2
        ratio = (rest - 1.0) / (rest + 1.0)
        value = series[0]
        for k in range(1, len(series)):
            value = value * (ratio * ratio) + series[k]
        return np.int32(exponent) + value * ratio

    return implementation
