"""A linear model's weights, by the original columns and in their own units."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pqsvm.study.saved import machine_of
from pqsvm.tables.schema import TextColumn
from pqsvm.tables.table_model import TableModel

MOST_WEIGHTS = 1_000_000  # columns × machines; hashed text may have a thousand times as many
_ROUNDING = 1e-10  # of the largest weight: what is left where a sum cancels
_MISSING = "(missing)"


class Weight(NamedTuple):
    """What one unit of a column, or its having `value`, adds to each machine's score.

    A column of two values has one weight: that of `value` compared with `reference`, and likewise
    `if_missing` for an empty cell. `scaled` is the weight of the feature that the estimator saw,
    which can be compared between columns.
    """

    column: str
    per_unit: np.ndarray
    scaled: np.ndarray
    value: str | None = None
    reference: str | None = None
    if_missing: np.ndarray | None = None

    @property
    def name(self) -> str:
        return self.column if self.value is None else f"{self.column} = {self.value}"


class Formula(NamedTuple):
    """Each machine's score is its `constant` plus the weighted values. Largest weights first."""

    machines: list[str]
    weights: list[Weight]
    constant: np.ndarray


def is_linear(model: TableModel) -> bool:
    return getattr(machine_of(model), "kernel", "linear") == "linear"


def formula_of(model: TableModel, most: int = MOST_WEIGHTS) -> Formula:
    """Return the formula of a linear model, with at most this many weights."""
    prepare, names, scale = model.preprocessor, model.schema.names, model.target_scale
    coef, n_numbers = _coefficients(model), len(prepare.factor_)
    constant = model.target_offset - model.threshold + scale * machine_of(model).model_.intercept
    if len(prepare.offset_):
        constant -= scale * _columns(coef, slice(n_numbers)) @ (prepare.factor_ * prepare.offset_)
    sizes = _sizes(coef)[:n_numbers]
    # A sparse file's unused indices are no columns.
    places = np.arange(n_numbers) if names else np.flatnonzero(sizes)
    most = min(most, MOST_WEIGHTS // len(constant))
    places = places[np.argsort(-sizes[places], kind="stable")[:most]]
    weights = [
        Weight(names[place] if names else str(place), own * prepare.factor_[place], own)
        for place, own in zip(places, scale * _columns(coef, places).T, strict=True)
    ]
    for column, by_value in _text_weights(model, scale):
        if len(column.categories) > 2:
            weights += [Weight(column.name, w, w, value) for value, w in by_value.items()]
            continue
        reference, value = [_MISSING, *column.categories][-2:]
        base, own = (by_value.pop(name, 0 * constant) for name in (reference, value))
        missing = by_value[_MISSING] - base if by_value else None
        weights.append(Weight(column.name, own - base, own - base, value, reference, missing))
        constant += base
    weights.sort(key=lambda weight: -np.abs(weight.scaled).max())
    return Formula(_machine_names(model), weights[:most], constant)


def selected_columns(model: TableModel) -> np.ndarray:
    """Return which of the original columns a linear model gives any weight."""
    sizes = _sizes(_coefficients(model))
    # The same weight for every category is only a constant.
    texts = [np.ptp(list(own.values()), axis=0).max() for _, own in _text_weights(model)]
    return np.append(sizes[: len(model.preprocessor.factor_)], texts) > _ROUNDING * sizes.max()


def _coefficients(model: TableModel) -> np.ndarray | sparse.csr_matrix:
    """Return (machines, features), which stays sparse after a sparse fit."""
    coef = machine_of(model).coef_
    return sparse.csr_matrix(coef) if sparse.issparse(coef) else np.atleast_2d(np.asarray(coef))


def _columns(coef: np.ndarray | sparse.csr_matrix, places: np.ndarray | slice) -> np.ndarray:
    part = coef[:, places]
    part = part if isinstance(part, np.ndarray) else part.toarray()
    return np.where(np.abs(part) > _ROUNDING * abs(coef).max(), part, 0.0)


def _sizes(coef: np.ndarray | sparse.csr_matrix) -> np.ndarray:
    largest = abs(coef).max(axis=0)
    return largest if isinstance(largest, np.ndarray) else largest.toarray().ravel()


def _machine_names(model: TableModel) -> list[str]:
    if model.is_regression:
        return [model.target]
    classes = model.classes_
    codes = machine_of(model).model_.head.scheme.code.T if len(classes) > 2 else np.array([[-1, 1]])
    names = []
    for code in codes:
        positive, negative = ("+".join(classes[code == sign]) for sign in (1, -1))
        names.append(f"{positive} vs {'rest' if code.all() and (code < 0).sum() > 1 else negative}")
    return names


def _text_weights(
    model: TableModel, scale: float = 1.0
) -> Iterator[tuple[TextColumn, dict[str, np.ndarray]]]:
    indicators = slice(len(model.preprocessor.factor_), None)
    features = iter(scale * _columns(_coefficients(model), indicators).T)
    for column, levels in zip(model.schema.texts, model.preprocessor.levels_, strict=True):
        values = [*column.categories, _MISSING]
        yield column, {values[code]: next(features) for code in levels}
