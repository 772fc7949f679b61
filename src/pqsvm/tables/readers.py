"""Opening a table file of any supported kind."""

import codecs
import gzip
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

from pqsvm.runtime.extras import require
from pqsvm.tables import limits
from pqsvm.tables.table import ReadOptions, Table, table_from_frame

_LIBSVM_LINE = re.compile(rb"^[+-]?[\d.]+([ \t]+qid:\d+)?[ \t]+\d+:[-+\d.e]+(\s|$)", re.MULTILINE)


def read_table(
    path: Path, expected: Sequence[str] = (), options: ReadOptions | None = None
) -> Table:
    """Read CSV, TSV, xlsx, Parquet or LIBSVM, gzipped or not.

    `expected` names columns that the caller will ask for, which picks out the header and the sheet.
    """
    options = options or ReadOptions()
    source = path.name
    data = _read_bytes(path)
    suffix = Path(source.lower().removesuffix(".gz")).suffix
    # Each reader is imported here, so that a file waits only for the libraries that it needs.
    if suffix in (".xlsx", ".xlsm"):
        from pqsvm.tables.workbook import read_workbook

        table = read_workbook(data, source, expected, options.sheet)
    elif suffix in (".parquet", ".pq"):
        table = _read_parquet(data, source)
    elif suffix in (".svm", ".libsvm", ".svmlight") or (
        suffix not in (".csv", ".tsv") and _LIBSVM_LINE.search(data[:4096])
    ):
        from pqsvm.tables.libsvm import read_libsvm

        table = read_libsvm(data.removeprefix(codecs.BOM_UTF8), source)
    else:
        from pqsvm.tables.delimited import read_delimited

        table = read_delimited(data, source, expected)
    table.options = options
    return table


def _read_bytes(path: Path) -> bytes:
    limits.check(path.stat().st_size, limits.FILE_BYTES, f"bytes in {path.name}")
    blocks, size = [], 0
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else open(path, "rb") as file:
            while block := file.read(2**24):
                size += len(block)
                limits.check(size, limits.FILE_BYTES, f"bytes in {path.name}, once unpacked")
                blocks.append(block)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise ValueError(f"{path.name} is damaged, or not a gzip file ({error}).") from error
    return b"".join(blocks)


def _read_parquet(data: bytes, source: str) -> Table:
    arrow, parquet = require("pyarrow", "files"), require("pyarrow.parquet", "files")
    try:
        file = parquet.ParquetFile(arrow.BufferReader(data))
        about = file.metadata
        limits.check_shape(about.num_rows, about.num_columns, source)
        unpacked = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        limits.check(unpacked, limits.FILE_BYTES, f"bytes in {source}, once unpacked")
        contents = file.read()
        contents.validate(full=True)  # pandas would meet broken text only when it is used
        frame = contents.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except (arrow.ArrowException, OSError, UnicodeError) as error:
        raise ValueError(f"{source} is damaged, or not a Parquet file ({error}).") from error
    if frame.empty:
        raise ValueError(f"{source} is empty.")
    table = table_from_frame(frame, source)
    table.how_read = "Parquet"
    return table
