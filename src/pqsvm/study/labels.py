"""The target column: whether it holds amounts or classes, and the classes' order."""

import re
from collections.abc import Sequence

import numpy as np

from pqsvm.tables import limits
from pqsvm.tables.numeric import Numbers
from pqsvm.tables.table import Table
from pqsvm.tables.text import category_codes, quoted, suggestion, value_key

_NEGATIVE = frozenset(
    {"0", "-1", "-", "n", "no", "false", "neg", "negative"}
    | {"normal", "control", "healthy", "benign", "absent"}
)
_POSITIVE = frozenset({"+", "y", "yes", "true", "pos", "positive", "abnormal", "case"})
_CLASS_NAME = re.compile(r"(class|label|category|type|species|cluster|code)[\W_]*(id)?$", re.I)
# Up to this many different numbers are classes: digits, grades or the points of a rating scale.
FEW_VALUES = 10


def holds_amounts(table: Table, name: str, numbers: Numbers) -> bool:
    """Whether a target measures something, and does not merely number its classes."""
    values, counts = np.unique(numbers.values[~np.isnan(numbers.values)], return_counts=True)
    if len(values) <= FEW_VALUES or numbers.words.sum() > counts.sum() or name in table.categorical:
        return False
    mostly_rare = 2 * (counts < 5).sum() > len(values)
    if mostly_rare or (values != np.round(values)).any():
        return True
    # Classes are numbered from 0 or 1, and lack the thin tails that counts and scores have.
    numbered = values[0] in (0, 1) and np.ptp(values) == len(values) - 1
    even = 4 * counts.min() >= counts.mean()
    named = table.sparse is None and _CLASS_NAME.search(name)
    return not (named or (numbered and even))


def check_classes(table: Table, name: str, labels: Sequence[str], y: np.ndarray) -> None:
    """Refuse a target that has one class, or that identifies rather than classifies."""
    column = f"Column {quoted(name)} of {table.source}"
    if len(labels) < 2:
        found = f"only the label {quoted(labels[0])}" if labels else "no labels"
        raise ValueError(f"{column} has {found}; a classifier needs two classes or more.")
    if len(labels) > FEW_VALUES and 2 * len(labels) > len(y):
        raise ValueError(
            f"{column} has {len(labels):,} different values in {len(y):,} rows, "
            "which are too many to be classes."
        )
    limits.check(len(labels), limits.CLASSES, f"classes in {quoted(name)}")


def find_label(label: str, labels: Sequence[str]) -> int:
    """Return the place of a label that the user typed."""
    code = int(category_codes([label], labels)[0])
    if code < 0:
        raise ValueError(f"There is no class {quoted(label)}. {suggestion(label, labels)}")
    return code


def order_classes(
    labels: Sequence[str], y: np.ndarray, positive: str | None, order: Sequence[str]
) -> list[int]:
    """Return the classes in the model's order: of two, the positive one comes last."""
    places = [find_label(label, labels) for label in order] or list(range(len(labels)))
    if sorted(places) != list(range(len(labels))):
        raise ValueError(f"--class-order must name each of the {len(labels)} classes once.")
    if len(labels) > 2 or (order and positive is None):
        return places
    last = _usual_positive(labels, y) if positive is None else find_label(positive, labels)
    return [1 - last, last]


def _usual_positive(labels: Sequence[str], y: np.ndarray) -> int:
    keys = [value_key(label) for label in labels]
    for place in (1, 0):
        if keys[place] in _POSITIVE or keys[1 - place] in _NEGATIVE:
            return place
    return 1 if keys[1].isdigit() or 2 * y.sum() <= len(y) else 0
