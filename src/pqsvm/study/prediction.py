"""Applying any saved model to a table."""

from collections.abc import Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from pqsvm.tables.schema import NumberColumn, Schema
from pqsvm.tables.table import Table, cell_text
from pqsvm.tables.table_model import TableModel
from pqsvm.tables.text import counted


def machine_of(model: Any) -> Any:
    """Return the SVC or LinearSVC inside any saved model."""
    if isinstance(model, TableModel):
        return model.estimator
    return model[-1] if isinstance(model, Pipeline) else model


def columns_of(model: Any) -> list[str]:
    """Return the names of the columns that a saved model reads, if it knows them."""
    if isinstance(model, TableModel):
        return model.schema.names
    return list(getattr(model, "feature_names_in_", []))


def predict_table(
    model: Any,
    table: Table,
    *,
    keep: Sequence[str] = (),
    ignore: Sequence[str] = (),
    scores: bool = False,
    probabilities: bool = False,
) -> tuple[dict[str, list[Any]], list[str]]:
    """Return the output's columns by name, and notes on how the table was read."""
    machine = machine_of(model)
    if probabilities and not hasattr(machine, "predict_proba"):
        raise ValueError("This model has no probabilities: fit it again with --probability.")
    columns: dict[str, list[Any]] = {name: table.texts(name) for name in map(table.find, keep)}
    labels = [cell_text(label) for label in model.classes_.tolist()]
    if isinstance(model, TableModel):
        coded, notes = model.schema.encode(table)
        model, X = machine, model.preprocessor.transform(coded)
    else:
        X, notes = _plain_features(model, table, {*columns, *map(table.find, ignore)})
    label_of = dict(zip(model.classes_.tolist(), labels, strict=True))
    results: dict[str, list[Any]] = {"prediction": [label_of[c] for c in model.predict(X).tolist()]}
    if scores:
        values = model.decision_function(X).reshape(len(table), -1)
        names = labels[-values.shape[1] :]
        if len(labels) > 2 and getattr(machine, "decision_function_shape", "") == "ovo":
            names = [f"machine_{index}" for index in range(values.shape[1])]
        results |= {f"score_{n}": v for n, v in zip(names, values.T.tolist(), strict=True)}
    if probabilities:
        values = model.predict_proba(X)
        results |= {f"probability_{n}": v for n, v in zip(labels, values.T.tolist(), strict=True)}
    kept = {f"input_{name}" if name in results else name: cells for name, cells in columns.items()}
    read = f"Read {table.source} ({table.how_read}): {counted(len(table), 'row')}."
    return kept | results, [read, *notes]


def _plain_features(model: Any, table: Table, skipped: set[str]) -> tuple[Any, list[str]]:
    """Return the input of a model saved from Python, which has no rule for missing values."""
    n_features = model.n_features_in_
    if table.sparse is not None:
        from_one = not table.sparse[:, 0].nnz
        X = table.sparse[:, int(from_one) :]
        X.resize(len(table), n_features)
        return X, [f"Index {int(from_one)} was taken as the model's first feature."]
    names = columns_of(model) or [name for name in table.columns if name not in skipped]
    if len(names) != n_features:
        raise ValueError(
            f"The model has {n_features} features without names, but {table.source} has "
            f"{counted(len(names), 'column')}. Name the others with --keep or --ignore."
        )
    X, _ = Schema([NumberColumn(name) for name in names]).encode(table)
    for row, column in zip(*(X != X).nonzero(), strict=True):
        place = table.place(row, table.find(names[column]))
        raise ValueError(f"{place}: the value is missing, and this model cannot fill it in.")
    if not columns_of(model):
        return X, ["The model has no column names, so the columns were taken in order."]
    import pandas as pd

    return pd.DataFrame(X, columns=names), []
