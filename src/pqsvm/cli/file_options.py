"""The options that say how to read a file, and what its columns are for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from pqsvm.cli.options import Text, Texts, panel

_reading = panel("Reading the file")
_columns = panel("Columns and classes")

DataFile = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="A table or a LIBSVM file; or a sample: glass, iris, thyroid, ecoli or concrete.",
    ),
]


@dataclass
class Reading:
    sheet: Annotated[Text, _reading("--sheet", "NAME", "The sheet of a workbook.")] = None
    decimal: Annotated[
        Text, _reading("--decimal", "MARK", "point or comma, where the file leaves it open.")
    ] = None
    missing: Annotated[
        Texts, _reading("--missing", "WORD", "Another word for a missing value. Repeatable.")
    ] = None
    encoding: Annotated[
        Text, _reading("--encoding", "NAME", "The encoding of a text file, such as cp1251.")
    ] = None
    header: Annotated[
        bool | None,
        _reading("--header/--no-header", "", "Without a header, columns are named 1, 2, 3..."),
    ] = None
    transpose: Annotated[
        bool, _reading("--transpose", "", "Each case is a column, and each variable a row.")
    ] = False
    ignore: Annotated[Texts, _reading("--ignore", "COLUMNS", "Columns to leave out.")] = None


@dataclass
class Columns:
    target: Annotated[Text, _columns("--target -t", "COLUMN", "The column to predict.")] = None
    task: Annotated[
        Text, _columns("--task", "TASK", "classify or regress. The default depends on the target.")
    ] = None
    positive: Annotated[
        Text, _columns("--positive", "LABEL", "The class that sensitivity and --p refer to.")
    ] = None
    categorical: Annotated[
        Texts, _columns("--categorical", "COLUMNS", "Columns to use as categories.")
    ] = None
    use: Annotated[
        Texts, _columns("--use", "COLUMNS", "Columns to keep though they look like ids.")
    ] = None
    class_order: Annotated[
        Texts, _columns("--class-order", "LABELS", "The classes in order, for the ordinal code.")
    ] = None
    group: Annotated[
        Text, _columns("--group", "COLUMN", "Keep rows with the same value in one fold; or none.")
    ] = None
    group_truth: Annotated[
        Text, _columns("--group-truth", "COLUMN", "Each group's true label, for --group-rule.")
    ] = None
