"""Each route of the kernel solver, pinned by the work that it saves."""

from collections import Counter

import numpy as np
import pytest
from helpers import blobs, noisy_plane, peak_megabytes
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from pqsvm import SVC
from pqsvm.kernels.expansion import Expansion
from pqsvm.kernels.gram import Gram
from pqsvm.kernels.whitening import whitening_of
from pqsvm.model_selection import GridSearchCV
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.kernel.row_cache import FEW_ROWS, open_cache
from pqsvm.solvers.kernel.workspace import supply_of, workspace


@pytest.fixture
def made(monkeypatch):
    """How many kernel values each kind of bulk product has made, by precision."""
    counts, product, extend = Counter(), Gram.product, Gram.extend

    def counted_product(gram, rows, sources, factors, workers):
        counts["product", gram.dtype] += len(rows) * len(sources)
        return product(gram, rows, sources, factors, workers)

    def counted_extend(gram, block, rows, known, workers):
        counts["block", gram.dtype] += (len(rows) ** 2 - known**2) // 2
        extend(gram, block, rows, known, workers)

    monkeypatch.setattr(Gram, "product", counted_product)
    monkeypatch.setattr(Gram, "extend", counted_extend)
    return counts


def low_rank(n, d):
    X, y = noisy_plane(n, 6, noise=0.2)
    return X @ np.random.default_rng(1).standard_normal((6, d)), y


@pytest.mark.parametrize("d", [6, 60, 300])
def test_a_large_fit_leaves_float64_only_the_rows_near_the_margin(made, d):
    X, y = low_rank(5000, d)
    n_support = len(SVC().fit(X, y).support_)
    assert 0 < made["product", np.float64] < 1.6 * n_support**2
    assert made["product", np.float32] < 4 * len(X) * n_support


def test_a_growing_core_stores_a_small_part_of_the_matrix(made):
    X, y = low_rank(6000, 300)
    SVC().fit(X, y)
    assert 0 < made["block", np.float32] < 0.15 * len(X) ** 2 / 2


def test_a_rare_class_is_solved_whole(made):
    X, _ = noisy_plane(8000, 5)
    assert SVC().fit(X, X[:, 0] > 2.3).score(X, X[:, 0] > 2.3) > 0.995
    assert not made


def test_machines_and_folds_on_the_same_rows_share_one_matrix(made):
    X, _ = noisy_plane(600, 200)
    SVC(multiclass="ovr").fit(X, np.arange(600) % 8)
    assert made["block", np.float32] + made["block", np.float64] == 600**2 // 2
    made.clear()
    GridSearchCV(SVC(gamma=0.01), {"C": [1, 2, 4]}, refit=False).fit(X, X[:, 0] > 0)
    assert made == {("block", np.float64): 600**2 // 2}


def test_newton_steps_spare_smo_its_crawl():
    X, y = blobs(2, 150, 0.7)
    steps = SVC(gamma=0.3, C=1e6).fit(X, y).n_iter_[0]
    with pytest.warns(ConvergenceWarning):
        svm.SVC(gamma=0.3, C=1e6, max_iter=int(10 * steps)).fit(X, y)


def test_few_rows_of_a_batch_need_exact_scores(monkeypatch):
    X, y = noisy_plane(3000, 40)
    model, counts, exact = SVC().fit(X[:800], y[:800]), [], Expansion.exact_scores

    def counted(expansion, X, rows, workers):
        counts.append(len(rows))
        return exact(expansion, X, rows, workers)

    monkeypatch.setattr(Expansion, "exact_scores", counted)
    model.predict(X)
    assert sum(counts) < 0.02 * len(X)


@pytest.mark.parametrize(("d", "n_classes"), [(6, 2), (60, 2), (300, 2), (60, 3)])
def test_memory_keeps_to_the_cache_and_a_rounded_copy(d, n_classes):
    X, y = noisy_plane(5000, d)
    y = y if n_classes == 2 else y * (1 + (X[:, 3] > 0))
    model = SVC(cache_size=40, n_jobs=2).fit(X, y)
    beyond = X.nbytes / 4 + 2 * model.support_vectors_.nbytes + 600 * len(X)
    assert peak_megabytes(lambda: model.fit(X, y)) < 40 + beyond / 2**20


@pytest.mark.parametrize("shift", [0.0, 0.5])
def test_whitened_landmarks_give_back_the_positive_part_of_their_kernel(shift):
    X = noisy_plane(600, 4)[0]
    X[300:320] = X[:20]
    K = rbf_kernel(X, gamma=0.3) - shift * np.eye(600)
    values, vectors = np.linalg.eigh(K)
    with Workers(2) as workers:
        features = K @ whitening_of(K.copy(), workers)
    assert_allclose(features @ features.T, vectors * values.clip(0) @ vectors.T, atol=1e-8)


@pytest.mark.parametrize("n", [3, FEW_ROWS, FEW_ROWS + 1])
def test_a_tiny_problem_gets_its_stored_block_at_once(n):
    K, rows = rbf_kernel(noisy_plane(200, 4)[0]), np.arange(199, 0, -3)[:n]
    supply = supply_of(Gram(None, K, len(K), 0.0), False)
    space = workspace(supply, n, np.inf, np.inf)
    slots = open_cache(supply, rows, False, 0, space.buffers, space.dual.diagonal).full
    assert (slots.slot_of >= 0).tolist() == [n <= FEW_ROWS] * n
    if n <= FEW_ROWS:
        held = slots.values[: n * slots.stride].reshape(n, -1)
        assert_allclose(held, np.pad(K[np.ix_(rows, rows)], [(0, 0), (0, slots.stride - n)]))
