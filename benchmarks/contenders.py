"""The calls that are timed, and the one judge of their results."""

from functools import partial

import numpy as np
from sklearn import model_selection, svm
from sklearn.base import clone, is_outlier_detector, is_regressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pqsvm
from benchmarks.timing import Contender

PEER_CACHE = 2000  # megabytes
JUDGED_ROWS = 1000


def libsvm(name="SVC", **parameters):
    return getattr(svm, name)(cache_size=PEER_CACHE, **parameters)


def conjugate(p):
    return np.inf if p == 1 else 1.0 if p == np.inf else p / (p - 1)


def linear_objective(X, y, coef, intercept, C, p=2, squared=False, epsilon=None):
    """A regression's if there is an `epsilon`; else summed over the one-against-rest machines."""
    scores, r = X @ coef.T + intercept, conjugate(p)
    if epsilon is None:
        classes = np.unique(y)
        signs = np.where(y[:, None] == classes[len(classes) == 2 :], 1.0, -1.0)
        shortfall = np.maximum(0, 1 - signs * scores)
    else:
        shortfall = np.maximum(0, np.abs(y[:, None] - scores) - epsilon)
    size = np.abs(coef).max(axis=1).sum() if r == np.inf else (np.abs(coef) ** r).sum()
    return size / 2 + C * (shortfall ** (1 + squared)).sum()


def fitting(name, make, data, objective=None, dtype=np.float64):
    """`make` builds the model in the child, where a peer's threads may safely start."""
    X, y, X_test, y_test = data

    def prepare():
        model, given = make(), X.astype(dtype, copy=False)
        return lambda: model.fit(given, y)

    def judge(model):
        rows, truth = X_test[:JUDGED_ROWS].astype(dtype), y_test[:JUDGED_ROWS]
        if is_outlier_detector(model):
            return {"inliers": np.mean(model.predict(rows) == 1)}
        figures = {"r2" if is_regressor(model) else "accuracy": model.score(rows, truth)}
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


def one_dal(name="SVC", **parameters):
    import sklearnex.svm

    return getattr(sklearnex.svm, name)(cache_size=PEER_CACHE, **parameters)


def kernel_fits(data, name="SVC", **parameters):
    """Our fit and its peers', the usually fastest first. oneDAL has no one-class machine."""
    ours = fitting("pqsvm", partial(getattr(pqsvm, name), **parameters), data)
    peers = [
        fitting(label, partial(one_dal, name, **parameters), data, dtype=dtype)
        for label, dtype in (("oneDAL32", np.float32), ("oneDAL", np.float64))
        if name != "OneClassSVM"
    ]
    return ours, [*peers, fitting("LIBSVM", partial(libsvm, name, **parameters), data)]


def selecting(call, data, piped=False, name="SVC", **parameters):
    """The same call in our module around our estimator, and in scikit-learn's around its own."""

    def contender(label, module, model, **extra):
        model = make_pipeline(StandardScaler(), model) if piped else model

        def prepare():
            # Starting scikit-learn's worker processes is not timed.
            module.cross_val_score(svm.SVC(), np.eye(16), np.arange(16) % 2, cv=8, **extra)
            return lambda: call(module, model, *data[:2], **extra)

        return Contender(label, prepare, lambda score: {"score": score})

    ours = contender("pqsvm", pqsvm.model_selection, getattr(pqsvm, name)(**parameters))
    return ours, [contender("LIBSVM", model_selection, libsvm(name, **parameters), n_jobs=2)]


def grid_search(module, model, X, y, **extra):
    """Nine values of C, and for the RBF kernel three of gamma."""
    prefix = "svc__" if hasattr(model, "steps") else ""
    grid = {f"{prefix}C": 2.0 ** np.arange(-3, 6)}
    if model.get_params()[f"{prefix}kernel"] == "rbf":
        grid[f"{prefix}gamma"] = np.array([0.25, 1, 4]) / X.shape[1]
    return module.GridSearchCV(model, grid, **extra).fit(X, y).best_score_


def rehline(C, n_classes):
    from rehline import plq_Ridge_Classifier

    several = {"multi_class": "ovr", "n_jobs": 2} if n_classes > 2 else {}
    return plq_Ridge_Classifier(loss={"name": "svm"}, C=C, **several)


def convex_fits(data, C, p, epsilon=None):
    """Our linear fit of two classes, or with an `epsilon` of a regression, and general solvers'."""
    model = pqsvm.SVC if epsilon is None else partial(pqsvm.SVR, epsilon=epsilon)
    judged = {"C": C, "p": p, "epsilon": epsilon}
    solvers = ["CLARABEL", "HIGHS"] if p in (1, np.inf) else ["CLARABEL"]
    ours = fitting("pqsvm", partial(model, kernel="linear", C=C, p=p), data, judged)
    return ours, [_convex(solver, data, **judged) for solver in solvers]


def _convex(solver, data, C, p, epsilon):
    """Only the solver's own time counts."""
    X, y = data[:2]

    def prepare():
        import cvxpy as cp

        w, b, r = cp.Variable(X.shape[1]), cp.Variable(), conjugate(p)
        size = cp.norm(w, r) if r in (1, np.inf) else cp.sum(cp.power(cp.abs(w), r))
        # Written with `pos`, the problem comes back from HiGHS with a wrong answer.
        slack = cp.Variable(len(y), nonneg=True)
        if epsilon is None:
            margins = [cp.multiply(2.0 * y - 1, X @ w + b) >= 1 - slack]
        else:
            margins = [sign * (X @ w + b - y) <= epsilon + slack for sign in (1, -1)]
        problem = cp.Problem(cp.Minimize(size / 2 + C * cp.sum(slack)), margins)
        problem.get_problem_data(solver)

        def solve():
            problem.solve(solver, warm_start=False)
            return problem.solver_stats.solve_time, w.value, b.value

        return solve

    def judge(result):
        seconds, w, b = result
        objective = linear_objective(X, y, w[None], b, C, p, epsilon=epsilon)
        return {"seconds": seconds, "objective": objective, "claims_optimum": True}

    return Contender(solver.title(), prepare, judge)


def by_columns(model, code, data):
    """One binary fit for each column of a code."""
    X, y = data[:2]
    signs = code[np.searchsorted(np.unique(y), y)].T
    return Contender(
        "LIBSVM", lambda: lambda: [clone(model).fit(X[s != 0], s[s != 0]) for s in signs]
    )
