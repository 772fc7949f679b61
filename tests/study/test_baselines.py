import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import gaussian_kde
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from pqsvm import datasets
from pqsvm.study import classical
from pqsvm.study.baselines import baseline_methods
from pqsvm.study.folds import inner_splits
from pqsvm.study.space import Space

DATA, LABELS = datasets.load_iris(return_X_y=True)
X, y, NEW = DATA[::2], np.unique(LABELS, return_inverse=True)[1][::2], DATA[1::2]


def test_mahalanobis_is_scipys_distance_and_ignores_a_redundant_column():
    classes = [X[y == code] for code in range(3)]
    distances = [
        cdist(NEW, [rows.mean(0)], "mahalanobis", VI=np.linalg.inv(np.cov(rows.T)))[:, 0]
        for rows in classes
    ]
    found = classical.mahalanobis_discriminant(np.c_[X, X.sum(1)], y, np.c_[NEW, NEW.sum(1)])
    assert_array_equal(found.argmax(axis=1), np.argmin(distances, axis=0))
    with pytest.raises(ValueError, match="too few rows"):
        classical.mahalanobis_discriminant(X[:28], y[:28], NEW)


def test_kernel_naive_bayes_is_a_product_of_scipys_densities():
    new = np.random.default_rng(0).uniform(X.min(0), X.max(0), (200, 4))
    scores = [
        sum(gaussian_kde(X[y == code, j], "silverman").logpdf(new[:, j]) for j in range(4))
        for code in range(3)
    ]
    assert_allclose(np.diff(classical.kernel_naive_bayes(X, y, new)), np.diff(np.transpose(scores)))


def test_a_map_tells_the_irises_apart():
    (shares,) = classical.self_organising_maps(0, [10], X, np.eye(3)[y])(np.arange(75), NEW)
    assert (shares.argmax(axis=1) == y).mean() > 0.9


def test_every_number_of_neighbours_is_scikit_learns():
    rows, new = np.random.default_rng(0).normal(size=(2, 75, 4))
    found = classical.nearest_neighbours([1, 7], rows, np.eye(3)[y])(np.arange(10, 75), new)
    for k, shares in zip([1, 7], found, strict=True):
        assert_allclose(shares, KNeighborsClassifier(k).fit(rows[10:], y[10:]).predict_proba(new))


def test_the_number_of_neighbours_is_tuned_as_a_grid_search_would(examples_of):
    random = np.random.default_rng(0)
    u = random.normal(size=150)
    examples = examples_of({"u": u, "y": np.sin(2 * u) + random.normal(0, 0.3, 150)})
    train, test = examples.take(np.arange(100)), examples.take(np.arange(100, 150))
    (method,) = baseline_methods(["knn"], examples, Space(score="mae")).values()
    search = GridSearchCV(
        KNeighborsRegressor(),
        {"n_neighbors": range(1, 22, 2)},
        scoring="neg_mean_absolute_error",
        cv=inner_splits(train, 0),
    )
    assert_allclose(method(train, test).predicted, search.fit(train.X, train.y).predict(test.X))


def test_balanced_weights_give_equal_priors_and_find_the_rare_class(examples_of):
    random = np.random.default_rng(0)
    rare = np.arange(1200) % 10 == 0
    smoker = np.where(random.random(1200) < 0.3, "yes", "no")
    examples = examples_of({"u": random.normal(1.2 * rare), "smoker": smoker, "y": 1 * rare})
    train, test = examples.take(np.arange(600)), examples.take(np.arange(600, 1200))
    space = Space(others={"class_weight": ["balanced"]})
    families = ["logistic", "knn", "lda", "bayes", "kernel-bayes"]
    found = {n: m(train, test) for n, m in baseline_methods(families, examples, space).items()}
    assert all(answers.predicted[test.y == 1].mean() > 0.55 for answers in found.values())
    peer = LinearDiscriminantAnalysis(priors=[0.5, 0.5]).fit(train.X, train.y)
    assert_array_equal(found["Linear discriminant"].predicted, peer.predict(test.X))
    (plain,) = baseline_methods(["lda"], examples, Space()).values()
    assert plain(train, test).predicted[test.y == 1].mean() < 0.3
