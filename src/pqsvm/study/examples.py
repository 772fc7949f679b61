"""From a table to labelled examples, with an account of what was left out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pqsvm.study.columns import Survey, read_categories, survey_columns
from pqsvm.study.labels import FEW_VALUES, check_classes, find_label, holds_amounts, order_classes
from pqsvm.tables import limits
from pqsvm.tables.numeric import read_with_unit
from pqsvm.tables.schema import Schema, checked_values
from pqsvm.tables.table import Table
from pqsvm.tables.text import category_codes, counted, listed, quoted


@dataclass(frozen=True)
class Roles:
    """What the user says the columns and the classes are for."""

    target: str
    group: str | None = None
    group_truth: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    use: Sequence[str] = ()
    positive: str | None = None
    class_order: Sequence[str] = ()
    task: str | None = None  # "classify", "regress", or None to go by the target


class PossibleGroups(NamedTuple):
    """Rows that may come from the same subjects: what ties them, and each one's group."""

    name: str
    groups: np.ndarray


@dataclass(frozen=True)
class Examples:
    """Coded rows. `y` and `group_truth` hold places in `labels`; `roles` has the columns found.

    For regression, `y` holds the target's values and there are no labels.
    """

    X: Any
    y: np.ndarray
    labels: list[str]
    positive: int | None
    schema: Schema
    roles: Roles
    source: str
    notes: list[str]
    lines: np.ndarray
    groups: np.ndarray | None = None
    group_names: Sequence[str] = ()
    group_truth: np.ndarray | None = None
    possible_groups: PossibleGroups | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def is_regression(self) -> bool:
        return not self.labels

    def take(self, rows: np.ndarray) -> "Examples":
        """Return some of the rows."""
        possible = self.possible_groups
        return replace(
            self,
            X=self.X[rows],
            y=self.y[rows],
            lines=self.lines[rows],
            possible_groups=possible and PossibleGroups(possible.name, possible.groups[rows]),
            groups=None if self.groups is None else self.groups[rows],
            group_truth=None if self.group_truth is None else self.group_truth[rows],
        )


def training_examples(table: Table, roles: Roles) -> Examples:
    """Find the classes, the features and the groups of a table."""
    target = table.find(roles.target)
    group, truth = (name and table.find(name) for name in (roles.group, roles.group_truth))
    if group == target:
        raise ValueError("--group and --target name the same column.")
    notes = [table.describe()]
    table, labels, y = _training_target(table, target, roles, notes)

    ignored = dict.fromkeys(map(table.find, roles.ignore), "--ignore")
    names = [
        name for name in table.columns if name not in {target, group, truth} and name not in ignored
    ]
    categorical, used = (set(map(table.find, given)) for given in (roles.categorical, roles.use))
    survey = survey_columns(table, names, np.unique(y, return_inverse=True)[1], categorical, used)
    notes += survey.notes
    if left_out := [f"{name} ({why})" for name, why in (ignored | survey.left_out).items()]:
        notes.append(f"Columns left out: {listed(left_out, 12)}.")
    if not group and survey.subjects:
        group = min(survey.subjects, key=lambda name: len(set(table.texts(name))))
        notes.append(
            f"Rows that share a value of {quoted(group)} stay in one fold, as with --group. "
            "If it names no subject, give it to --use or --ignore."
        )
    schema, X = _features(table, survey, notes)
    notes.append(_describe_target(target, labels, y))
    task = "classify" if labels else "regress"
    roles = replace(roles, target=target, group=group, group_truth=truth, task=task)
    positive = _positive(roles, labels)
    examples = Examples(X, y, labels, positive, schema, roles, table.source, notes, table.lines)
    return _with_groups(examples, table)


def held_out_examples(table: Table, training: Examples) -> Examples:
    """Read a test table by the training table's columns. New classes follow the known ones."""
    return validation_examples(table, training.schema, training.labels, training.roles)


def validation_examples(
    table: Table, schema: Schema, labels: Sequence[str], roles: Roles
) -> Examples:
    """Read a labelled table by a model's columns and `labels`, which are none for regression."""
    target = table.find(roles.target)
    notes = [table.describe()]
    positive = _positive(roles, labels)
    if labels:
        table, found, y = _classes(table, target, notes)
        labels = [*labels, *_new_labels(table, target, found, labels, notes)]
        y = category_codes(found, labels)[y]
    else:
        table, y = _amounts(table, target, notes)
    X, gaps = schema.encode(table)
    notes += gaps
    test = Examples(X, y, list(labels), positive, schema, roles, table.source, notes, table.lines)
    return _with_groups(test, table)


def _training_target(
    table: Table, target: str, roles: Roles, notes: list[str]
) -> tuple[Table, list[str], np.ndarray]:
    """Return the rows that have a target, the classes in order (none for regression), and y."""
    for_classes = roles.positive is not None or roles.class_order or roles.group_truth
    if roles.task == "regress" and for_classes:
        raise ValueError("--positive, --class-order and --group-truth do not go with regression.")
    numbers = read_with_unit(table, target)[0] if not roles.task and not for_classes else None
    if roles.task == "regress" or (numbers and holds_amounts(table, target, numbers)):
        table, y = _amounts(table, target, notes)
        if not np.ptp(y):
            raise ValueError(f"Column {quoted(target)} of {table.source} has only one value.")
        if not roles.task:
            notes.append(
                f"Column {quoted(target)} has {len(np.unique(y)):,} different numbers, so its "
                "value is predicted (regression). If they are classes, give --task classify."
            )
        return table, [], y
    table, found, y = _classes(table, target, notes)
    check_classes(table, target, found, y)
    if numbers and not numbers.words.any() and len(found) > FEW_VALUES // 2:
        notes.append(
            f"The {len(found):,} different numbers in {quoted(target)} are taken as classes. "
            "If they are amounts, give --task regress."
        )
    order = order_classes(found, y, roles.positive, roles.class_order)
    return table, [found[place] for place in order], np.argsort(order)[y]


