"""The limits of size. A small file can describe a huge input, so each is checked before reading."""

from __future__ import annotations

from dfcm.engine.executor import current_executor
from dfcm.engine.memory import fits_in_memory

LINE_BYTES = 32 << 20
TEXT_COLUMNS, COLUMNS = 1_000_000, 10_000_000
PHOTOGRAPH_PIXELS = 300_000_000
EMPTY_SHEET_CELLS = 10_000_000
ROWS, VALUES = 10**11, 10**13


def check(what: str, count: int, limit: int, advice: str) -> None:
    if count > limit:
        raise ValueError(f"it has {count:,} {what}, and the limit is {limit:,}; {advice}")


def check_shape(n_rows: int, n_columns: int, most_columns: int = COLUMNS) -> None:
    check("columns", n_columns, most_columns, "each row must be one thing to cluster")
    check("rows or pixels", n_rows, ROWS, "cluster a part of it")
    check("values", n_rows * n_columns, VALUES, "cluster a part of it")


def check_room(what: str, nbytes: int, advice: str) -> None:
    """Refuse a part that cannot be divided, if this process would have to hold it and cannot."""
    if not current_executor().remote and not fits_in_memory(nbytes):
        raise ValueError(f"{what} needs {nbytes / 1e9:,.1f} GB, more than is free; {advice}")
