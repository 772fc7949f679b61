"""The columns that `pqsvm predict` writes."""

from collections.abc import Sequence
from dataclasses import dataclass

from pqsvm.study.cautions import caution_notes, cautions, marks
from pqsvm.study.saved import machine_of
from pqsvm.tables.table import Table
from pqsvm.tables.table_model import TableModel

OutputColumns = dict[str, list[str] | list[float]]


@dataclass(frozen=True)
class Wanted:
    """What to write beside the predictions."""

    keep: Sequence[str] = ()
    scores: bool = False
    probabilities: bool = False
    warnings: bool = False


def predict_table(
    model: TableModel, table: Table, wanted: Wanted
) -> tuple[OutputColumns, list[str]]:
    """Return the output's columns by name, and notes on the table's unusual cells."""
    if model.is_regression and (wanted.scores or wanted.probabilities):
        raise ValueError("This model predicts a number, so it has no scores or probabilities.")
    if wanted.probabilities and not hasattr(model.estimator, "predict_proba"):
        raise ValueError("This model has no probabilities: fit it again with --probability.")
    kept = {name: table.texts(name) for name in map(table.find, wanted.keep)}
    coded, notes = model.schema.encode(table)
    X = model.preprocessor.transform(coded)
    predicted = model.predict_features(X).tolist()
    results: OutputColumns = {
        "prediction": predicted if model.is_regression else [model.labels[c] for c in predicted]
    }
    if wanted.scores:
        values = model.score_features(X).reshape(len(table), -1)
        names = model.classes_[-values.shape[1] :].tolist()
        shape = getattr(machine_of(model), "decision_function_shape", "")
        if len(model.labels) > 2 and shape == "ovo":
            names = [f"machine_{index}" for index in range(values.shape[1])]
        results |= {f"score_{n}": v for n, v in zip(names, values.T.tolist(), strict=True)}
    if wanted.probabilities:
        chances = model.estimator.predict_proba(X).T.tolist()
        results |= {f"probability_{n}": v for n, v in zip(model.classes_, chances, strict=True)}
    found = list(cautions(model.schema, model.ranges, coded))
    notes += caution_notes(found, table.lines, table.line_word)
    if wanted.warnings:
        results["warning"] = marks(found, len(table))
    elif found:
        notes.append("--warnings marks these rows in the output.")
    copied: OutputColumns = {
        f"input_{name}" if name in results else name: cells for name, cells in kept.items()
    }
    return copied | results, notes
