"""Small jobs that between them call every `entry` function with every signature that users can.

The tests name any function or signature that these miss. To add one, add the smallest job that
takes its route. Keep the linear solver's jobs first and the kernel solver's last.
"""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import LeaveOneOut

from pqsvm import SVC, LinearSVC, NuSVR
from pqsvm.model_selection import GridSearchCV, cross_val_score
from pqsvm.runtime.sharing import BOARD_SIZE, assist

Table = tuple[Any, np.ndarray]


def _tables(n: int, d: int, density: float = 1.0, n_classes: int = 2) -> Iterator[Table]:
    """One table in each form that the solvers take as it is."""
    random = np.random.default_rng(0)
    y = np.arange(n) % n_classes
    X = (random.normal(size=(n, d)) + y[:, None]) * (random.random((n, d)) < density)
    for dtype in (np.float64, np.float32):
        yield X.astype(dtype), y
        yield sparse.csr_array(X.astype(dtype)), y


def _fit(model: BaseEstimator, *shape: Any) -> None:
    for X, y in _tables(*shape):
        fitted = clone(model).fit(X, y)
        for rows in (X.astype(np.float64), X.astype(np.float32), X[:1]):
            fitted.predict(rows)


def _fit_precomputed(n: int) -> None:
    for X, y in _tables(n, 3):
        if isinstance(X, np.ndarray):
            matrix = X @ X.T
            SVC(kernel="precomputed", cache_size=20).fit(matrix, y).predict(matrix)


def _tune(model: BaseEstimator, *shape: Any) -> None:
    for X, y in _tables(*shape):
        GridSearchCV(model, {"C": [0.1, 1.0, 10.0]}, cv=8).fit(X, y)
        cross_val_score(model, X, y, cv=LeaveOneOut())


def _fit_on_blocks(model: BaseEstimator) -> None:
    if find_spec("dask") is None:
        return
    import dask.array

    for X, y in _tables(20, 2):
        if isinstance(X, np.ndarray):
            with dask.config.set(scheduler="synchronous"):
                clone(model).fit(dask.array.from_array(X), y)


WORKLOADS: list[Callable[[], object]] = [
    partial(_fit, SVC(kernel="linear"), 30, 3, 1.0, 3),
    partial(_fit, NuSVR(kernel="linear"), 30, 3),
    partial(_fit, LinearSVC(), 400, 300, 0.05),
    partial(_fit, LinearSVC(penalty="l1"), 400, 300, 0.05),
    partial(_fit, SVC(kernel="linear", p=3, max_iter=20), 400, 400, 0.05),
    partial(_fit, LinearSVC(), 4000, 60, 0.05),
    partial(_fit, LinearSVC(), 800, 70),
    partial(assist, np.zeros((0, BOARD_SIZE), np.int64)),  # a fit needs it only with a spare core
    partial(_tune, SVC(kernel="linear"), 24, 3, 1.0, 3),
    partial(_fit_on_blocks, SVC(kernel="linear", max_iter=5)),
    partial(_fit, SVC(cache_size=20), 3500, 250),
    partial(_fit, SVC(), 3500, 3),
    partial(_fit, SVC(n_landmarks=10), 40, 3),
    partial(_fit, SVC(p=3), 30, 3),
    partial(_fit, SVC(), 60, 2000, 0.005),
    partial(_fit, SVC(), 3500, 2000, 0.002),
    partial(_fit, SVC(), 300, 60, 1.0, 3),
    partial(_fit_precomputed, 30),
    partial(_fit_precomputed, 4100),
    partial(_tune, SVC(gamma=0.5), 24, 3, 1.0, 3),
    partial(_fit, SVC(), 30, 3, 1.0, 3),
]
