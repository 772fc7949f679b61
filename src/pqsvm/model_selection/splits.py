"""The folds of a cross-validation, and each fold's own preprocessed features."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import BaseCrossValidator, LeaveOneOut
from sklearn.preprocessing import StandardScaler
from sklearn.utils import _safe_indexing

from pqsvm.estimators.inputs import checked_features, function_input
from pqsvm.model.fitted import Rows, row_count
from pqsvm.model_selection.handover import users_step


class Splits:
    """`rows[starts[k]:starts[k + 1]]` are fold k's test rows; training rows may come last."""

    def __init__(
        self, cv: BaseCrossValidator, X: Any, y: Any, groups: Any, score_train: bool
    ) -> None:
        n_rows = row_count(X)
        self.n_rows, self.score_train = n_rows, score_train
        self.leaves_one_out = type(cv) is LeaveOneOut and not score_train and n_rows > 1
        if self.leaves_one_out:
            # Its training rows are made when needed: together they would be n² numbers.
            self.size, self.rows, self.starts = n_rows, np.arange(n_rows), np.arange(n_rows + 1)
            return
        everything = np.arange(n_rows)
        pairs = list(cv.split(X, y, groups))
        self._train = [everything[np.asarray(train)] for train, _ in pairs]
        scored = [everything[np.asarray(test)] for _, test in pairs] + self._train * score_train
        self.size, self.rows = len(pairs), np.concatenate(scored)
        self.starts = np.cumsum([0, *map(len, scored)])

    def train(self, fold: int) -> np.ndarray:
        if self.leaves_one_out:
            return np.concatenate([self.rows[:fold], self.rows[fold + 1 :]])
        return self._train[fold]

    def test(self, fold: int) -> np.ndarray:
        return self.rows[self.starts[fold] : self.starts[fold + 1]]

    def places(self, fold: int) -> np.ndarray:
        """Where in `rows` the rows that this fold scores are."""
        places = np.arange(self.starts[fold], self.starts[fold + 1])
        if not self.score_train:
            return places
        own = self.size + fold
        return np.concatenate([places, np.arange(self.starts[own], self.starts[own + 1])])


class FoldRows(NamedTuple):
    train: Rows
    scored: Rows


def as_input(X: Any, for_function: bool) -> Rows:
    """X as an estimator would take it, for a user's kernel function or for a formula."""
    check = function_input if for_function else checked_features
    return check(_Holder(), X, reset=True)


class _Holder(BaseEstimator):
    """Takes the attributes that a check of X sets."""


def is_plain_scaler(steps: list[BaseEstimator], X: Any) -> bool:
    return (
        len(steps) == 1
        and type(steps[0]) is StandardScaler
        and steps[0].with_mean is True
        and steps[0].with_std is True
        and (type(X) is np.ndarray or (hasattr(X, "columns") and not hasattr(X, "sparse")))
    )


def standardised(X: np.ndarray, train: np.ndarray, scored: np.ndarray) -> FoldRows:
    """What `StandardScaler` gives, without its checks, which cost more than a small fit."""
    own = X.take(train, axis=0).astype(np.float64, copy=False)
    shares = np.full(len(train), 1.0 / len(train))
    origin = own[0].copy()
    own -= origin
    offset = shares @ own
    own -= offset
    deviation = np.sqrt(shares @ (own * own))
    # A column that varies only by its rounding is constant.
    deviation[deviation <= len(train) * 2.3e-16 * np.abs(origin)] = 1.0
    own /= deviation
    return FoldRows(own, (X.take(scored, axis=0) - origin - offset) / deviation)


@users_step()
def transformed(
    steps: list[BaseEstimator],
    X: Any,
    y: Any,
    train: np.ndarray,
    scored: np.ndarray,
    for_function: bool,
) -> FoldRows:
    """Fit the steps on the training rows alone."""
    own, other, labels = (
        _safe_indexing(X, train),
        _safe_indexing(X, scored),
        None if y is None else _safe_indexing(y, train),
    )
    for step in map(clone, steps):
        if hasattr(step, "fit_transform"):
            own = step.fit_transform(own, labels)
        else:
            own = step.fit(own, labels).transform(own)
        other = step.transform(other)
    return FoldRows(as_input(own, for_function), as_input(other, for_function))
