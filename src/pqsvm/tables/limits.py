"""The largest input that is accepted. Each limit is checked before the work that it bounds."""

FILE_BYTES = 2**30
MODEL_BYTES = 2**31
ROWS = 5_000_000
COLUMNS = 100_000
SPARSE_COLUMNS = 20_000_000
CELLS = 200_000_000
CATEGORIES = 2_000
CLASSES = 1_000
SETTINGS = 10_000
FOLDS = 20_000


def check(count: int, limit: int, what: str, advice: str = "") -> None:
    """Refuse `count` if it is past `limit`."""
    if count > limit:
        raise ValueError(f"Too many {what}: the limit is {limit:,}. {advice}".strip())


def check_shape(n_rows: int, n_columns: int, source: str) -> None:
    """Refuse a dense table that is too long, too wide or too large."""
    check(n_rows, ROWS, f"rows in {source}")
    check(n_columns, COLUMNS, f"columns in {source}")
    check(n_rows * n_columns, CELLS, f"cells in {source}")
