"""Reading LIBSVM's sparse format: a label, then index:value pairs, on each line."""

import io
import re

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from pqsvm.tables import limits
from pqsvm.tables.table import TEXT, Table

LABEL = "label"


def read_libsvm(data: bytes, source: str) -> Table:
    """Index j becomes column j, so that two files agree whether or not both use index 0."""
    limits.check(data.count(b"\n"), limits.ROWS, f"rows in {source}")
    stripped = (line.partition(b"#")[0].strip() for line in data.splitlines())
    rows = {number: line for number, line in enumerate(stripped, start=1) if line}
    if not rows:
        raise ValueError(f"{source} is empty.")
    numbers, lines = list(rows), list(rows.values())
    try:
        features = _parse(lines)
    except (ValueError, OverflowError) as error:
        raise ValueError(
            f"{source}, line {numbers[_first_bad_line(lines)]}: expected a numeric label, then "
            "index:value pairs with rising indices and finite values."
        ) from error
    limits.check(features.shape[1] - 1, limits.SPARSE_COLUMNS, f"columns in {source}")
    if _is_kernel_matrix(features):
        raise ValueError(
            f"{source} is in LIBSVM's precomputed kernel form, where 0:N numbers the rows. "
            'Give the features themselves, or use SVC(kernel="precomputed") in Python.'
        )
    labels = np.array([re.split(rb"\s", line, maxsplit=1)[0].decode() for line in lines], TEXT)
    return Table(source, {LABEL: labels}, np.array(numbers), "line", "LIBSVM", sparse=features)


def _is_kernel_matrix(features: sparse.csr_matrix) -> bool:
    """Whether index 0 holds serial numbers: of these rows, or of some rows of a larger matrix."""
    n_rows, width = features.shape
    serials = np.unique(features[:, 0].toarray())
    if (
        len(serials) < max(n_rows, 3)
        or not np.isin(serials, np.arange(1, max(n_rows + 1, width))).all()
    ):
        return False
    return serials[-1] == n_rows or (n_rows >= 10 and features.nnz == n_rows * width)


def _parse(lines: list[bytes]) -> sparse.csr_matrix:
    features, _ = load_svmlight_file(io.BytesIO(b"\n".join(lines)), zero_based=True)
    if not np.isfinite(features.data).all():
        raise ValueError("a value is not finite")
    return features


def _first_bad_line(lines: list[bytes]) -> int:
    """Bisect, as the parser's message names no line."""
    start, stop = 0, len(lines)
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            _parse(lines[start:middle])
            start = middle
        except (ValueError, OverflowError):
            stop = middle
    return start
