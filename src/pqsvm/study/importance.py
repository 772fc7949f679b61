"""How much worse held-out predictions get when one column's values are shuffled among the rows."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pqsvm.metrics import Estimate
from pqsvm.metrics.inputs import unit_codes
from pqsvm.metrics.intervals import jackknife
from pqsvm.study.answering import class_scores
from pqsvm.study.class_verdicts import balancing_weights
from pqsvm.study.examples import Examples
from pqsvm.study.protocol import Protocol
from pqsvm.study.swapping import WIDE, can_exchange_terms, outputs, swapped_outputs
from pqsvm.tables import limits
from pqsvm.tables.schema import Schema
from pqsvm.tables.table_model import TableModel

MOST_SHUFFLES = 10
# The noise of shuffling falls with rows × shuffles, and is about half a point at this many.
_ENOUGH_DRAWS = 5_000
# Rows × columns²: the cells that the predictions read in one shuffle of every column.
_FEW_SECONDS, _SOME_MINUTES = 3 * 10**9, 2 * 10**11


class Importance(NamedTuple):
    """The balanced accuracy, or the R², that is lost without a column."""

    column: str
    loss: Estimate


def check_size(protocol: Protocol) -> None:
    """Refuse a table whose columns are too many to shuffle one by one."""
    n_rows, n_columns = len(protocol.tested) * len(protocol.folds.of_row), _width(protocol.judged)
    advice = "With --kernel linear, the table of weights needs no --importance."
    limits.check(n_rows * n_columns**2, _SOME_MINUTES, "rows × columns² for --importance", advice)
    limits.check(n_rows * n_columns, limits.CELLS, "cells for --importance", advice)


def shuffling_effects(
    model: TableModel, test: Examples, pool: Examples, random: np.random.Generator
) -> np.ndarray:
    """Return (rows, columns, 2): how far each row's error grows, and how far its scores move.

    The new values come from random rows of `pool`, since a fold may hold only one row.
    """
    read = WIDE if can_exchange_terms(model, MOST_SHUFFLES * len(test)) else _width(pool)
    wanted = min(_ENOUGH_DRAWS // len(pool), _FEW_SECONDS // (len(pool) * _width(pool) * read))
    n_shuffles = int(np.clip(wanted, 1, MOST_SHUFFLES))
    donors = [random.permutation(len(pool))[: len(test)] for _ in range(n_shuffles)]
    features, given = (_dense_features(model, X) for X in (test.X, pool.X[np.concatenate(donors)]))
    before = _errors_and_scores(model, outputs(model, features), test.y)
    features, truth = np.tile(features, (n_shuffles, 1)), np.tile(test.y, n_shuffles)
    effects = np.empty((len(test), _width(test), 2))
    for column, swapped in enumerate(swapped_outputs(model, features, given)):
        errors, scores = _errors_and_scores(model, swapped, truth)
        effects[:, column, 0] = errors.reshape(n_shuffles, -1).mean(axis=0) - before[0]
        moves = scores.reshape(n_shuffles, len(test), -1) - before[1]
        effects[:, column, 1] = np.abs(moves).mean(axis=(0, 2))
    return effects


def importances(test: Examples, effects: np.ndarray) -> list[Importance]:
    """Return the columns of (repeats, rows, columns, 2) effects, the most important first."""
    errors, moves = effects.mean(axis=0).transpose(2, 1, 0)
    weights = 1 / (test.y.var() or np.nan) if test.is_regression else balancing_weights(test.y)
    units = unit_codes(test.groups, len(test))
    losses = [jackknife(np.positive, [own * weights], units, 0.95) for own in errors]
    # Where the classes lie far apart no label may change, but the scores still tell.
    order = np.lexsort([-moves.mean(axis=1), [-round(loss.value, 12) for loss in losses]])
    names = column_names(test.schema)
    return [Importance(names[column], losses[column]) for column in order]


def column_names(schema: Schema) -> list[str]:
    """Return the names of the original columns; a LIBSVM file's are its indices."""
    return schema.names or [str(index) for index in range(schema.sparse_width)]


def _width(examples: Examples) -> int:
    return examples.X.shape[1]


def _dense_features(model: TableModel, X: np.ndarray) -> np.ndarray:
    features = model.preprocessor.transform(X)
    return features.toarray() if sparse.issparse(features) else features


def _errors_and_scores(
    model: TableModel, output: np.ndarray, truth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    if model.is_regression:
        return (output - truth) ** 2, output[:, None]
    scores = class_scores(output)
    return 1.0 * (model.estimator.classes_[scores.argmax(axis=1)] != truth), scores
