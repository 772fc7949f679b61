"""Arithmetic on vectors, for compiled code."""

import numpy as np

from pqsvm.runtime.compiled import inner


@inner
def fill(target: np.ndarray, value: float) -> None:
    for i in range(len(target)):
        target[i] = value


@inner
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """Copy without slice assignment, whose shape checks take seconds to compile."""
    for i in range(len(source)):
        target[i] = source[i]


@inner
def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inner
def add_multiple(factor: float, source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] += factor * source[i]
