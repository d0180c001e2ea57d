"""The clusters' cores: the rows whose membership is at least some level."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from dfcm.arrays import Array
from dfcm.encoding.cells import has_texts, taken
from dfcm.fit.predict import in_cores
from dfcm.io.errors import writing
from dfcm.io.source import Cells, beside
from dfcm.io.tables.spreadsheet import csv_line, csv_lines

_OWN = ["cluster", "membership", "row"]
_BATCH_ROWS = 1 << 18


def core_rows(
    least: float,
    start: int,
    labels: Array,
    memberships: Array,
    cells: Cells,
    features: frozenset[str],
) -> pa.Table:
    """Those of a part, with the first column of their table if that can name them."""
    rows, own = in_cores(labels, memberships, least)
    first = [name for name in list(cells)[:1] if name not in features and has_texts(cells[name])]
    names = [taken(cells[name], rows).cast(pa.string()).fill_null("") for name in first]
    columns = [labels[rows], own, start + rows + 1, *names]
    return pa.table(columns, [*_OWN, *beside(first, _OWN)])


def write_cores(parts: Sequence[pa.Table], path: Path) -> None:
    """By cluster, with the highest membership first."""
    table = pa.concat_tables(parts).sort_by(
        [("cluster", "ascending"), ("membership", "descending")]
    )
    table = table.set_column(1, "membership", pc.round(table["membership"], 6))
    with writing(path), path.open("wb") as file:
        file.write(csv_line(table.column_names))
        for batch in table.to_batches(_BATCH_ROWS):
            file.write(csv_lines([own.cast(pa.string()) for own in batch.columns]))
