"""Linear machines against hand-solved cases and an independent convex solver."""

import cvxpy as cp
import numpy as np
import pytest
from helpers import blobs, conjugate, convex_solution, noisy_plane, objective_of, paper_set
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

from pqsvm import SVC, NotSeparableError

EXPONENTS = [1, 1.1, 1.5, 2, 3, 10, np.inf]
# Set, positive class, standardised, p, C and the optimum. A solver that shares no code with ours
# certified each by a dual bound to 1e-10, and the test checks each against Clarabel.
OPTIMA = [
    ("glass", "1", False, 1, 0.25, 28.0408945379),
    ("glass", "1", False, 3, 8, 857.183184809),
    ("glass", "1", True, 1.1, 1024, 110978.478426),
    ("glass", "1", True, np.inf, 0.25, 29.8824219359),
    ("iris", "Iris-versicolor", False, 2, 8, 677.787390246),
    ("iris", "Iris-versicolor", True, 1, 1024, 85853.7334657),
    ("iris", "Iris-versicolor", True, 10, 0.25, 22.5525248475),
    ("thyroid", "1", False, 1.5, 8, 396.376675675),
    ("thyroid", "1", False, np.inf, 1024, 50702.3513396),
    ("thyroid", "1", True, 3, 0.25, 15.843662369),
    ("ecoli", "cp", False, 1.1, 8, 1075.01818754),
    ("ecoli", "cp", False, 10, 1024, 29681.2214074),
    ("ecoli", "cp", True, 2, 0.25, 10.6948189008),
]


def linear(**parameters):
    return SVC(kernel="linear", **parameters)


@pytest.mark.parametrize(("name", "label", "standardised", "p", "C", "optimum"), OPTIMA)
def test_certified_optima(name, label, standardised, p, C, optimum):
    X, y = paper_set(name, standardised)
    y = (y.astype(str) == label).astype(int)
    model = linear(p=p, C=C).fit(X, y)
    reached = objective_of(model, X, y)
    assert convex_solution(X, y, C, p)[2] == pytest.approx(optimum, rel=1e-5)
    assert reached == pytest.approx(optimum, rel=2e-6)
    assert model.objective_[0] == pytest.approx(reached, rel=1e-9)
    assert reached * (1 - model.duality_gap_[0]) <= optimum * (1 + 1e-10)


@pytest.mark.parametrize("p", EXPONENTS)
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_weighted_objective_matches_clarabel(p, loss, fit_intercept):
    X, y = noisy_plane(80, 5)
    weights = np.linspace(0.2, 3, 80)
    model = linear(p=p, loss=loss, fit_intercept=fit_intercept).fit(X + 1, y, weights)
    *_, optimum = convex_solution(X + 1, y, 1, p, loss != "hinge", weights, fit_intercept)
    assert objective_of(model, X + 1, y, weights) == pytest.approx(optimum, rel=2e-6)
    assert fit_intercept or model.intercept_[0] == 0


@pytest.mark.parametrize("p", EXPONENTS)
@pytest.mark.parametrize("max_iter", [0, 1, 3, 6])
def test_the_gap_is_a_true_bound_when_cut_short(p, max_iter):
    X, y = noisy_plane(200, 8)
    with pytest.warns(ConvergenceWarning, match="max_iter.*gap") as caught:
        model = linear(p=p, C=10, max_iter=max_iter).fit(X, y)
    *_, optimum = convex_solution(X, y, 10, p)
    assert len(caught) == 1
    assert model.n_iter_[0] <= max_iter
    assert objective_of(model, X, y) * (1 - model.duality_gap_[0]) <= optimum * (1 + 1e-8)


@pytest.mark.parametrize("p", [*EXPONENTS, 1.001, 1000])
def test_hard_margin_by_hand(p):
    model = linear(C=np.inf, p=p).fit([[0], [1]], [0, 1])
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [2, -1], rtol=1e-9)
    assert_allclose(model.margins_, [[0.5, 0.5]])


@pytest.mark.parametrize("p", [1, 1.001, 1.5, 2, 3, 1000, np.inf])
def test_hard_margin_has_the_least_norm(p):
    X, y = (part[2:] for part in noisy_plane(60, 4, noise=0))
    model = linear(C=np.inf, p=p).fit(X, y)
    # Clarabel cannot take r = 1001, but in four dimensions that norm is within 0.14% of r = ∞.
    *_, least = convex_solution(X, y, np.inf, 1 if p == 1.001 else p)
    assert ((2 * y - 1) * model.decision_function(X)).min() >= 1
    assert model.objective_[0] == pytest.approx(least, rel=1.4e-3 if p == 1.001 else 1e-5)


