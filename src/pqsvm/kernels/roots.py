"""Norms of K^(1/2) v, which give the shift of a kernel machine, without forming the root.

The block Lanczos method (Golub and Underwood, 1977) builds an orthonormal basis of the space that
v, Kv, K²v, … span, and takes the root of K's projection on it.
"""

from collections.abc import Callable

import numpy as np

from pqsvm.kernels.norms import dual_norms
from pqsvm.runtime.threads import Workers

BLOCK = 16  # vectors that share a pass over K, which costs about as much as one
MANY_ROWS = 2500  # from here a pass costs more than all else
# The relative change in the norms at which they count as settled, with few rows and with many.
FINE, COARSE = 1e-5, 2e-4
BAND = 512  # rows of a stored matrix that one thread multiplies at a time


def root_norms(
    multiply: Callable[[np.ndarray], np.ndarray], vectors: np.ndarray, exponents: np.ndarray
) -> np.ndarray:
    """The dual norms of K^(1/2) v, for each row v and its row of `exponents`.

    `multiply` gives the products of such rows with K.
    """
    groups = (slice(low, low + BLOCK) for low in range(0, len(vectors), BLOCK))
    return np.vstack([_block_lanczos(multiply, vectors[own], exponents[own]) for own in groups])


def _new_directions(block: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span what `block` adds to `basis`."""
    block = block / np.maximum(np.linalg.norm(block, axis=1, keepdims=True), 1e-300)
    for least in (1e-14, 0.25):
        block -= (block @ basis.T) @ basis
        values, mixes = np.linalg.eigh(block @ block.T)
        block = (mixes[:, values > least] / np.sqrt(values[values > least])).T @ block
    return block


def _block_lanczos(
    multiply: Callable[[np.ndarray], np.ndarray], vectors: np.ndarray, exponents: np.ndarray
) -> np.ndarray:
    block, n, tolerance = vectors, vectors.shape[1], FINE
    if n > MANY_ROWS:
        # Random rows fill up the block, so that fewer passes are needed.
        filling = np.random.default_rng(0).standard_normal((BLOCK - len(vectors), n))
        block, tolerance = np.vstack([vectors, filling]), COARSE
    most = min(n, 150 + 24 * len(block))
    basis, projected = np.empty((most, n)), np.zeros((most, most))
    size, next_look, calm, norms = 0, 10, 0, np.zeros_like(exponents)
    block = _new_directions(block, basis[:0])[:most]
    while len(block):
        new, size = slice(size, size + len(block)), size + len(block)
        basis[new], images = block, multiply(block)
        projected[new, :size] = images @ basis[:size].T
        block = _new_directions(images, basis[:size])[: most - size]
        if size >= next_look or len(block) == 0:
            values, mixes = np.linalg.eigh(projected[:size, :size])
            inside = (vectors @ basis[:size].T @ mixes) * np.sqrt(np.maximum(values, 0.0))
            results = inside @ mixes.T @ basis[:size]
            norms, previous = dual_norms(np.stack([results] * 2, axis=1), exponents), norms
            calm = (calm + 1) * bool((np.abs(norms - previous) <= tolerance * norms).all())
            # Once may be chance.
            if calm == 2:
                break
            next_look = size + max(8, len(block))
    return norms


def multiplier(matrix: np.ndarray, workers: Workers) -> Callable[[np.ndarray], np.ndarray]:
    """The `multiply` of a stored symmetric matrix."""
    bands = [matrix[low : low + BAND] for low in range(0, len(matrix), BAND)]
    return lambda vectors: (
        np.concatenate(workers.map(lambda band: band @ vectors.T, bands, 0.3 * matrix.size)).T
    )
