import cvxpy as cp
import numpy as np
import pytest
from helpers import noisy_plane, penalty
from sklearn.metrics.pairwise import rbf_kernel

from pqsvm import SVC


def violations(model, X, y):
    return (2 * y - 1) * (model.decision_function(X) + model.bias_shift_) < 1 - 1e-6


def size_of(model):
    if model.kernel == "linear":
        return penalty(model.coef_[0], model.p)
    dual = model.dual_coef_[0]
    if model.p != 2 or len(dual) == 0:
        return penalty(np.append(dual, 0), model.p)
    return dual @ rbf_kernel(model.support_vectors_, gamma=model.gamma) @ dual / 2


def test_an_outlier_is_given_up_by_hand():
    # Without the last row the margin is between 1 and 3, so w = 1; that row then costs C.
    model = SVC(kernel="linear", loss="zero_one", C=2).fit(
        [[0], [1], [3], [4], [5], [50]], [0, 0, 1, 1, 1, 0]
    )
    assert (model.coef_[0, 0], model.intercept_[0]) == pytest.approx((1, -2), abs=1e-4)
    assert model.objective_[0] == pytest.approx(2.5, rel=1e-4)
    assert np.isnan(model.duality_gap_[0])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("n", "within"), [(30, 1.05), (7, 1.0001)])
def test_the_search_is_near_the_integer_programs_optimum(seed, n, within):
    X, y = noisy_plane(n, 3, seed)
    w, b, given_up = cp.Variable(3), cp.Variable(), cp.Variable(n, boolean=True)
    constraints = [cp.multiply(2 * y - 1, X @ w + b) >= 1 - 300 * given_up]
    optimum = cp.Problem(cp.Minimize(cp.norm1(w) / 2 + cp.sum(given_up)), constraints).solve(
        cp.SCIPY
    )
    model = SVC(kernel="linear", p=np.inf, loss="zero_one").fit(X, y)
    assert size_of(model) + violations(model, X, y).sum() <= within * optimum


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
def test_the_search_is_never_worse_than_the_hinge(kernel, p):
    X, y = noisy_plane(40, 3)
    weights = 1.0 + np.arange(40) % 2
    hinge, searched = (
        SVC(kernel=kernel, gamma=0.3, p=p, q=np.inf, C=3, loss=loss).fit(X, y, weights)
        for loss in ("hinge", "zero_one")
    )
    values = [size_of(model) + 3 * weights @ violations(model, X, y) for model in (hinge, searched)]
    assert values[1] < values[0]
    assert searched.objective_[0] == pytest.approx(values[1], rel=1e-6)