def _classes(table: Table, target: str, notes: list[str]) -> tuple[Table, list[str], np.ndarray]:
    column, y = read_categories(table, target, notes)
    return _labelled_rows(table, target, y >= 0, notes), list(column.categories), y[y >= 0]


def _amounts(table: Table, target: str, notes: list[str]) -> tuple[Table, np.ndarray]:
    advice = "Correct it, or use --missing WORD or --task classify."
    y = checked_values(table, target, read_with_unit(table, target)[0], advice)
    return _labelled_rows(table, target, ~np.isnan(y), notes), y[~np.isnan(y)]


def _labelled_rows(table: Table, target: str, labelled: np.ndarray, notes: list[str]) -> Table:
    if not labelled.any():
        raise ValueError(f"Column {quoted(target)} of {table.source} has no labels.")
    if len(unlabelled := table.lines[~labelled]):
        lines = f"{table.line_word} {listed([str(line) for line in unlabelled], 5)}"
        notes.append(f"Left out {counted(len(unlabelled), 'row')} with no label ({lines}).")
    return table.select(labelled)


def _new_labels(
    table: Table, target: str, found: list[str], known: Sequence[str], notes: list[str]
) -> list[str]:
    new = [found[place] for place in np.flatnonzero(category_codes(found, known) < 0)]
    if len(new) == len(found):
        raise ValueError(
            f"No label in column {quoted(target)} of {table.source} ({listed(found, 3)}) "
            f"occurs in training ({listed(known, 3)})."
        )
    limits.check(len(new), limits.CLASSES, f"classes in {table.source}")
    if new:
        notes.append(f"Classes not seen in training, so never predicted: {listed(new)}.")
    return new


def _positive(roles: Roles, labels: Sequence[str]) -> int | None:
    if labels and roles.positive is not None:
        return find_label(roles.positive, labels)
    return 1 if len(labels) == 2 else None


def _describe_target(target: str, labels: list[str], y: np.ndarray) -> str:
    if not labels:
        return f"Values of {quoted(target)}: {y.min():g} to {y.max():g}, median {np.median(y):g}."
    counts = [f"{label} ({n:,})" for label, n in zip(labels, np.bincount(y), strict=True)]
    return f"Classes in {quoted(target)}: {listed(counts)}."


def _features(table: Table, survey: Survey, notes: list[str]) -> tuple[Schema, Any]:
    if table.sparse is not None:
        notes.append(f"Features: sparse, with indices up to {table.sparse.shape[1] - 1:,}.")
        return Schema(sparse_width=table.sparse.shape[1]), table.sparse
    schema = Schema([pair[0] for pair in survey.numbers], [pair[0] for pair in survey.texts])
    if not schema.names:
        reasons = listed([f"{name} ({why})" for name, why in survey.left_out.items()])
        raise ValueError(
            f"{table.source} has no column to learn from. Left out: {reasons or '-'}. "
            "--use COLUMN keeps one that looks like an id."
        )
    width = len(schema.numbers) + sum(len(column.categories) for column in schema.texts)
    advice = "Each category takes a column; leave some text columns out with --ignore."
    limits.check(len(table) * width, limits.CELLS, "cells once text is encoded", advice)
    X = np.column_stack([pair[1] for pair in [*survey.numbers, *survey.texts]]).astype(float)
    features = f"Features: {counted(len(schema.numbers), 'number column')}"
    if schema.texts:
        names = listed([column.name for column in schema.texts], 5)
        features += f" and {counted(len(schema.texts), 'text column')} ({names})"
    notes += [features + ".", *schema.describe_gaps(X)]
    return schema, X


def _with_groups(examples: Examples, table: Table) -> Examples:
    roles = examples.roles
    if not roles.group:
        return examples
    name = table.find(roles.group)
    column, groups = read_categories(table, name, examples.notes)
    # A row that names no group is a group of its own.
    alone = groups < 0
    if alone.mean() > 0.1:
        # Perhaps a name was written only on its first row, and the others would leak.
        raise ValueError(
            f"{table.place(int(alone.argmax()), name)}: {counted(int(alone.sum()), 'row')} name "
            "no group. Fill in each row's group, or leave the column out with --ignore."
        )
    groups[alone] = len(column.categories) + np.arange(alone.sum())
    rest = f", and {counted(int(alone.sum()), 'row')} in none" if alone.any() else ""
    examples.notes.append(f"Groups in {quoted(name)}: {len(column.categories):,}{rest}.")
    truth = None
    if roles.group_truth:
        truth = _group_truth(table, table.find(roles.group_truth), groups, examples.labels)
    return replace(examples, groups=groups, group_names=column.categories, group_truth=truth)


def _group_truth(table: Table, name: str, groups: np.ndarray, labels: list[str]) -> np.ndarray:
    """Return each row's group's label, which need only be written on one of the group's rows."""
    texts = table.texts(name)
    codes = category_codes(texts, labels)
    of_group = np.full(groups.max() + 1, -1)
    np.maximum.at(of_group, groups, codes)
    truth = of_group[groups]
    for wrong, cause in (
        (codes == -2, f"is not one of the classes ({listed(labels)})"),
        (truth < 0, "leaves the row's group without a label"),
        ((codes >= 0) & (codes != truth), "differs from another row of the same group"),
    ):
        if wrong.any():
            row = int(wrong.argmax())
            raise ValueError(f"{table.place(row, name)}: {quoted(texts[row])} {cause}.")
    return truth
