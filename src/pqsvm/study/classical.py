"""Classical methods that scikit-learn lacks, or that are much quicker to tune all at once.

`targets` has one column for a regression's values, or a column of ones and zeros for each class.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist
from sklearn.covariance import EmpiricalCovariance
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import gen_batches

from pqsvm.runtime.extras import require

# Given the training rows whose targets may be used, and new features: the values at each size.
BySize = Callable[[np.ndarray, np.ndarray], list[np.ndarray]]

_SOM_STEPS = 2_000


def nearest_neighbours(sizes: Sequence[int], X: np.ndarray, targets: np.ndarray) -> BySize:
    """Average the targets of the nearest rows. One search serves every number of neighbours."""

    def answer(rows: np.ndarray, new: np.ndarray) -> list[np.ndarray]:
        search = NearestNeighbors(n_neighbors=max(min(sizes), min(max(sizes), len(rows))))
        nearest = rows[search.fit(X[rows]).kneighbors(new, return_distance=False)]
        return [targets[nearest[:, :size]].mean(axis=1) for size in sizes]

    return answer


def self_organising_maps(
    seed: int, sides: Sequence[int], X: np.ndarray, targets: np.ndarray
) -> BySize:
    """Average the targets at the nearest node that has any. Maps are trained without targets."""
    maps = [_map_nodes(side, seed, X) for side in sides]

    def answer(rows: np.ndarray, new: np.ndarray) -> list[np.ndarray]:
        values = []
        for nodes in maps:
            used, place = np.unique(pairwise_distances_argmin(X[rows], nodes), return_inverse=True)
            sums = np.zeros((len(used), targets.shape[1]))
            np.add.at(sums, place, targets[rows])
            means = sums / np.bincount(place)[:, None]
            values.append(means[pairwise_distances_argmin(new, nodes[used])])
        return values

    return answer


def mahalanobis_discriminant(X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Score each class by the nearness of its mean, measured by that class's own covariance."""
    X, new = _independent_directions(X, y, new)
    distances = [EmpiricalCovariance().fit(X[y == code]).mahalanobis(new) for code in np.unique(y)]
    return np.transpose(distances) / -2


def quadratic_discriminant(X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Return the log probability of each class, as a normal with its own covariance."""
    X, new = _independent_directions(X, y, new)
    return QuadraticDiscriminantAnalysis(tol=0.0).fit(X, y).predict_log_proba(new)


def kernel_naive_bayes(X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Return log probabilities, up to a constant, from a Gaussian kernel density of each feature.

    The bandwidth is Silverman's.
    """
    classes, counts = np.unique(y, return_counts=True)
    scores = np.tile(np.log(counts), (len(new), 1))
    for column, new_column in zip(X.T, new.T, strict=True):
        if np.ptp(column) == 0:
            continue
        points, place = np.unique(new_column, return_inverse=True)
        # With two values, a bandwidth for each class would favour the largest class on every row.
        is_binary = len(np.unique(column)) == 2
        for index, code in enumerate(classes):
            values = column[y == code]
            sample = column if is_binary or not np.ptp(values) else values
            bandwidth = sample.std(ddof=1) * (0.75 * len(sample)) ** -0.2
            scores[:, index] += _log_density(values, bandwidth, points)[place]
    return scores


def _map_nodes(side: int, seed: int, X: np.ndarray) -> np.ndarray:
    som = require("minisom", "som").MiniSom(
        side,
        side,
        X.shape[1],
        sigma=side / 4,
        sigma_decay_function="linear_decay_to_one",
        random_seed=seed,
    )
    som.random_weights_init(X)
    som.train(np.random.default_rng(seed).permutation(X), _SOM_STEPS, random_order=True)
    return som.get_weights().reshape(side * side, -1)


def _independent_directions(
    X: np.ndarray, y: np.ndarray, new: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Drop redundant directions, as one-hot columns have, and check each class spans the rest."""
    mean, spread = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
    _, sizes, directions = np.linalg.svd((X - mean) / spread, full_matrices=False)
    kept = sizes > 1e-8 * sizes[0]
    basis = directions[kept].T / sizes[kept] / spread[:, None]
    X, new = (X - mean) @ basis, (new - mean) @ basis
    for rows in (X[y == code] for code in np.unique(y)):
        if np.linalg.matrix_rank(rows - rows.mean(axis=0), tol=1e-7) < kept.sum():
            raise ValueError(
                "a class has too few rows, or a constant feature: no covariance to invert"
            )
    return X, new


def _log_density(values: np.ndarray, bandwidth: float, points: np.ndarray) -> np.ndarray:
    centres, counts = np.unique(values, return_counts=True)
    parts = []
    for batch in gen_batches(len(points), 1 + 2**20 // len(centres)):
        squares = cdist(points[batch, None], centres[:, None], "sqeuclidean")
        parts.append(special.logsumexp(squares / (-2 * bandwidth**2), b=counts, axis=1))
    return np.concatenate(parts) - np.log(len(values) * bandwidth)
