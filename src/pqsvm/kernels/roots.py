"""Square roots of kernel matrices."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh, eigh_tridiagonal

MOST_STEPS = 150


def root_times(multiply: Callable[[np.ndarray], np.ndarray], vector: np.ndarray) -> np.ndarray:
    """K^(1/2) vector by Lanczos' method, given only products with K."""
    length = np.linalg.norm(vector)
    if length == 0:
        return vector
    most = min(MOST_STEPS, len(vector))
    basis = np.empty((most, len(vector)))
    diagonal, beside = np.empty(most), np.empty(most)
    basis[0], result = vector / length, np.zeros_like(vector)
    for step in range(1, most + 1):
        image = multiply(basis[step - 1])
        diagonal[step - 1] = image @ basis[step - 1]
        for _ in range(2):
            image -= (basis[:step] @ image) @ basis[:step]
        beside[step - 1] = np.linalg.norm(image)
        exhausted = step == most or beside[step - 1] <= 1e-14 * np.abs(diagonal[:step]).max()
        if exhausted or step % 10 == 0:
            values, vectors = eigh_tridiagonal(diagonal[:step], beside[: step - 1])
            mix = vectors @ (np.sqrt(np.maximum(values, 0.0)) * vectors[0])
            result, previous = length * (mix @ basis[:step]), result
            if exhausted or np.linalg.norm(result - previous) <= 2e-4 * np.linalg.norm(result):
                break
        basis[step] = image / beside[step - 1]
    return result


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """The symmetric K^(−1/2), without the eigenvalues that are not positive beyond rounding."""
    values, vectors = eigh(matrix, driver="evd", check_finite=False)
    kept = values > 1e-12 * max(values[-1], 0.0)
    return (vectors[:, kept] / np.sqrt(values[kept])) @ vectors[:, kept].T
