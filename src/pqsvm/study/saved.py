"""Treating any saved model as a table model, also one that was saved from Python."""

from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.pipeline import Pipeline

from pqsvm.tables.preprocessing import Preprocessor
from pqsvm.tables.schema import NumberColumn, Schema
from pqsvm.tables.table import Table, cell_text
from pqsvm.tables.table_model import TableModel
from pqsvm.tables.text import counted

Saved: TypeAlias = TableModel | BaseEstimator
Matrix: TypeAlias = np.ndarray | sparse.csr_matrix


class FromPython:
    """An estimator or a pipeline that answers as a table model's does, in places of labels."""

    def __init__(self, model: BaseEstimator, first_index: int) -> None:
        self.model, self.first_index = model, first_index
        # A one-class model has no `classes_`: it calls outliers −1 and the rest 1.
        self.labels = np.array([] if is_regressor(model) else getattr(model, "classes_", [-1, 1]))
        self.classes_ = np.arange(len(self.labels))

    def predict(self, X: Matrix) -> np.ndarray:
        predicted = self.model.predict(self._input(X))
        return self.labels.searchsorted(predicted) if len(self.labels) else predicted

    def decision_function(self, X: Matrix) -> np.ndarray:
        return self.model.decision_function(self._input(X))

    @property
    def predict_proba(self) -> Callable[[Matrix], np.ndarray]:
        """Like the model's own method, this is absent without probabilities."""
        method = self.model.predict_proba
        return lambda X: method(self._input(X))

    def _input(self, X: Matrix) -> Any:
        X = X[:, self.first_index :] if self.first_index else X
        if sparse.issparse(X) or not columns_of(self.model):
            return X
        import pandas as pd

        return pd.DataFrame(X, columns=columns_of(self.model))


def machine_of(model: Saved) -> Any:
    """Return the pqsvm estimator inside any saved model."""
    inner = model.estimator if isinstance(model, TableModel) else model
    inner = inner.model if isinstance(inner, FromPython) else inner
    return inner[-1] if isinstance(inner, Pipeline) else inner


def columns_of(model: Saved) -> list[str]:
    """Return the names of the columns that a saved model reads, if it knows them."""
    if isinstance(model, TableModel):
        return model.schema.names
    return list(getattr(model, "feature_names_in_", []))


def as_table_model(model: Saved) -> TableModel:
    """Return a saved model for describing it. Features without names are numbered from 0."""
    if isinstance(model, TableModel):
        return model
    return _wrapped(model, columns_of(model))


def for_table(
    model: Saved, table: Table, skipped: Collection[str], index_base: int | None
) -> tuple[TableModel, list[str]]:
    """Return a saved model that reads this table, and notes on how its columns were matched."""
    if isinstance(model, TableModel):
        return model, []
    n_features = model.n_features_in_
    if table.sparse is not None:
        first = _first_index(table, n_features, index_base)
        note = f"Index {first} was taken as the model's first feature."
        return _wrapped(model, [], first), [note]
    names = columns_of(model) or [name for name in table.columns if name not in skipped]
    if len(names) != n_features:
        raise ValueError(
            f"The model has {n_features} features without names, but {table.source} has "
            f"{counted(len(names), 'column')}. Name the others with --keep or --ignore."
        )
    wrapped = _wrapped(model, names)
    for row, column in np.argwhere(np.isnan(wrapped.schema.encode(table)[0])):
        place = table.place(row, table.find(names[column]))
        raise ValueError(f"{place}: the value is missing, and this model cannot fill it in.")
    in_order = "The model has no column names, so the columns were taken in order."
    return wrapped, [] if columns_of(model) else [in_order]


def _first_index(table: Table, n_features: int, index_base: int | None) -> int:
    """A LIBSVM file counts from 0 or from 1, and shows which only by its first or last feature."""
    uses_zero, highest = (table.sparse.indices == 0).any(), table.sparse.indices.max(initial=0)
    if uses_zero and index_base:
        raise ValueError(f"{table.source} uses the index 0, so --index-base cannot be 1.")
    if index_base is not None:
        return index_base
    if uses_zero or highest == n_features:
        return int(not uses_zero)
    raise ValueError(
        f"The indices of {table.source} do not show whether the model's first feature is 0 or 1. "
        "Give --index-base 0 for a file from scikit-learn's dump_svmlight_file, or "
        "--index-base 1 for LIBSVM's own numbering."
    )


def _wrapped(model: BaseEstimator, names: list[str], first_index: int = 0) -> TableModel:
    width = model.n_features_in_ + first_index
    schema = Schema([NumberColumn(name) for name in names], sparse_width=0 if names else width)
    unchanged = Preprocessor(scale="none")
    unchanged.fill_ = unchanged.offset_ = np.zeros(len(names))
    unchanged.factor_, unchanged.levels_ = np.ones(width), []
    estimator = FromPython(model, first_index)
    labels = [cell_text(label) for label in estimator.labels.tolist()]
    return TableModel(schema, unchanged, estimator, labels, "the target")
