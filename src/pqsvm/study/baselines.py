"""The classical classifiers that `pqsvm compare` sets beside the machines."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse, special
from scipy.spatial.distance import cdist
from sklearn.covariance import EmpiricalCovariance
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.metrics import pairwise_distances_argmin
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import gen_batches

from pqsvm.runtime.extras import require
from pqsvm.study.examples import Examples
from pqsvm.study.protocol import Method
from pqsvm.tables import limits
from pqsvm.tables.preprocessing import Preprocessor

# Training features, their classes and test features in; predicted classes out.
Classifier = Callable[[Any, np.ndarray, Any], np.ndarray]

_SOM_STEPS = 2_000


def baseline_methods(families: Sequence[str], scale: str, seed: int) -> dict[str, Method]:
    """Return the named methods of each family, each with its own preprocessing in every fold."""
    catalogue: dict[str, dict[str, Classifier]] = {
        "knn": {f"{k}-NN": partial(_fitted, KNeighborsClassifier(k)) for k in range(1, 22, 2)},
        "lda": {"Linear discriminant": partial(_fitted, LinearDiscriminantAnalysis())},
        "qda": {"Quadratic discriminant": _quadratic_discriminant},
        "mahalanobis": {"Mahalanobis discriminant": mahalanobis_discriminant},
        "bayes": {"Normal naive Bayes": partial(_fitted, GaussianNB())},
        "kernel-bayes": {"Kernel naive Bayes": kernel_naive_bayes},
        "tree": {"Tree": partial(_fitted, DecisionTreeClassifier(random_state=seed))},
        "som": {f"SOM {n}×{n}": partial(self_organising_map, n, seed) for n in (10, 20, 30)},
    }
    return {
        name: partial(_on_features, classifier, scale, family in ("knn", "tree"))
        for family in families
        for name, classifier in catalogue[family].items()
    }


def mahalanobis_discriminant(X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Predict the class with the nearest mean, measured by that class's own covariance."""
    X, new = _independent_directions(X, y, new)
    classes = np.unique(y)
    distances = [EmpiricalCovariance().fit(X[y == code]).mahalanobis(new) for code in classes]
    return classes[np.argmin(distances, axis=0)]


def kernel_naive_bayes(X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Naive Bayes with a Gaussian kernel density for each feature, at Silverman's bandwidth."""
    classes, counts = np.unique(y, return_counts=True)
    scores = np.tile(np.log(counts), (len(new), 1))
    for column, new_column in zip(X.T, new.T, strict=True):
        if np.ptp(column) == 0:
            continue
        points, place = np.unique(new_column, return_inverse=True)
        for index, code in enumerate(classes):
            values = column[y == code]
            # A feature that is constant within a class borrows its spread over all classes.
            spread = values.std(ddof=1) if np.ptp(values) else column.std(ddof=1)
            bandwidth = spread * (0.75 * len(values)) ** -0.2
            scores[:, index] += _log_density(values, bandwidth, points)[place]
    return classes[scores.argmax(axis=1)]


def self_organising_map(
    side: int, seed: int, X: np.ndarray, y: np.ndarray, new: np.ndarray
) -> np.ndarray:
    """Label each node by the majority of its rows, and predict by the nearest labelled node."""
    minisom = require("minisom", "som")
    som = minisom.MiniSom(
        side,
        side,
        X.shape[1],
        sigma=side / 4,
        sigma_decay_function="linear_decay_to_one",
        random_seed=seed,
    )
    som.random_weights_init(X)
    som.train(np.random.default_rng(seed).permutation(X), _SOM_STEPS, random_order=True)
    nodes = som.get_weights().reshape(side * side, -1)
    votes = np.zeros((len(nodes), y.max() + 1))
    np.add.at(votes, (pairwise_distances_argmin(X, nodes), y), 1)
    labelled = votes.any(axis=1)
    return votes[labelled].argmax(axis=1)[pairwise_distances_argmin(new, nodes[labelled])]


def _on_features(
    classifier: Classifier, scale: str, takes_sparse: bool, train: Examples, test: Examples
) -> tuple[np.ndarray, None]:
    prepare = Preprocessor(len(train.schema.texts), scale).fit(train.X)
    X, new = prepare.transform(train.X), prepare.transform(test.X)
    if sparse.issparse(X) and not takes_sparse:
        cells = (len(train) + len(test)) * X.shape[1]
        limits.check(cells, limits.CELLS, "cells for a method that needs dense rows")
        X, new = X.toarray(), new.toarray()
    return classifier(X, train.y, new), None


def _fitted(estimator: Any, X: Any, y: np.ndarray, new: Any) -> np.ndarray:
    return estimator.fit(X, y).predict(new)


def _quadratic_discriminant(X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    X, new = _independent_directions(X, y, new)
    return _fitted(QuadraticDiscriminantAnalysis(tol=0.0), X, y, new)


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
