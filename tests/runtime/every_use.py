"""Use pqsvm in many ways, and fail at the first compile. The wheel's test runs this program."""

import itertools
import pickle
import sys
import warnings

import dask.array
import numpy as np
import pandas as pd
from numba.core import event
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pqsvm
from pqsvm.model_selection import GridSearchCV, cross_val_predict

SETTINGS = [
    {},
    *({"kernel": kernel} for kernel in ("linear", "poly", "sigmoid", "laplacian")),
    *({"kernel": kernel, "p": p} for kernel in ("linear", "rbf") for p in (1, 3, np.inf)),
    {"kernel": lambda A, B: A @ B.T},
    {"kernel": "poly", "C": 2, "gamma": 1, "coef0": 1, "tol": np.float32(1e-3)},
    {"C": np.float32(2), "max_iter": np.int32(50), "fit_intercept": np.bool_(False)},
    {"penalty": "l1"},
    {"probability": True},
    {"multiclass": "ovr", "class_weight": "balanced"},
    {"n_landmarks": 8},
    {"loss": "squared_epsilon_insensitive", "epsilon": 0},
]
COMMANDS = [
    "fit iris --target class -o model.pqsvm",
    "predict model.pqsvm iris",
    "validate model.pqsvm iris",
    "show model.pqsvm",
    "fit iris --target class --kernel linear --C 1 --probability --importance -o model.pqsvm",
    "fit concrete --C 1 --gamma 1 --cv 2 -o model.pqsvm",
    "evaluate iris --target class --kernel linear --C 1 --cv loo",
    "compare iris --target class --cv 2",
]


class NotBuilt(BaseException):
    """Not an `Exception`, which a search would take for a failed fit."""


class Refusal(event.Listener):
    def on_start(self, started):
        function, signature = started.data["dispatcher"].py_func, started.data["args"]
        raise NotBuilt(f"{function.__module__}.{function.__name__}{signature}")

    def on_end(self, ended):
        pass


def frozen(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def csr_with(X, change_values, change_indices):
    X = sparse.csr_array(X)
    X.data = change_values(X.data)
    X.indices, X.indptr = change_indices(X.indices), change_indices(X.indptr)
    return X


def strided(array):
    return np.repeat(array, 2, axis=-1)[..., ::2]


def layouts(X):
    for dtype in (np.float64, np.float32):
        own = X.astype(dtype)
        yield from (own, np.asfortranarray(own), strided(own), frozen(own), own[:, :1])
        yield from (pd.DataFrame(own), sparse.csr_matrix(own), sparse.csc_array(own))
        yield csr_with(own, np.asarray, strided)
        yield csr_with(own, strided, np.asarray)
        yield csr_with(own, frozen, frozen)
        yield csr_with(own, np.asarray, np.int64)
    yield from (X.tolist(), X > 0, np.rint(X).astype(np.int64), np.rint(X).astype(np.int8))


def table(n, d, density=1.0, n_classes=3):
    random = np.random.default_rng(n)
    y = np.arange(n) % n_classes
    return (random.normal(size=(n, d)) + y[:, None]) * (random.random((n, d)) < density), y


def models(settings=SETTINGS):
    for kind in (getattr(pqsvm, name) for name in pqsvm.__all__):
        if isinstance(kind, type) and issubclass(kind, BaseEstimator):
            yield from (kind(**own) for own in settings if own.keys() <= kind().get_params().keys())


def fit(model, X, y, others=(), **weights):
    model = clone(model)
    try:
        model.fit(X, y, **weights)
        for rows in (X, *others):
            model.predict(rows)
    except pqsvm.InputError as error:
        # On some of these tables, a ν classifier rightly finds no margin.
        if "nu=" not in str(error):
            raise
    except NotBuilt as error:
        error.add_note(f"in {model} on a {type(X).__name__} of shape {np.shape(X)}")
        raise
    return model


def use_estimators():
    X, y = table(24, 3)
    for model in models():
        plain = not callable(getattr(model, "kernel", None))
        for form in layouts(X) if plain else [X, X.astype(np.float32)]:
            fit(model, form, y)
        others = (X[:1], np.float32(X), sparse.csr_array(X))[: 2 + plain]
        fit(model, X, strided(y // 2), others, sample_weight=frozen(np.float32(y + 1)))
    for model in models([{"kernel": "precomputed"}]):
        for change in (np.float32, np.asfortranarray, frozen, strided):
            fit(model, change(X @ X.T), y)


def use_larger_tables():
    shapes = (3300, 6), (3300, 70), (700, 900, 0.02), (40, 1500), (2500, 50, 0.05)
    for shape, model in itertools.product(shapes, models([{}, {"kernel": "linear"}])):
        X, y = table(*shape, n_classes=2)
        for form in (X, np.float32(X), csr_with(np.float32(X), strided, strided)):
            fit(model, form, y, others=(X, np.float32(X), sparse.csr_array(X)))


def use_searches():
    X, y = table(24, 3)
    for model in models([{"C": 1}, {"C": 1, "kernel": "linear"}, {"C": 1, "gamma": 0.5}]):
        for form in (X, np.float32(X), sparse.csr_array(X)):
            GridSearchCV(model, {"C": [1, 2, 4]}, cv=8).fit(form, y).predict(form)
            cross_val_predict(model, form, y, cv=LeaveOneOut())
        cross_val_predict(make_pipeline(StandardScaler(), model), X, y, cv=LeaveOneOut())


def use_saved_models_and_blocks():
    X, y = table(24, 3, n_classes=2)
    X += y[:, None]  # far enough apart for a ν classifier
    for model in models([{}, {"kernel": "linear"}]):
        pqsvm.save(fit(model, X, y), "saved.pqsvm")
        pqsvm.load("saved.pqsvm").predict(X)
        pickle.loads(pickle.dumps(fit(model, X, y))).predict(X)
    for settings in ({}, {"p": 1}, {"p": 3}, {"loss": "squared_hinge"}):
        model = pqsvm.SVC(kernel="linear", max_iter=10, **settings)
        for form in (np.asfortranarray(X), frozen(np.float32(X))):
            model.fit(dask.array.from_array(form, chunks=12), y)


def use_commands():
    from pqsvm.cli import main

    for command in COMMANDS:
        try:
            main(command.split())
        except SystemExit as ending:
            if ending.code:
                raise


if __name__ == "__main__":
    assert pqsvm.__file__.startswith(sys.argv[1]), pqsvm.__file__
    warnings.simplefilter("ignore")
    event.register("numba:compile", Refusal())
    use_estimators()
    use_larger_tables()
    use_searches()
    use_saved_models_and_blocks()
    use_commands()
