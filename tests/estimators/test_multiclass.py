import threading

import numpy as np
import pytest
from helpers import blobs, paper_set
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss

from pqsvm import SVC

COLUMNS = {
    "ovo": 10,
    "ovr": 5,
    "ordinal": 4,
    "binary_complete": 15,
    "ternary_complete": 90,
    "dense_random": 15,
    "sparse_random": 35,
}
POINTS = 3 * np.random.default_rng(1).standard_normal((2000, 2))


@pytest.mark.parametrize(("design", "columns"), COLUMNS.items())
def test_each_column_is_its_own_binary_machine(design, columns):
    X, y = blobs(5, 12, 2)
    model = SVC(gamma=0.3, multiclass=design, tol=1e-8, decision_function_shape="ovo").fit(X, y)
    code = model.code_matrix_
    assert code.shape == (5, columns)
    assert len({tuple(sign * column) for column in code.T for sign in (1, -1)}) == 2 * columns
    for column, scores in zip(code.T, model.decision_function(X).T, strict=True):
        kept = column[y] != 0
        alone = svm.SVC(gamma=0.3, tol=1e-8).fit(X[kept], column[y[kept]])
        assert_allclose(scores, alone.decision_function(X), atol=1e-4)
    assert_array_equal(SVC(multiclass=design).fit(X, y > 1).code_matrix_, [[-1], [1]])


@pytest.mark.parametrize("design", COLUMNS)
@pytest.mark.parametrize("decoding", [None, "vote", "hamming", "loss"])
def test_decoding_follows_its_definition(design, decoding):
    model = SVC(kernel="linear", multiclass=design, decoding=decoding).fit(*blobs(5, 10, 1))
    scores, code, predicted = (
        model.decision_function(POINTS),
        model.code_matrix_,
        model.predict(POINTS),
    )
    assert_array_equal(predicted, scores.argmax(axis=1))
    machines = model.set_params(decision_function_shape="ovo").decision_function(POINTS)
    assert_array_equal(model.predict(POINTS), predicted)
    margins, used = machines[:, None] * code, code != 0
    expected = {
        "vote": (margins > 0).sum(axis=2),
        "hamming": -(margins < 0).sum(axis=2) / used.sum(axis=1),
        "loss": -(np.maximum(0, 1 - margins) * used).sum(axis=2) / used.sum(axis=1),
        "largest": machines,
    }[decoding or {"ovo": "vote", "ovr": "largest"}.get(design, "loss")]
    decided = np.abs(machines).min(axis=1) > 0
    assert_allclose(
        expected[np.arange(2000), predicted][decided], expected.max(axis=1)[decided], atol=1e-9
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_hundreds_of_machines_score_a_batch_as_libsvm_does(kernel):
    X, y = blobs(25, 40, 20)
    parameters = {"kernel": kernel, "tol": 1e-8, "decision_function_shape": "ovo"}
    ours, theirs = (model(**parameters).fit(X, y) for model in (SVC, svm.SVC))
    scores = ours.decision_function(X)
    assert_allclose(scores, theirs.decision_function(X), rtol=2e-3, atol=2e-2)
    assert_array_equal(ours.set_params(n_jobs=1).decision_function(X), scores)


def test_a_kernel_function_stays_on_the_callers_thread_with_hundreds_of_machines():
    X, y = blobs(25, 40, 20)
    threads = set()

    def kernel(rows, others):
        threads.add(threading.get_ident())
        return rows @ others.T

    model = SVC(kernel=kernel, n_jobs=2).fit(X[::10], y[::10])
    model.predict(np.tile(X, (20, 1)))
    assert threads == {threading.get_ident()}


def test_libsvm_ties_on_request():
    X, y = blobs(5, 10, 1)
    ours = SVC(kernel="linear", tol=1e-8, break_ties=False).fit(X, y)
    expected = svm.SVC(kernel="linear", tol=1e-8).fit(X, y).predict(POINTS)
    assert_array_equal(ours.predict(POINTS), expected)
    assert (ours.set_params(break_ties=True).predict(POINTS) != expected).any()


def test_ordinal_follows_the_given_order():
    X, y = blobs(3, 10, 3)
    labels = np.array(["low", "middle", "high"])[y]
    model = SVC(multiclass="ordinal", class_order=["low", "middle", "high"]).fit(X, labels)
    assert_array_equal(model.code_matrix_, [[1, 1], [-1, -1], [1, -1]])


@pytest.mark.parametrize("design", ["dense_random", "sparse_random"])
def test_random_codes_always_tell_the_classes_apart(design):
    for k, seeds in ((3, 100), (7, 3)):
        X, y = blobs(k, 8, 4 * k)
        for seed in range(seeds):
            assert SVC(multiclass=design, random_state=seed).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ([[1, 1], [-1, 1], [0, 1]], "column 1 needs both"),
        ([[1, -1, 1], [-1, 1, 1], [0, 0, -1]], "column 1 repeats or negates column 0"),
        ([[1], [-1], [-1]], "row 2 is the same as row 1"),
        ([[1], [-1], [0]], "row 2 is all zeros"),
        ([[1, 1], [-1, 2], [0, -1]], "2 in row 1, column 1"),
        ([[1], [-1]], "2 rows, but y has 3"),
    ],
)
def test_a_bad_matrix_is_named(code, message):
    with pytest.raises(ValueError, match=message):
        SVC(multiclass=code).fit(*blobs(3, 5, 2))


