"""Reading text in which a separator, or white space, divides the cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import chardet
import clevercsv

from pqsvm.tables import limits
from pqsvm.tables.arff import read_arff
from pqsvm.tables.header import Row, is_numeric
from pqsvm.tables.layout import table_from_rows
from pqsvm.tables.table import ReadOptions, Table
from pqsvm.tables.text import quoted

# An unrestricted guess mistakes Western European text for other code pages.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_ASK_FOR_ENCODING = "Name its encoding, as in --encoding cp1251, or save it as UTF-8."


class _StrayQuoteError(ValueError):
    """A quotation mark opens or closes no quoted cell."""


def read_delimited(
    data: bytes, source: str, expected: Sequence[str], options: ReadOptions
) -> Table:
    """Read separated text, whatever its separator."""
    limits.check(data.count(b"\n") - 1, limits.ROWS, f"rows in {source}")
    encoding = options.encoding or _encoding(data, source)
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding)
        table = _read_text(text, source, expected, options)
    except LookupError as error:
        raise ValueError(f"There is no encoding {quoted(encoding)}.") from error
    except UnicodeError as error:
        raise ValueError(f"{source} is not {encoding} text. {_ASK_FOR_ENCODING}") from error
    except csv.Error as error:
        raise ValueError(f"{source} has a cell that cannot be read ({error}).") from error
    if encoding.endswith("1252") and not options.encoding and not data.isascii():
        table.notes.append(
            "Took the text as Western European. If letters look wrong, give --encoding."
        )
    return table


def _encoding(data: bytes, source: str) -> str:
    guess = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"]
    if guess is None:
        raise ValueError(f"{source} is not text in a known encoding. {_ASK_FOR_ENCODING}")
    if guess.endswith("1252"):
        # Accents stand among plain letters. Whole words without any are of another alphabet.
        runs = [len(run) for run in re.findall(rb"[\x80-\xff]+", data[: 2**24])]
        if 3 * sum(length for length in runs if length > 2) > sum(runs):
            raise ValueError(f"{source} is neither Unicode nor Western text. {_ASK_FOR_ENCODING}")
    return guess


def _read_text(
    text: io.TextIOWrapper, source: str, expected: Sequence[str], options: ReadOptions
) -> Table:
    def lines() -> Iterator[str]:
        text.seek(0)
        yield text.readline().removeprefix("\ufeff")
        yield from iter(text.readline, "")

    def read(quoting: bool) -> Table:
        rows = _rows(lines(), separator, quoting, source)
        return table_from_rows(rows, source, "line", expected, options)

    content = (line for line in map(str.strip, lines()) if line and not line.startswith("%"))
    if re.match(r"@(relation|attribute)\s", next(content, ""), re.IGNORECASE):
        return read_arff(lines(), source, expected, options)
    separator = _separator([line.rstrip("\n") for line in islice(filter(str.strip, lines()), 60)])
    try:
        table = read(quoting=True)
    except _StrayQuoteError:
        if separator != "\t":
            raise
        # Most programs that write tabs quote nothing, so that a mark is just part of its cell.
        table = read(quoting=False)
    table.separator = separator
    table.how_read = f"text separated by {_SEPARATORS.get(separator, 'spaces')}{table.how_read}"
    return table


def _separator(lines: list[str]) -> str:
    lines = [line for line in lines if not line.startswith(("# ", "##"))] or lines
    # Quoted text says nothing of the separator, and may have been cut short by the sample.
    unquoted = "x".join("\n".join(lines).replace("\0", "").split('"')[::2]).split("\n")
    sample = "\n".join(line[:2000] for line in unquoted[:40])
    dialect = clevercsv.Sniffer().detect(sample, delimiters=list(_SEPARATORS))
    separator = max(_SEPARATORS, key=sample.count)
    if dialect is not None and dialect.delimiter in _SEPARATORS:
        separator = dialect.delimiter
    return " " if _is_spaced(unquoted, separator) else separator


def _is_spaced(lines: list[str], separator: str) -> bool:
    """Whether white space divides the lines into cells better than `separator` does."""
    words = [line.split() for line in lines]
    width, count = Counter(map(len, words)).most_common(1)[0]
    if 2 * sum(separator in line for line in lines) < len(lines):
        # One name above pairs of words is one column, as of towns, or of numbers with a unit.
        return 2 * count > len(lines) and (width > 2 or width == len(words[0]) == 2)
    # Columns of numbers may be lined up with both spaces and tabs, or have decimal commas.
    numeric = 2 * sum(is_numeric(word) for row in words for word in row) > width * len(lines)
    if separator == "\t":
        differs = any(line.count("\t") + 1 != width for line in lines)
        has_gaps = len({line.count("\t") for line in lines}) == 1 and any(
            not cell.strip() for line in lines for cell in line.split("\t")
        )
        return count == len(lines) and numeric and differs and not has_gaps
    return count == len(lines) and numeric and width > 1 and separator not in lines[0]


def _rows(lines: Iterable[str], separator: str, quoting: bool, source: str) -> Iterator[Row]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    quote = '"' if quoting else None
    reader = csv.reader(
        lines, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True
    )
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line and _swallows_rows(cells, separator):
                raise _StrayQuoteError(
                    f"{source}, lines {line} to {reader.line_num}: two quotation marks join these "
                    "rows into one. Remove the marks, or double them and quote their cells."
                )
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise _StrayQuoteError(
            f"{source}, line {line}: a quotation mark is out of place or a cell is too long "
            f"({error})."
        ) from error


def _swallows_rows(cells: list[str], separator: str) -> bool:
    """Whether the lines of a row with a quoted line break are each a whole row."""
    lines = [line.split(separator) for line in separator.join(cells).split("\n") if line]
    if len(cells) < 2 or len(lines) < 2 or any(len(parts) != len(cells) for parts in lines):
        return False
    # Two lines of an address may have the right number of commas by chance, but not numbers too.
    has_numbers = any(all(map(is_numeric, column)) for column in zip(*lines, strict=True))
    return separator == "\t" or has_numbers or len(lines) > 3
