"""From a table to labelled examples, with an account of what was left out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pqsvm.study.columns import Column, Survey, read_categories, survey_columns
from pqsvm.study.groups import read_group_truth, read_groups, with_loners
from pqsvm.study.labels import FEW_VALUES, check_classes, find_label, holds_amounts, order_classes
from pqsvm.study.subjects import NEAR_COPIES, Subjects, Tie, check_groups, find_subjects
from pqsvm.tables import limits
from pqsvm.tables.numeric import read_with_unit
from pqsvm.tables.schema import NumberColumn, Schema, TextColumn, checked_values, describe_bounds
from pqsvm.tables.table import Table
from pqsvm.tables.text import at_most, category_codes, counted, listed, quoted

# Enough to show every column of a clinical table, and not a screenful of genes.
_MOST_LISTED = 30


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
    tie: Tie | None = None  # how the groups were found, if the user named none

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
    group, truth = _group_columns(table, roles)
    if group == target:
        raise ValueError("--group and --target name the same column.")
    notes = [table.describe()]
    table, labels, y = _training_target(table, target, roles, notes)
    names = [name for name in table.columns if name not in {target, truth}]
    categorical, used, ignored = (
        set(map(table.find, given)) for given in (roles.categorical, roles.use, roles.ignore)
    )
    ignored |= {group} if group else set()
    survey = survey_columns(table, names, categorical, used, ignored)
    chosen = categorical | used | ignored
    subjects, reasons = None, list[str]()
    if roles.group:
        groups = read_groups(table, group, None, [])[0] if group else None
        check_groups(survey, y, len(labels), chosen, groups, reasons)
        survey.left_out.update({group: "--group"} if group else {})
    else:
        subjects = find_subjects(survey, y, len(labels), chosen, reasons)
    schema, X = _features(table, survey, notes)
    notes += [_describe_target(target, labels, y), *reasons]
    task = "classify" if labels else "regress"
    roles = replace(roles, target=target, group=group, group_truth=truth, task=task)
    positive = _positive(roles, labels)
    examples = Examples(X, y, labels, positive, schema, roles, table.source, notes, table.lines)
    return _with_groups(examples, table, subjects)


def held_out_examples(table: Table, training: Examples) -> Examples:
    """Read a test table by the training table's columns. New classes follow the known ones."""
    roles, tie = training.roles, training.tie
    if tie and not (tie.column and table.has(tie.column)):
        roles, tie = replace(roles, group=None), None
    test, table = _by_schema(table, training.schema, training.labels, roles)
    return _with_groups(replace(test, tie=tie), table, None)


def validation_examples(
    table: Table, schema: Schema, labels: Sequence[str], roles: Roles
) -> Examples:
    """Read a labelled table by a model's columns and `labels`, which are none for regression."""
    group, truth = _group_columns(table, roles)
    test, table = _by_schema(table, schema, labels, replace(roles, group=group, group_truth=truth))
    subjects = None
    if not roles.group and table.sparse is None:
        features = list(map(table.find, schema.names))
        taken = {*features, table.find(roles.target), truth}
        others = [name for name in table.columns if name not in taken]
        survey = survey_columns(table, others, ignored=others)
        for name, values in zip(features, test.X.T, strict=True):
            # Given no different values, a column of the model is never taken for an id.
            survey.columns[name] = Column(NumberColumn(name), values, 0)
        reasons: list[str] = []
        chosen = {*features, *map(table.find, [*roles.ignore, *roles.use])}
        subjects = find_subjects(survey, test.y, len(test.labels), chosen, reasons)
        # Nothing is trained here, so that subjects only widen the intervals.
        subjects = subjects if subjects and subjects.certain else None
        if subjects:
            test.notes.append(
                "Some rows seem to come from one subject, and the intervals allow for it. "
                "--group none undoes this."
            )
    return _with_groups(test, table, subjects)


