import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import gaussian_kde

from pqsvm import datasets
from pqsvm.study import baselines
from pqsvm.study.comparison import holm

DATA, LABELS = datasets.load_iris(return_X_y=True)
X, y, NEW = DATA[::2], np.unique(LABELS, return_inverse=True)[1][::2], DATA[1::2]


def test_mahalanobis_is_scipys_distance_and_ignores_a_redundant_column():
    classes = [X[y == code] for code in range(3)]
    distances = [
        cdist(NEW, [rows.mean(0)], "mahalanobis", VI=np.linalg.inv(np.cov(rows.T)))[:, 0]
        for rows in classes
    ]
    found = baselines.mahalanobis_discriminant(np.c_[X, X.sum(1)], y, np.c_[NEW, NEW.sum(1)])
    assert_array_equal(found, np.argmin(distances, axis=0))
    with pytest.raises(ValueError, match="too few rows"):
        baselines.mahalanobis_discriminant(X[:28], y[:28], NEW)


def test_kernel_naive_bayes_is_a_product_of_scipys_densities():
    new = np.random.default_rng(0).uniform(X.min(0), X.max(0), (200, 4))
    scores = [
        sum(gaussian_kde(X[y == code, j], "silverman").logpdf(new[:, j]) for j in range(4))
        for code in range(3)
    ]
    assert_array_equal(baselines.kernel_naive_bayes(X, y, new), np.argmax(scores, axis=0))


def test_a_map_tells_the_irises_apart():
    assert (baselines.self_organising_map(10, 0, X, y, NEW) == y).mean() > 0.9


def test_holm_on_a_hand_worked_case():
    assert_allclose(holm([0.04, 0.01, 0.03, 0.9]), [0.09, 0.04, 0.09, 0.9])