@pytest.mark.parametrize("p", [1, 1.001, 2, 3, np.inf])
def test_inseparable_classes_are_named(p):
    with pytest.raises(NotSeparableError, match=r"\['b'\] and \['a'\]"):
        linear(C=np.inf, p=p).fit([[0], [1], [2]], ["a", "b", "a"])


def test_bias_shift_by_hand():
    # w = (1, 1): its ℓ2 norm is √2, and its ℓ1 norm (conjugate to q = ∞) is 2.
    model = linear(C=np.inf, p=2, q=np.inf).fit([[0, 0], [1, 1]], [0, 1])
    shift = (2 - 2**0.5) / (2 + 2**0.5)
    assert_allclose(model.bias_shift_, [shift])
    assert_allclose(model.intercept_, [-1 - shift])
    assert_allclose(model.margins_, [[(1 + shift) / 2, (1 - shift) / 2**0.5]])


@pytest.mark.parametrize(("p", "q"), [(2, 2), (2, 5), (3, 1.5), (1, np.inf), (np.inf, 1)])
def test_margins_are_the_distances_from_each_class_to_the_plane(p, q):
    X, y = (part[2:] for part in noisy_plane(40, 3, noise=0))
    model = linear(C=np.inf, p=p, q=q).fit(X, y)
    scores = model.decision_function(X)
    for side, exponent in enumerate((q, p)):
        # The witness searches the plane for the point nearest to the class's nearest row.
        row, point = X[y == side][np.abs(scores[y == side]).argmin()], cp.Variable(3)
        on_plane = model.coef_[0] @ point + model.intercept_[0] == 0
        search = cp.Problem(cp.Minimize(cp.norm(point - row, exponent)), [on_plane])
        assert model.margins_[0, side] == pytest.approx(search.solve(cp.CLARABEL), rel=1e-4)


@pytest.mark.parametrize(("p", "q"), [(2, 5), (5, 2), (1, np.inf), (1000, 1.001), (3, 1.5)])
def test_the_larger_exponent_only_moves_the_bias(p, q):
    X, y = noisy_plane(100, 4)
    model, plain = linear(p=p, q=q).fit(X, y), linear(p=min(p, q)).fit(X, y)
    w = model.coef_[0] / np.abs(model.coef_).max()
    positive, negative = (np.linalg.norm(w, conjugate(exponent)) for exponent in (p, q))
    assert_array_equal(model.coef_, plain.coef_)
    assert_allclose(model.bias_shift_, (negative - positive) / (negative + positive))
    assert_allclose(model.intercept_, plain.intercept_ - model.bias_shift_)


@pytest.mark.parametrize("p", [1, 1.5, 2, np.inf])
@pytest.mark.parametrize("C", [1e-6, 1, 1e4])
def test_a_flat_optimum_is_exactly_zero(p, C):
    # The one positive row is the mean of the negatives, so no direction lowers the loss.
    X = np.array([[0.0, 0], [1, 2], [-1, -2], [3, -1], [-3, 1]])
    model = linear(p=p, q=np.inf, C=C).fit(X + 5, [1, 0, 0, 0, 0])
    assert not model.coef_.any()
    assert (model.intercept_[0], model.bias_shift_[0]) == (-1, 0)
    assert np.isinf(model.margins_).all()


@pytest.mark.parametrize("p", [1.5, 2, 3])
@pytest.mark.parametrize(("C", "unit"), [(1, 1e-5), (1e-8, 1), (1e-8, 1e-8)])
def test_small_units_keep_the_direction(p, C, unit):
    X, y = blobs(2, 50, 2)
    model = linear(p=p, C=C).fit(X * unit, y)
    assert model.score(X * unit, y) > 0.95
    # With every multiplier at its bound, w is a power of Σ y x.
    pull = C * unit * (2 * y - 1) @ X
    expected = np.sign(pull) * (2 * np.abs(pull) / conjugate(p)) ** (p - 1)
    assert_allclose(model.coef_[0], expected, atol=1e-2 * np.abs(expected).max())


def test_large_units_take_no_longer():
    X, y = blobs(2, 50, 0.5)
    model = linear().fit(X * 1e4, y)
    *_, optimum = convex_solution(X, y, 1e8)
    assert objective_of(model, X * 1e4, y) <= optimum / 1e8 * (1 + 2e-6)
    assert model.n_iter_[0] <= 40


