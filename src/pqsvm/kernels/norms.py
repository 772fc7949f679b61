"""Conjugate exponents, and the bias shift and margins that unequal exponents give."""

import numpy as np


def conjugate(exponents: np.ndarray) -> np.ndarray:
    """x* with 1/x + 1/x* = 1."""
    with np.errstate(divide="ignore"):
        return 1.0 + 1.0 / (exponents - 1.0)


def dual_norms(vectors: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    """The norm of each vector (last axis) that is conjugate to its exponent, without overflow."""
    sizes = np.abs(vectors)
    largest = sizes.max(axis=-1, initial=0.0)
    sizes /= np.where(largest > 0, largest, 1.0)[..., None]
    powers = conjugate(exponents)
    return largest * (sizes ** powers[..., None]).sum(axis=-1) ** (1.0 / powers)


def bias_shift(norms: np.ndarray) -> np.ndarray:
    """b*, from the norms of w on the negative and the positive side (last axis).

    It is zero at w = 0, and where an indefinite kernel leaves w without a norm.
    """
    total = norms[..., 0] + norms[..., 1]
    difference = norms[..., 0] - norms[..., 1]
    return np.divide(difference, total, out=np.zeros(total.shape), where=total > 0)


def margins(norms: np.ndarray) -> np.ndarray:
    """(1 + b*) / Nq and (1 − b*) / Np, which both come to 2 / (Nq + Np)."""
    with np.errstate(divide="ignore", over="ignore"):
        return 2.0 / (norms + norms[..., ::-1])
