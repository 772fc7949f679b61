"""Each short cut of the linear solver is taken, and changes the work but not the answer."""

import numpy as np
import pytest
from linear_problems import noisy_line, problem_of, solve, sparse_line
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from pqsvm import SVC
from pqsvm.solvers.batch import GAP, ITERATIONS, OBJECTIVE, SOLVED, STATUS
from pqsvm.solvers.linear import routes, workspace
from pqsvm.solvers.linear.compact import compact
from pqsvm.solvers.linear.solver import Solver
from pqsvm.solvers.linear.starts import sample


@pytest.fixture
def finish(monkeypatch):
    """Solves, and returns the report and the Newton steps that were taken on the whole problem."""
    newton, calls = Solver.newton, []

    def counted(solver, problems, first, end, costs, powers, solutions):
        newton(solver, problems, first, end, costs, powers, solutions)
        calls.append((len(problems.rows), solver.X.shape[1], solutions.report[0, 0, ITERATIONS]))

    def run(X, problem, C, r, **options):
        calls.clear()
        report = solve(X, problem, C, r, **options).report[0, 0]
        assert report[STATUS] == SOLVED
        return report, sum(steps for *shape, steps in calls if tuple(shape) == X.shape)

    monkeypatch.setattr(Solver, "newton", counted)
    return run


def assert_same_optimum(report, plain):
    assert report[OBJECTIVE] == pytest.approx(plain[OBJECTIVE], rel=2e-6)


@pytest.mark.parametrize(
    ("route", "data", "r", "squared"),
    [
        ("on_merged_columns", lambda: noisy_line(30, 2000), np.inf, False),
        ("on_few_columns", lambda: noisy_line(60, 2000), 1, False),
        ("by_dual_descent", lambda: sparse_line(400, 600), 2, False),
        ("by_dual_descent", lambda: sparse_line(400, 600), 2, True),
        ("by_primal_descent", lambda: sparse_line(400, 600), 1, True),
        ("by_alternation", lambda: sparse_line(400, 600), 1.5, True),
    ],
)
def test_a_route_leaves_few_newton_steps(route, data, r, squared, finish, monkeypatch):
    X, y = data()
    problem, choose, chosen = problem_of("classifier", y), routes.choose_route, []
    monkeypatch.setattr(routes, "choose_route", lambda *all: chosen.append(choose(*all)))
    plain, plain_steps = finish(X, problem, 0.1, r, squared=squared)
    monkeypatch.setattr(routes, "choose_route", choose)
    report, steps = finish(X, problem, 0.1, r, squared=squared)
    assert chosen[0].__name__ == route and steps <= plain_steps / 3
    assert_same_optimum(report, plain)


@pytest.mark.parametrize("kind", ["classifier", "regression", "nu classifier", "one class"])
def test_the_row_space_leaves_few_newton_steps(kind, finish, monkeypatch):
    X, y = noisy_line(30, 1200)
    X, problem = X * np.logspace(-2, 0, 1200) + 1, problem_of(kind, y)
    report, steps = finish(X, problem, 1, 2)
    monkeypatch.setattr(routes, "WIDE_FOR_SPAN", np.inf)
    plain, plain_steps = finish(X, problem, 1, 2)
    assert steps <= plain_steps / 3
    assert_same_optimum(report, plain)


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_small_sparse_pairs_are_solved_on_their_own_columns(p, monkeypatch):
    X = sparse.random_array((60, 900), density=0.03, format="csr", random_state=0)
    y, newton, widths = np.arange(60) % 12, Solver.newton, []

    def measured(solver, *arguments):
        widths.append(solver.X.shape[1])
        newton(solver, *arguments)

    monkeypatch.setattr(Solver, "newton", measured)
    model = SVC(kernel="linear", p=p).fit(X, y)
    assert max(widths) < 300
    dense = SVC(kernel="linear", p=p).fit(X.toarray(), y)
    assert_allclose(model.objective_, dense.objective_, rtol=2e-6)
    assert p != 2 or np.abs(model.coef_ - dense.coef_).max() < 1e-2


def far_and_sorted(X, y):
    """Heavy tails, a large offset, one far row, and the classes one after the other."""
    X = X / np.random.default_rng(1).chisquare(4, (len(X), 1)) ** 0.5 + 1e4
    X[0] += 300
    return X[np.argsort(y)], np.sort(y)


