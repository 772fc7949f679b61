"""The calls that are timed, and the one judge of their results."""

from functools import partial

import numpy as np
from sklearn import svm
from sklearn.base import clone

from benchmarks.timing import Contender

libsvm = partial(svm.SVC, cache_size=2000)


def conjugate(p):
    return np.inf if p == 1 else 1.0 if p == np.inf else p / (p - 1)


def linear_objective(X, y, coef, intercept, C, p=2, squared=False):
    """Summed over the one-against-rest machines."""
    classes, r = np.unique(y), conjugate(p)
    signs = np.where(y[:, None] == classes[len(classes) == 2 :], 1.0, -1.0)
    shortfall = np.maximum(0, 1 - signs * (X @ coef.T + intercept))
    size = np.abs(coef).max(axis=1).sum() if r == np.inf else (np.abs(coef) ** r).sum()
    return size / 2 + C * (shortfall ** (1 + squared)).sum()


def fitting(name, make, data, objective=None, dtype=np.float64):
    """`make` builds the model in the child, where a peer's threads may safely start."""
    X, y, X_test, y_test = data

    def prepare():
        model, given = make(), X.astype(dtype, copy=False)
        return lambda: model.fit(given, y)

    def judge(model):
        figures = {"accuracy": np.mean(model.predict(X_test[:1000].astype(dtype)) == y_test[:1000])}
        if objective is not None:
            coef = np.atleast_2d(model.coef_)
            figures["objective"] = linear_objective(X, y, coef, model.intercept_, **objective)
        return figures

    return Contender(name, prepare, judge)


def predicting(name, make, data, rows, dtype):
    X, y, X_test, y_test = data

    def prepare():
        model, given = make().fit(X.astype(dtype), y), X_test[:rows].astype(dtype)
        return lambda: model.predict(given)

    return Contender(name, prepare, lambda labels: {"accuracy": np.mean(labels == y_test[:rows])})


def one_dal(**parameters):
    from sklearnex.svm import SVC

    return SVC(cache_size=2000, **parameters)


def rehline(C, n_classes):
    from rehline import plq_Ridge_Classifier

    several = {"multi_class": "ovr", "n_jobs": 2} if n_classes > 2 else {}
    return plq_Ridge_Classifier(loss={"name": "svm"}, C=C, **several)


def convex(solver, data, C, p):
    """A general solver on the two-class problem. Only the solver's own time counts."""
    X, y = data[:2]

    def prepare():
        import cvxpy as cp

        w, b, r = cp.Variable(X.shape[1]), cp.Variable(), conjugate(p)
        size = cp.norm(w, r) if r in (1, np.inf) else cp.sum(cp.power(cp.abs(w), r))
        # Written with `pos`, the problem comes back from HiGHS with a wrong answer.
        slack = cp.Variable(len(y), nonneg=True)
        margins = [cp.multiply(2.0 * y - 1, X @ w + b) >= 1 - slack]
        problem = cp.Problem(cp.Minimize(size / 2 + C * cp.sum(slack)), margins)
        problem.get_problem_data(solver)

        def solve():
            problem.solve(solver, warm_start=False)
            return problem.solver_stats.solve_time, w.value, b.value

        return solve

    def judge(result):
        seconds, w, b = result
        objective = linear_objective(X, y, w[None], b, C, p)
        return {"seconds": seconds, "objective": objective, "claims_optimum": True}

    return Contender(solver.title(), prepare, judge)


def by_columns(model, code, data):
    """One binary fit for each column of a code."""
    X, y = data[:2]
    signs = code[np.searchsorted(np.unique(y), y)].T
    return Contender(
        "LIBSVM", lambda: lambda: [clone(model).fit(X[s != 0], s[s != 0]) for s in signs]
    )
