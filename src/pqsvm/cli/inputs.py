"""Opening the file that a command names."""

from collections.abc import Sequence
from pathlib import Path

from pqsvm import datasets
from pqsvm.cli.options import Reading
from pqsvm.cli.parsing import choice
from pqsvm.io.readers import read_table
from pqsvm.io.table import ReadOptions, Table

_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}


def locate(file: Path) -> Path:
    """Return the shipped data set that `file` names, unless there is such a file."""
    name = str(file).lower()
    return datasets.path(name) if name in datasets.NAMES and not file.is_file() else file


def open_table(file: Path, expected: Sequence[str], reading: Reading) -> Table:
    """Read a file or a shipped data set."""
    decimal = None
    if reading.decimal:
        decimal = (
            _MARKS.get(reading.decimal)
            or _MARKS[choice("--decimal", reading.decimal, ("point", "comma"))]
        )
    options = ReadOptions(reading.sheet, decimal, tuple(reading.missing or ()))
    return read_table(locate(file), expected, options)