def test_offsets_change_nothing():
    X = np.array([[2000], [2001], [2010], [2011]])
    assert_array_equal(linear().fit(X, [0, 0, 1, 1]).predict(X), [0, 0, 1, 1])
    X, y = noisy_plane(100, 3)
    expected = linear(tol=1e-7).fit(X, y).decision_function(X)
    for form in (np.asarray, sparse.csr_array):
        moved = form(X + np.array([1e8, 0, -1e5]))
        assert_allclose(
            linear(tol=1e-6).fit(moved, y).decision_function(moved), expected, atol=1e-4
        )


def test_an_interval_of_biases_gives_its_midpoint():
    X, y = np.array([[0.0], [1], [3], [7]]), [0, 0, 1, 1]
    ours, theirs = linear(C=1e-3).fit(X, y), svm.SVC(kernel="linear", C=1e-3).fit(X, y)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_attributes_match_libsvm(n_classes):
    X, y = blobs(n_classes, 30, 1.5)
    ours, theirs = linear(tol=1e-9).fit(X, y), svm.SVC(kernel="linear", tol=1e-9).fit(X, y)
    for name in ("coef_", "intercept_", "support_", "n_support_", "dual_coef_", "support_vectors_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-4, err_msg=name)


def test_a_warm_start_saves_steps_and_changes_no_answer():
    X, y = noisy_plane(2000, 10)
    model = linear(warm_start=True).fit(X, y)
    cold = model.n_iter_[0]
    assert model.fit(X, y).n_iter_[0] < cold / 3
    model.set_params(C=3, p=1.5).fit(X[:1500], 1 - y[:1500])
    fresh = linear(C=3, p=1.5).fit(X[:1500], 1 - y[:1500])
    assert_allclose(model.objective_, fresh.objective_, rtol=2e-6)


@pytest.mark.parametrize("seed", range(20))
def test_one_column_warm_from_another_cost(seed):
    # A single weight is always on the kink of the largest-weight penalty.
    X, y = noisy_plane(150, 1, seed)
    X, y = np.tile(X, (2, 1)), np.append(y, np.roll(y, seed % 2))
    model = linear(p=1, C=3, warm_start=True).fit(X, y).set_params(C=1).fit(X, y)
    assert_allclose(model.objective_, linear(p=np.inf).fit(X, y).objective_, rtol=2e-6)


def test_few_rows_with_columns_from_tiny_to_huge():
    X, y = noisy_plane(10, 60)
    X *= np.logspace(-8, 8, 60)
    model = linear().fit(X, y)
    assert_allclose(model.objective_, linear(C=np.inf).fit(X, y).objective_ ** 2 / 2, rtol=1e-5)


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
def test_many_rows_reach_the_optimum(p):
    X, y = noisy_plane(300, 3)
    *_, optimum = convex_solution(X, y, 100, p)
    model = linear(p=p).fit(np.tile(X, (100, 1)), np.tile(y, 100))
    assert objective_of(model, X, y, 100) == pytest.approx(optimum, rel=2e-6)


@pytest.mark.parametrize("p", [1.5, 2, 3, 6])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("C", "unit"), [(1, 1e-10), (1e-20, 1), (1e-8, 1e-3)])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_tiny_cost_points_along_the_difference_of_the_means(p, fit_intercept, C, unit, loss):
    y = np.arange(30) % 2
    X = np.random.default_rng(0).standard_normal((30, 5)) + y[:, None]
    model = SVC(kernel="linear", p=p, C=C, loss=loss, fit_intercept=fit_intercept).fit(X * unit, y)
    # By hand: every row has the same multiplier, so (r / 2) w^(r−1) = α Σ y x.
    force = C * unit * (2 * y - 1) @ X * (1 if loss == "hinge" else 2)
    assert_allclose(model.coef_[0], (2 * force / conjugate(p)) ** (p - 1), rtol=2e-2)


@pytest.mark.parametrize("seed", [3, 6, 10, 17, 20])
def test_p_1_on_nearly_separable_rows_in_large_units(seed):
    generator = np.random.default_rng(seed)
    X = 1e3 * generator.normal(size=(220, 110)) * (generator.random((220, 110)) < 0.04)
    y = generator.integers(2, size=220)
    model = SVC(kernel="linear", p=1, C=100).fit(X, y)
    assert objective_of(model, X, y) <= convex_solution(X, y, 100, 1)[2] * (1 + 2e-6)


@pytest.mark.parametrize("p", [8, 10, 12])
def test_rounding_in_the_scores_is_not_taken_for_a_margin(p):
    # A first step with p near 10 leaves w so small that the scores differ only in their last bit.
    y = np.array([0, 1, 0, 0])
    for seed in range(300):
        X = np.random.default_rng(seed).standard_normal((4, 111))
        model = linear(p=p, loss="squared_hinge").fit(X, y)
        assert objective_of(model, X, y) == pytest.approx(model.objective_[0], rel=1e-6)
