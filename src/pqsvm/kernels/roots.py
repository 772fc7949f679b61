"""Square roots of kernel matrices."""

from collections.abc import Callable, Generator
from typing import Any

import numpy as np
from scipy.linalg import eigh, eigh_tridiagonal

MOST_STEPS = 150
BASIS_VALUES = 2**23


def root_times(multiply: Callable[[np.ndarray], np.ndarray], vectors: np.ndarray) -> np.ndarray:
    """K^(1/2) times each row of `vectors`, given only products of such rows with K."""
    results = np.empty_like(vectors)
    step = max(1, BASIS_VALUES // (MOST_STEPS * vectors.shape[1]))
    for low in range(0, len(vectors), step):
        runs = {k: _lanczos(vectors[k]) for k in range(low, min(low + step, len(vectors)))}
        images: dict[int, Any] = dict.fromkeys(runs)
        while True:
            asked = {}
            for k, image in images.items():
                try:
                    asked[k] = runs[k].send(image)
                except StopIteration as end:
                    results[k] = end.value
            if not asked:
                break
            images = dict(zip(asked, multiply(np.array(list(asked.values()))), strict=True))
    return results


def _lanczos(vector: np.ndarray) -> Generator[np.ndarray, np.ndarray, np.ndarray]:
    """Yields each vector whose product it needs, so that one pass over K can serve many runs."""
    length = np.linalg.norm(vector)
    if length == 0:
        return vector
    most = min(MOST_STEPS, len(vector))
    basis = np.empty((most, len(vector)))
    diagonal, beside = np.empty(most), np.empty(most)
    basis[0], result = vector / length, np.zeros_like(vector)
    for step in range(1, most + 1):
        image = yield basis[step - 1]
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
