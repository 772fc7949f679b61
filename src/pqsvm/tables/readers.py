"""Opening a table file of any supported kind."""

import bz2
import codecs
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Sequence
from json import JSONDecodeError
from pathlib import Path
from typing import IO

from pqsvm.runtime.extras import require
from pqsvm.tables import limits
from pqsvm.tables.table import ReadOptions, Table, table_from_frame

_OPENERS: dict[str, Callable[..., IO[bytes] | gzip.GzipFile]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_PROGRAMS = {".sav": "SPSS", ".zsav": "SPSS", ".dta": "Stata", ".xpt": "SAS"}
_NOT_READ = (".zip", ".7z", ".tar", ".json", ".jsonl", ".rds", ".rdata", ".mat", ".sas7bdat")
# Comments and rows without features may come first, but no header.
_LIBSVM_START = re.compile(
    rb"(?:[ \t]*+(?:#[^\r\n]*+|[+-]?[\d.]++[ \t]*+)?[\r\n])*+"
    rb"[ \t]*[+-]?[\d.]+(?:e[+-]?\d+)?(?:[ \t]+qid:\d+)?"
    rb"(?:[ \t]+\d+:[-+\d.eE]++)++[ \t]*(?:[#\r\n]|$)"
)


def read_table(
    path: Path, expected: Sequence[str] = (), options: ReadOptions | None = None
) -> Table:
    """Read a table of any kind, compressed or not.

    `expected` names columns that the caller will ask for, which picks out the header and the sheet.
    """
    options = options or ReadOptions()
    source = path.name
    suffix = (Path(path.stem) if path.suffix.lower() in _OPENERS else path).suffix.lower()
    if suffix in _NOT_READ:
        raise ValueError(f"{source}: {suffix} files are not read. Unpack it, or save it as CSV.")
    data = _read_bytes(path)
    # Many instruments and web sites give plain text the name .xls.
    is_xls = suffix == ".xls" and data.startswith((b"\xd0\xcf", b"PK"))
    # Each reader is imported here, so that a file waits only for the libraries that it needs.
    if suffix in (".xlsx", ".xlsm", ".ods") or is_xls:
        from pqsvm.tables.workbook import read_workbook

        return read_workbook(data, source, expected, options)
    if suffix in (".parquet", ".pq"):
        table = _read_parquet(data, source)
    elif suffix in _PROGRAMS:
        from pqsvm.tables.statistical import read_statistical

        table = read_statistical(data, source, _PROGRAMS[suffix], options)
    elif suffix in (".svm", ".libsvm", ".svmlight") or (
        suffix not in (".csv", ".tsv") and _LIBSVM_START.match(data.removeprefix(codecs.BOM_UTF8))
    ):
        from pqsvm.tables.libsvm import read_libsvm

        table = read_libsvm(data.removeprefix(codecs.BOM_UTF8), source)
    else:
        from pqsvm.tables.delimited import read_delimited

        return read_delimited(data, source, expected, options)
    if options.transpose:
        raise ValueError(f"--transpose is for text files and workbooks, which {source} is not.")
    table.options = options
    return table


def _read_bytes(path: Path) -> bytes:
    limits.check(path.stat().st_size, limits.FILE_BYTES, f"bytes in {path.name}")
    blocks, size = [], 0
    with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        try:
            while block := file.read(2**24):
                size += len(block)
                limits.check(size, limits.FILE_BYTES, f"bytes in {path.name}, once unpacked")
                blocks.append(block)
        except (OSError, zlib.error, lzma.LZMAError, EOFError) as error:
            raise ValueError(f"{path.name} is damaged, or misnamed ({error}).") from error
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
        index = (contents.schema.pandas_metadata or {}).get("index_columns", [])
    except (arrow.ArrowException, OSError, UnicodeError, JSONDecodeError) as error:
        raise ValueError(f"{source} is damaged, or not a Parquet file ({error}).") from error
    if frame.empty:
        raise ValueError(f"{source} is empty.")
    table = table_from_frame(frame, source)
    table.how_read = "Parquet"
    table.no_features = {name: "stored index" for name in index if isinstance(name, str)}
    return table