def _by_schema(
    table: Table, schema: Schema, labels: Sequence[str], roles: Roles
) -> tuple[Examples, Table]:
    """Return the examples without their groups, and the rows of the table that they are."""
    target = table.find(roles.target)
    notes = [table.describe()]
    positive = _positive(roles, labels)
    if labels:
        table, found, y = _classes(table.matching(target, labels), target, notes)
        labels = [*labels, *_new_labels(table, target, found, labels, notes)]
        y = category_codes(found, labels)[y]
    else:
        table, y = _amounts(table, target, notes)
    X, gaps = schema.encode(table)
    notes += gaps
    test = Examples(X, y, list(labels), positive, schema, roles, table.source, notes, table.lines)
    return test, table


def _group_columns(table: Table, roles: Roles) -> tuple[str | None, str | None]:
    """Return the columns of --group and --group-truth."""
    no_groups = roles.group == "none" and not table.has("none")
    group = table.find(roles.group) if roles.group and not no_groups else None
    return group, roles.group_truth and table.find(roles.group_truth)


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
    numbers = read_with_unit(table.without_labels(target), target)[0]
    y = checked_values(table, target, numbers, advice)
    notes += describe_bounds(table, target, numbers)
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
    """Return the schema and the coded matrix, and note the columns used and left out."""
    if table.sparse is not None:
        notes.append(f"Features: sparse, with indices up to {table.sparse.shape[1] - 1:,}.")
        return Schema(sparse_width=table.sparse.shape[1]), table.sparse
    features = survey.features()
    left_out = listed([f"{name} ({why})" for name, why in survey.left_out.items()], _MOST_LISTED)
    if not features:
        raise ValueError(
            f"{table.source} has no column to learn from. Left out: {left_out or '-'}. "
            "--categorical COLUMN keeps one as categories."
        )
    numbers = [kind for kind, *_ in features.values() if isinstance(kind, NumberColumn)]
    texts = [kind for kind, *_ in features.values() if isinstance(kind, TextColumn)]
    for text in texts:
        what, advice = f"categories in {quoted(text.name)}", "Leave it out with --ignore."
        limits.check(len(text.categories), limits.CATEGORIES, what, advice)
    width = len(numbers) + sum(len(text.categories) for text in texts)
    advice = "Each category takes a column; leave some text columns out with --ignore."
    limits.check(len(table) * width, limits.CELLS, "cells once text is encoded", advice)
    schema = Schema(numbers, texts)
    X = np.column_stack([features[name].values for name in schema.names]).astype(float, copy=False)

    notes += at_most([note for name in features for note in survey.notes[name]])
    if left_out:
        notes.append(f"Columns left out: {left_out}.")
    used = [
        f"{counted(len(kinds), noun)} ({listed([kind.name for kind in kinds], _MOST_LISTED)})"
        for kinds, noun in ((numbers, "number column"), (texts, "text column"))
        if kinds
    ]
    notes += [f"Features: {' and '.join(used)}.", *schema.describe_gaps(X)]
    return schema, X


def _with_groups(examples: Examples, table: Table, subjects: Subjects | None) -> Examples:
    """Add the groups that the roles name, or else the `subjects` that were found."""
    roles, tie = examples.roles, examples.tie
    if subjects:
        tie = subjects.tie
        name = tie.column or NEAR_COPIES
        if not subjects.certain:
            possible = PossibleGroups(name, with_loners(subjects.groups))
            return replace(examples, possible_groups=possible)
        roles = replace(roles, group=name)
    if not roles.group:
        return examples
    names: Sequence[str] = ()
    if subjects and not subjects.tie.column:
        groups = subjects.groups
        examples.notes.append(f"Groups of {NEAR_COPIES}: {groups.max() + 1:,}.")
    else:
        stem = tie.stem if tie else None
        groups, names = read_groups(table, table.find(roles.group), stem, examples.notes)
    truth = None
    if roles.group_truth:
        truth = read_group_truth(table, table.find(roles.group_truth), groups, examples.labels)
    return replace(
        examples, roles=roles, tie=tie, groups=groups, group_names=names, group_truth=truth
    )