@pytest.mark.parametrize(
    ("kind", "squared"), [("classifier", False), ("classifier", True), ("regression", False)]
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rough_descent_leaves_few_newton_steps(kind, squared, dtype, finish, monkeypatch):
    X, y = far_and_sorted(*noisy_line(300, 900))
    X, problem = X.astype(dtype), problem_of(kind, y)
    report, steps = finish(X, problem, 1, 2, squared=squared)
    monkeypatch.setattr(routes, "LEAST_ROUNDED_COLUMNS", np.inf)
    plain, plain_steps = finish(X, problem, 1, 2, squared=squared)
    assert steps < 0.7 * plain_steps
    assert_same_optimum(report, plain)


@pytest.mark.parametrize(("unit", "C"), [(1e-30, 1e60), (1e30, 1e-60), (1, 1e-40), (1e3, 1e9)])
def test_rough_descent_does_no_harm_beyond_float32(unit, C, finish, monkeypatch):
    X, y = noisy_line(600, 100)
    problem = problem_of("classifier", X[:, 0] if C == 1e9 else y)
    report, _ = finish(X * unit, problem, C, 2)
    monkeypatch.setattr(routes, "LEAST_ROUNDED_COLUMNS", np.inf)
    assert_same_optimum(report, finish(X * unit, problem, C, 2)[0])


def test_a_sample_saves_steps_on_many_rows(finish, monkeypatch):
    X, _ = noisy_line(20_000, 5)
    problem = problem_of("classifier", X[:, 0] + 0.1 * X[::-1, 1] - 1)
    report, steps = finish(X, problem, 1, 2, squared=True)
    monkeypatch.setattr(sample, "LEAST_ROWS", (10**9, 10**9))
    plain, plain_steps = finish(X, problem, 1, 2, squared=True)
    assert steps < 0.7 * plain_steps
    assert_same_optimum(report, plain)


def test_pivots_end_at_the_exact_optimum(monkeypatch):
    # Newton steps stop once the gap is under tol², so a gap at rounding shows that none was needed.
    X, y = noisy_line(600, 30)
    problem, costs = problem_of("classifier", y), [1, 1.2, 1.5]
    found = solve(X, problem, costs, 2, tol=0.03).report[1:, 0]
    monkeypatch.setattr(workspace, "LARGEST_BASIS", 0)
    monkeypatch.setattr(workspace, "FEW_ROWS", 0)  # so that the last workspace is not used again
    plain = solve(X, problem, costs, 2, tol=0.03).report[1:, 0]
    assert found[:, GAP].max() < 1e-11 and plain[:, GAP].min() > 1e-8
    assert_allclose(found[:, OBJECTIVE], plain[:, OBJECTIVE], rtol=1e-3)


def test_a_solution_with_no_bounded_multiplier_serves_a_larger_cost():
    X, _ = noisy_line(40, 30)
    problem = problem_of("classifier", X[:, 0])
    found = solve(X, problem, [100, 1000], 2)
    assert_array_equal(found.report[0, 0, ITERATIONS], found.report[1, 0, ITERATIONS])
    assert_allclose(found.coef[1], solve(X, problem, 1000, 2).coef[0], atol=1e-6)


def one_hot(n, sizes):
    generator = np.random.default_rng(0)
    X = np.hstack([np.eye(size)[generator.zipf(1.4, n) % size] for size in sizes])
    signal = X @ generator.standard_normal(X.shape[1]) + generator.standard_normal(n)
    return (X - X.mean(axis=0)) / (X.std(axis=0) + 0.01), signal - np.median(signal)


@pytest.mark.parametrize("squared", [False, True])
def test_a_tall_one_hot_table_is_compressed_and_factored(squared):
    X, y = one_hot(4000, [3, 10, 40, 100, 150])
    report = solve(X, problem_of("classifier", y), 1, 2, squared=squared).report[0, 0]
    assert compact(X, True).X.nnz < X.size / 20
    # Coordinate descent takes thousands of passes here.
    assert report[STATUS] == SOLVED and report[ITERATIONS] < 200


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("r", [2, 3])
def test_kept_row_products_change_no_step(form, r, monkeypatch):
    X, y = noisy_line(90, 250)
    X, problem = form(X * (X > 0) * np.logspace(-1, 1, 250)), problem_of("regression", y)
    # With `max_iter` there is no other start, and with little room no products are kept.
    kept, afresh = (
        solve(X, problem, 0.01, r, max_iter=500, room=room).report[0, 0] for room in (np.inf, 9e3)
    )
    assert kept[STATUS] == SOLVED and abs(kept[ITERATIONS] - afresh[ITERATIONS]) <= 3
    assert_same_optimum(kept, afresh)


@pytest.mark.parametrize(
    ("data", "r"),
    [
        (lambda: noisy_line(70_000, 4), 2),
        (lambda: noisy_line(5000, 60), 3),
        (lambda: noisy_line(1200, 400), 2),
        (lambda: one_hot(20_000, [3, 10, 40]), 2),
    ],
    ids=["tall", "middling", "wide", "one-hot"],
)
def test_threads_that_share_one_machine_change_no_bit(data, r):
    X, y = data()
    alone, shared = (solve(X, problem_of("classifier", y), 1, r, n_jobs=k) for k in (1, 3))
    assert alone.report[0, 0, STATUS] == SOLVED
    for own, other in zip(alone, shared, strict=True):
        assert_array_equal(own, other)


@pytest.mark.parametrize("p", [2, 3])
def test_unequal_classes_give_the_same_bits_on_any_number_of_threads(p):
    # The small pairs have too few rows for a matrix on the columns' side, and the large ones not.
    y = np.repeat(np.arange(6), [15, 20, 25, 30, 200, 300])
    X = noisy_line(len(y), 120)[0] + 0.2 * y[:, None]
    alone, shared = (SVC(kernel="linear", p=p, n_jobs=k).fit(X, y) for k in (1, 8))
    assert_array_equal(alone.coef_, shared.coef_)
    assert_array_equal(alone.dual_coef_, shared.dual_coef_)
