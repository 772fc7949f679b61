"""Opening the file that a command names."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pqsvm import datasets
from pqsvm.cli.file_options import Columns, Reading
from pqsvm.cli.parsing import choice, items
from pqsvm.study.examples import Examples, Roles, training_examples
from pqsvm.tables.readers import read_table
from pqsvm.tables.table import ReadOptions, Table
from pqsvm.tables.text import suggestion

_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}


def locate(file: Path) -> Path:
    """Return the shipped data set that `file` names, unless there is such a file."""
    name = str(file).lower()
    return datasets.path(name) if name in datasets.TARGETS and not file.is_file() else file


def open_table(file: Path, expected: Sequence[str], reading: Reading) -> Table:
    """Read a file or a shipped data set."""
    decimal = None
    if reading.decimal:
        decimal = (
            _MARKS.get(reading.decimal)
            or _MARKS[choice("--decimal", reading.decimal, ("point", "comma"))]
        )
    missing = tuple(reading.missing or ())
    options = ReadOptions(
        reading.sheet, decimal, missing, reading.encoding, reading.header, reading.transpose
    )
    return read_table(locate(file), expected, options)


def read_examples(file: Path, columns: Columns, reading: Reading) -> Examples:
    """Read a file or a shipped data set to train on."""
    shipped = locate(file) != file
    target = columns.target or (datasets.TARGETS[str(file).lower()] if shipped else None)
    table = open_table(file, [target] if target else [], reading)
    if str(file).lower() in datasets.NAMES and shipped and not columns.target:
        # These classes have numbers for names, and nobody needs to be asked about them.
        columns = replace(columns, task=columns.task or "classify")
    return training_examples(table, roles_of(columns, reading, table, target))


def roles_of(columns: Columns, reading: Reading, table: Table, target: str | None) -> Roles:
    """Return what the options say the columns are for."""
    if target is None:
        if table.sparse is None:
            names = suggestion("", list(table.columns))
            raise ValueError(f"Name the column to predict with --target. {names}")
        (target,) = table.columns
    return Roles(
        target,
        columns.group,
        columns.group_truth,
        items(reading.ignore, table.columns),
        items(columns.categorical, table.columns),
        items(columns.use, table.columns),
        columns.positive,
        items(columns.class_order),
        columns.task and choice("--task", columns.task, ("classify", "regress")),
    )