def test_a_huge_complete_design_is_refused():
    with pytest.raises(ValueError, match=r"33,554,431 columns.*dense_random"):
        SVC(multiclass="binary_complete").fit(*blobs(26, 3, 2))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_class_norms_give_each_side_its_largest_exponent(kernel):
    X, y = blobs(3, 20, 1.5)
    code = np.array([[1, 1, 0], [-1, 0, 1], [-1, -1, -1]])
    settings = {"kernel": kernel, "gamma": 0.5, "tol": 1e-7, "decision_function_shape": "ovo"}
    model = SVC(multiclass=code, class_norms={1: 1.5, 2: 4}, **settings).fit(X, y)
    assert_array_equal(model.exponents_, [[4, 2], [4, 2], [4, 1.5]])
    for column, (q, p), scores in zip(
        code.T, model.exponents_, model.decision_function(X).T, strict=True
    ):
        kept = column[y] != 0
        alone = SVC(p=p, q=q, **settings).fit(X[kept], column[y[kept]])
        assert_allclose(scores, alone.decision_function(X), atol=1e-3)


def test_unequal_exponents_need_a_positive_side():
    X, y = blobs(3, 10, 2)
    assert_array_equal(SVC(q=3).fit(X, y).code_matrix_, 2 * np.eye(3) - 1)
    with pytest.raises(ValueError, match="class_norms"):
        SVC(q=3, multiclass="ovo").fit(X, y)


@pytest.mark.parametrize("design", COLUMNS)
@pytest.mark.parametrize("break_ties", [True, False])
def test_probabilities_sum_to_one_and_change_no_label(design, break_ties):
    X, y = blobs(5, 20, 1)
    X, y = X[:81], y[:81]
    settings = {"multiclass": design, "break_ties": break_ties, "class_weight": {1: 5}}
    model = SVC(probability=True, **settings).fit(X, y)
    chances = model.predict_proba(POINTS)
    assert_array_equal(model.predict(POINTS), SVC(**settings).fit(X, y).predict(POINTS))
    assert_allclose(chances.sum(axis=1), 1)
    assert_allclose(np.exp(model.predict_log_proba(POINTS)), chances)


def test_probabilities_of_two_rows():
    model = SVC(probability=True).fit([[0], [12]], [0, 1])
    # Platt's target for a class of one row is 2/3.
    assert_allclose(model.predict_proba([[0], [12]]), [[2 / 3, 1 / 3], [1 / 3, 2 / 3]], atol=1e-3)


@pytest.mark.parametrize("name", ["iris", "thyroid", "binary"])
def test_log_loss_is_near_scikit_learns(name):
    X, y = blobs(2, 300, 0.7) if name == "binary" else paper_set(name, standardised=True)
    ours = SVC(probability=True).fit(X[::2], y[::2])
    theirs = CalibratedClassifierCV(svm.SVC(), ensemble=False).fit(X[::2], y[::2])
    losses = [log_loss(y[1::2], model.predict_proba(X[1::2])) for model in (ours, theirs)]
    assert losses[0] <= 1.1 * losses[1]


def test_probabilities_ignore_row_order_and_count_weights_as_repeats():
    X, y = blobs(3, 20, 1)
    weights = np.arange(60) % 3
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(60), weights))
    weighted = SVC(probability=True, tol=1e-8).fit(X, y, weights)
    repeated = SVC(probability=True, tol=1e-8).fit(X[rows], y[rows])
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-4)
