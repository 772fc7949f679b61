"""Finding repeats that no column marks, as clumps of rows with empty space around them.

Among evenly scattered points of dimension m, let d_j be a point's distance to its jth neighbour.
Then j m log(d_(j+1) / d_j) is exponential with mean 1, whatever the density. So few rows have a
wide gap in their list of neighbours, unless the rows come in clumps.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from pqsvm.study.likeness import FEWEST_SUBJECTS, MANY_SUBJECTS, VALUES_PER_CLASS, Rows

# Finding every row's neighbours takes a time that grows with the square of the rows.
MOST_ROWS = 50_000
_SAMPLE = 400
_LARGEST_CLUMP = 200
# A gap after j neighbours is wide if its chance is under 0.1 / j³, which adds up to 0.12 a row.
_CHANCE = 0.1
# In many dimensions, a gap can be that unlikely and still too narrow to matter.
_LEAST_RATIO = 1.2
# Distances below this, in standard deviations, are those of exact copies.
_SAME = 1e-4
# The share of rows in clumps that settles the matter, and the share that raises a doubt.
_NEARLY_ALL, _MANY = 0.8, 0.25
# On the scale of `Rows.agreement`: that of one subject's rows, and a gain that would mislead.
_AGREEING, _INFLATION = 0.7, 0.12


class Copies(NamedTuple):
    """Whether the clumps are surely repeats, and each row's clump (None past `MOST_ROWS`)."""

    certain: bool
    groups: np.ndarray | None


def find_copies(rows: Rows) -> Copies | None:
    """Return the clumps, if copies of a row tell more of its target than other neighbours do."""
    n_neighbours = min(_LARGEST_CLUMP, len(rows) // 4)
    if n_neighbours < FEWEST_SUBJECTS or (points := _measurements(rows.points)) is None:
        return None
    sample = np.random.default_rng(0).permutation(len(rows))[:_SAMPLE]
    distances, neighbours = _neighbours(points, sample, n_neighbours, "brute")
    dimension = _dimension(distances)
    sizes = _clump_sizes(distances, dimension)
    clumped = np.flatnonzero(sizes)
    share, sizes = len(clumped) / len(sample), sizes[clumped]
    if share < _MANY:
        return None
    # Nearer rows always agree somewhat better, but only among repeats does that end at the gap.
    inside = rows.agreement(sample[clumped], neighbours[clumped, sizes - 1])
    gain = inside - rows.agreement(sample[clumped], neighbours[clumped, sizes])
    inflates = share * gain.mean() >= _INFLATION and gain.mean() > 3 * gain.std() / len(gain) ** 0.5
    certain = share >= _NEARLY_ALL and inside.mean() >= _AGREEING
    if not (certain or inflates):
        return None
    if len(rows) > MOST_ROWS:
        return Copies(False, None)
    radius = np.median(distances[clumped, sizes - 1])
    groups = _linked(points, min(n_neighbours, 3 * int(np.median(sizes)) + 10), dimension, radius)
    # A few large clumps are the classes themselves, or kinds of them.
    counts = np.bincount(groups)
    n_clumps = (counts > 1).sum()
    if n_clumps < max(FEWEST_SUBJECTS, VALUES_PER_CLASS * rows.n_classes):
        return None
    if 3 * counts.max() > len(rows):
        return None
    return Copies(bool(certain and n_clumps >= MANY_SUBJECTS), groups)


def _measurements(points: np.ndarray) -> np.ndarray | None:
    """Return the columns to compare rows by, or None if rows would have twins by mere chance."""
    some = points[:: 1 + len(points) // 2_000]
    counts = [np.unique(values, return_counts=True)[1] for values in some.T]
    # The number of a visit differs among repeats, and categories make clumps of their own.
    fine = np.array([len(of_values) > MANY_SUBJECTS for of_values in counts], dtype=bool)
    ties = np.array([(n * (n - 1)).sum() for n in counts]) / (len(some) * (len(some) - 1))
    for columns in [fine] * int(fine.sum() > 1) + [np.ones_like(fine)]:
        if len(points) * ties[columns].prod() < _CHANCE:
            return points[:, columns]
    return None


def _neighbours(
    points: np.ndarray, chosen: np.ndarray, n_neighbours: int, algorithm: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances from the chosen rows to their nearest other rows, and those rows."""
    search = NearestNeighbors(n_neighbors=n_neighbours + 1, algorithm=algorithm).fit(points)
    distances, neighbours = search.kneighbors(points[chosen])
    # A row may come after its exact copies, and must not count as its own neighbour.
    neighbours = np.where(neighbours == chosen[:, None], neighbours[:, :1], neighbours)
    return np.maximum(distances[:, 1:], _SAME), neighbours[:, 1:]


def _dimension(distances: np.ndarray) -> float:
    """Estimate m from the median gap, which the few wide ones do not move."""
    spacings = np.diff(np.log(distances)) * np.arange(1, distances.shape[1])
    return float(np.log(2) / np.median(spacings[spacings > 0])) if spacings.any() else 1.0


def _clump_sizes(distances: np.ndarray, dimension: float) -> np.ndarray:
    """Return how many of each row's neighbours lie before its widest unlikely gap, or 0."""
    gaps, j = np.diff(np.log(distances)), np.arange(1, distances.shape[1])
    wide = gaps > np.maximum(np.log(j**3 / _CHANCE) / (j * dimension), np.log(_LEAST_RATIO))
    return np.where(wide.any(axis=1), j[(gaps * wide).argmax(axis=1)], 0)


def _linked(points: np.ndarray, n_neighbours: int, dimension: float, radius: float) -> np.ndarray:
    """Join each row to the neighbours before its gap, and return each row's component."""
    distances, neighbours = _neighbours(points, np.arange(len(points)), n_neighbours, "auto")
    # Where clumps touch there is no gap, and their usual radius stands in for it.
    sizes = _clump_sizes(distances, dimension)[:, None]
    row, place = np.nonzero(np.where(sizes, np.arange(n_neighbours) < sizes, distances <= radius))
    links = sparse.coo_array(
        (np.ones(len(row)), (row, neighbours[row, place])), shape=(len(points), len(points))
    )
    return connected_components(links, directed=False)[1].astype(np.intp)
