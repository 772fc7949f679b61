"""Rough arithmetic may change the time of a fit or a prediction, and never its result."""

import numpy as np
import pytest
from helpers import noisy_plane
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from pqsvm import SVC
from pqsvm.kernels.basis import plain_weights
from pqsvm.kernels.expansion import Expansion
from pqsvm.kernels.formulas import KINDS, Formula
from pqsvm.kernels.gram import Gram
from pqsvm.runtime.threads import Workers

KINDS_OF_DATA = ["plain", "heavy tails", "far rows", "sorted", "one-hot", "two clusters"]


def awkward(kind, n, d, seed=0):
    X, y = noisy_plane(n, d, seed)
    if kind == "heavy tails":
        X /= np.sqrt(np.random.default_rng(seed).chisquare(2, X.shape) / 2)
    elif kind == "far rows":
        X[::97] = 40 + X[::97] / 4
    elif kind == "sorted":
        order = np.lexsort((X[:, 0], y))
        X, y = X[order], y[order]
    elif kind == "one-hot":
        X = 3.0 * (X > 0.8)
    elif kind == "two clusters":
        X[::2] += 5
    return X, y


def kernel_values(kernel, A, B):
    gamma = 1 / A.shape[1]
    if kernel == "poly":
        return (gamma * A @ B.T + 1) ** 2
    return np.exp(-gamma * cdist(A, B, "sqeuclidean" if kernel == "rbf" else "cityblock"))


@pytest.mark.parametrize("kind", KINDS_OF_DATA)
@pytest.mark.parametrize(
    ("kernel", "C", "n", "d"),
    [
        ("rbf", 1, 900, 40),
        ("rbf", 1000, 900, 40),
        ("rbf", 30, 3300, 8),
        ("rbf", 10, 1500, 260),
        ("poly", 1, 900, 40),
        ("laplacian", 10, 900, 30),
    ],
)
def test_a_rough_fit_meets_tol_in_float64(kind, kernel, C, n, d):
    X, y = awkward(kind, n, d)
    model = SVC(kernel=kernel, C=C, gamma=1 / d, degree=2, coef0=1).fit(X, y)
    signs, beta = 2.0 * y - 1, np.zeros(n)
    beta[model.support_] = model.dual_coef_[0]
    gradient = signs - kernel_values(kernel, X, X[model.support_]) @ model.dual_coef_[0]
    rises, falls = beta < np.maximum(C * signs, 0), beta > np.minimum(C * signs, 0)
    assert gradient[rises].max() - gradient[falls].min() <= 1e-3


@pytest.mark.parametrize("kind", KINDS_OF_DATA)
@pytest.mark.parametrize(("kernel", "C", "d"), [("rbf", 1, 5), ("rbf", 30, 60), ("poly", 1, 60)])
def test_rough_scores_keep_within_their_bounds(kind, kernel, C, d):
    model = SVC(kernel=kernel, C=C, gamma=1 / d, degree=2, coef0=1).fit(*awkward(kind, 700, d))
    points, weights = model.support_vectors_, plain_weights(model.dual_coef_)
    expansion = Expansion(Formula(KINDS[kernel], 1 / d, 1.0, 2), points, weights, 0.0)
    X = awkward(kind, 1500, d, seed=1)[0]
    with Workers(1) as workers:
        estimates = expansion.estimates(X, np.arange(len(X)), workers)
    if estimates is None:  # the model has found its rounding too large to be of use
        assert kind in ("heavy tails", "far rows", "two clusters")
        return
    errors = np.abs(estimates[0][:, 0] - kernel_values(kernel, X, points) @ model.dual_coef_[0])
    assert errors.max() > 1e-9 and (errors <= estimates[1]).all()


@pytest.mark.parametrize("n_classes", [2, 4])
def test_rows_on_a_boundary_get_the_labels_of_exact_scores(n_classes):
    X, y = noisy_plane(600, 40)
    model = SVC(C=10).fit(X, y + 2 * (X[:, 4] > 0) * (n_classes == 4))

    def exact_labels(rows):
        scores = model.decision_function(rows)
        return scores.argmax(axis=1) if n_classes > 2 else (scores > 0).astype(int)

    # Bisection leaves each pair of rows astride a boundary, far closer than rounding can tell.
    labels = exact_labels(X)
    differ = np.flatnonzero(labels != np.roll(labels, 1))
    near, far = X[differ], X[differ - 1]
    for _ in range(26):
        middle = (near + far) / 2
        is_near = (exact_labels(middle) == labels[differ])[:, None]
        near, far = np.where(is_near, middle, near), np.where(is_near, far, middle)
    assert (exact_labels(near) != exact_labels(far)).all()
    rows = np.vstack([near, far])
    assert_array_equal(model.predict(rows), exact_labels(rows))


@pytest.mark.parametrize("d", [1, 7, 33, 2100])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian"])
def test_products_match_the_formula_at_any_width(kernel, d):
    X = noisy_plane(700 if d < 100 else 150, d)[0]
    rows, factors = np.arange(len(X))[::-1].copy(), np.sin(np.arange(len(X) - 61))
    sources, K = rows[: len(factors)], kernel_values(kernel, X, X)
    gram = Gram(Formula(KINDS[kernel], 1 / d, 1.0, 2), X, len(X), 1e7)
    with Workers(2) as workers:
        for form, error in ((gram, 1e-12), (gram.rough(workers), 2e-4)):
            assert_allclose(form.block(rows, workers), K[np.ix_(rows, rows)], error, error)
            # Rows that begin with the sources, a few rows, and any others.
            for own in (rows, rows[5:20].copy(), rows[3:].copy()):
                expected = K[np.ix_(own, sources)] @ factors
                found = form.product(own, sources, factors, workers)
                assert_allclose(found, expected, atol=100 * error)


@pytest.mark.parametrize("seed", range(3))
def test_float32_scores_of_heavy_tails_stay_within_tol(seed):
    X, y = noisy_plane(2200, 3, seed)
    X = (X / np.random.default_rng(seed + 9).standard_normal(X.shape)).astype(np.float32)
    model = SVC(C=30, gamma=1 / 3).fit(X, y)
    exact = kernel_values("rbf", X, model.support_vectors_) @ model.dual_coef_[0]
    assert_allclose(model.decision_function(X), exact + model.intercept_, rtol=0, atol=1e-3)
