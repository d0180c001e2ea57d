"""Parquet tables, a few row groups to a part."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dfcm.arrays import Array
from dfcm.engine.executor import current_executor
from dfcm.engine.memory import fits_in_memory
from dfcm.io import limits
from dfcm.io.errors import reading
from dfcm.io.files import File
from dfcm.io.source import Cells, PartValues, ReadOptions, beside, distinct, numbered, result_names
from dfcm.io.tables.schema import is_number, is_vector, joint_schema, range_index
from dfcm.io.tables.table import Table

# A larger row group is divided, although each piece then decodes the rows above it too.
_GROUP_BYTES = 16 * ReadOptions.part_bytes
_COPIES = 16  # of a part that reading has under way
_BATCH_VALUES = 1 << 22


@dataclass(frozen=True)
class RowGroups:
    file: File
    groups: range
    first_row: int  # of these groups, in the file
    rows: range  # of the file


class _Footer(NamedTuple):
    schema: pa.Schema
    groups: list[tuple[int, int]]  # the rows and bytes of each
    has_int96: bool


class ParquetTable(Table[RowGroups]):
    named = True
    results = ("memberships.parquet",)

    def __init__(self, files: Sequence[File], options: ReadOptions) -> None:
        super().__init__(options)
        self.decimal, self._int96_unit = options.decimal or ".", "ns"
        footers = {file: _footer(file, "ns") for file in files}
        with_int96 = [file for file in files if footers[file].has_int96]
        if any(current_executor().stream(_outlasts_nanoseconds, with_int96)):
            self._int96_unit = "us"
            footers |= {file: _footer(file, "us") for file in with_int96}
        self.schema, labels = joint_schema({file: footers[file].schema for file in files})
        self._places: list[tuple[str, int | None]] = []  # each column's field, and element of it
        names: list[str] = []
        for field in self.schema:
            if is_vector(field.type) and (width := _width(files, field)):
                self.vectors[field.name] = range(len(names), len(names) + width)
                self._places += [(field.name, k) for k in range(width)]
                names += numbered(field.name, width)
                self.notes.append(
                    f"The {width:,} elements of {field.name} are columns; "
                    f"--exclude {field.name} leaves them out."
                )
                continue
            if field.name in labels or not is_number(field.type):
                self.not_features[len(names)] = labels.get(field.name, f"of type {field.type}")
            self._places.append((field.name, None))
            names.append(field.name)
        self.names = distinct(names)
        self._parts = [part for file in files for part in self._split(file, footers[file])]

    def split(self) -> list[RowGroups]:
        parts, self._parts = self._parts, []
        return parts

    def _split(self, file: File, footer: _Footer) -> Iterator[RowGroups]:
        with reading(file):
            limits.check_shape(sum(count for count, _ in footer.groups), len(self.names))
        start = first_row = rows = size = 0
        for stop, (count, nbytes) in enumerate(footer.groups, 1):
            rows += count
            last = max(nbytes, 8 * count * len(self.names))
            size += last
            if size + last > self.options.part_bytes or stop == len(footer.groups):
                most = _GROUP_BYTES
                while not fits_in_memory(_COPIES * min(size, most)):
                    most //= 2
                step = -((first_row - rows) // (size // most + 1)) or 1
                for row in range(first_row, rows, step):
                    piece = range(row, min(row + step, rows))
                    yield RowGroups(file, range(start, stop), first_row, piece)
                start, first_row, size = stop, rows, 0

    def _table(self, part: RowGroups, names: Sequence[str]) -> pa.Table:
        """These fields of a part, in the types that all the files share."""
        batches, row = [], part.first_row
        with _opened(part.file, self._int96_unit) as parquet:
            own = parquet.schema_arrow
            stored = [name for name in names if name in own.names]
            size = max(_BATCH_VALUES // len(self.names), 1)
            for batch in parquet.iter_batches(size, part.groups, stored, use_threads=False):
                if row + len(batch) > part.rows.start:
                    batches.append(batch[max(part.rows.start - row, 0) : part.rows.stop - row])
                if (row := row + len(batch)) >= part.rows.stop:
                    break
            table, partition = pa.Table.from_batches(batches), dict(part.file.partition)

            def column(field: pa.Field) -> Any:
                if field.name in own.names:
                    return table[field.name]
                if (index := range_index(own)) and field.name == index.name:
                    return pa.array(index.start + index.step * np.array(part.rows))
                return pa.repeat(pa.scalar(partition.get(field.name), pa.string()), len(part.rows))

            fields = [self.schema.field(name) for name in names]
            return pa.table([column(field).cast(field.type) for field in fields], names)

    def read(self, part: RowGroups, columns: Sequence[int]) -> PartValues:
        places = [self._places[column] for column in columns]
        table = self._table(part, list(dict.fromkeys(name for name, _ in places)))
        values, words = np.empty((len(part.rows), len(columns)), order="F"), {}
        vectors: dict[str, Array] = {}
        gap_words: set[str] = set()
        for j, (name, element) in enumerate(places):
            with reading(part.file):
                if element is not None:
                    if name not in vectors:
                        vectors[name] = self._vectors(part, name, table[name].combine_chunks())
                    values[:, j] = vectors[name][:, element]
                    continue
                cells = table[name].combine_chunks()
                values[:, j], found = self.to_values(cells, columns[j], gap_words)
            if found:
                words[columns[j]] = found
        return PartValues(values, words, gap_words=frozenset(gap_words))

    def cells(self, part: RowGroups, columns: Sequence[int]) -> list[pa.Array]:
        table = self._table(part, [self._places[column][0] for column in columns])
        return [cells.combine_chunks() for cells in table.columns]

    def _vectors(self, part: RowGroups, name: str, cells: pa.Array) -> Array:
        """A column of lists as rows x elements. An empty or missing list is a row of gaps."""
        lists, width = _lists(cells), len(self.vectors[name])
        lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
        if (is_odd := (lengths != width) & (lengths > 0)).any():
            row = int(is_odd.argmax())
            raise ValueError(
                f"row {part.rows[row]} has {lengths[row]} elements in {name!r}, where the first "
                f"rows have {width}; --exclude {name} leaves out the column"
            )
        elements = lists.flatten()
        if not pa.types.is_floating(elements.type):
            elements = elements.cast(pa.float64(), safe=False)
        present = np.asarray(elements).reshape(-1, width)
        vectors = np.full((len(lists), width), np.nan, present.dtype, order="F")
        vectors[lengths > 0] = present
        return vectors

    def locate(self, part: RowGroups, row: int) -> str:
        return f"row {part.rows[row]} of {part.file.name} (counting from 0)"

    def write(self, part: RowGroups, labels: Array, memberships: Array, piece: Path) -> Cells:
        table = self._table(part, self.schema.names)
        cells = dict(zip(table.column_names, table.columns, strict=True))
        added = result_names(memberships.shape[1] - self.has_typicality, self.has_typicality)
        shares = np.ascontiguousarray(self.with_top(memberships).T)
        results = [labels, *(pa.array(share, from_pandas=True) for share in shares)]
        own = beside(table.column_names, added)
        metadata = self.schema.metadata if own == table.column_names else None
        table = pa.table([*table.columns, *results], [*own, *added], metadata=metadata)
        repeating = [f.name for f in table.schema if not pa.types.is_floating(f.type)]
        pq.write_table(table, piece, use_dictionary=repeating)
        return cells

    def finish(self, pieces: Mapping[Path, RowGroups], folder: Path, n_clusters: int) -> None:
        target = folder / self.results[0]
        if len(pieces) == 1:
            next(iter(pieces)).replace(target)
            return
        target.mkdir()
        for piece in pieces:
            piece.replace(target / f"{piece.name}.parquet")


@contextmanager
def _opened(file: File, int96_unit: str = "ns") -> Iterator[pq.ParquetFile]:
    """With a buffer, Arrow streams a column instead of loading all of it first."""
    with (
        reading(file),
        pq.ParquetFile(
            file.path,
            filesystem=None if file.local else file.fs,
            coerce_int96_timestamp_unit=int96_unit,
            buffer_size=1 << 20,
            pre_buffer=False,
        ) as parquet,
    ):
        yield parquet


def _lists(cells: pa.Array) -> pa.Array:
    return getattr(cells, "storage", cells)


def _footer(file: File, int96_unit: str) -> _Footer:
    with _opened(file, int96_unit) as parquet:
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        sizes = [(group.num_rows, group.total_byte_size) for group in groups]
        has_int96 = any(column.physical_type == "INT96" for column in parquet.schema)
        return _Footer(parquet.schema_arrow, sizes, has_int96)


def _width(files: Sequence[File], field: pa.Field) -> int:
    """The length of a column's lists, or 0 if they differ.

    Lists of floats are judged by their first rows. Whole numbers are more often tags or tokens.
    """
    lengths: set[int] = set()
    for file in files:
        with _opened(file) as parquet:
            for batch in parquet.iter_batches(1024, columns=[field.name], use_threads=False):
                lists = _lists(batch[0])
                lengths |= set(pc.list_value_length(lists).unique().to_pylist()) - {0, None}
                limits.check_shape(len(batch), max(lengths, default=0))
                if len(lengths) > 1:
                    return 0
                if lengths and pa.types.is_floating(lists.type.value_type):
                    return lengths.pop()
    return max(lengths, default=0)


def _outlasts_nanoseconds(file: File) -> bool:
    """Spark's times have nanoseconds and reach the year 9999. Arrow holds only one or the other."""
    fine = _footer(file, "ns").schema
    with _opened(file, "us") as parquet:
        fields = [field for field in fine if field != parquet.schema_arrow.field(field.name)]
        try:
            for batch in parquet.iter_batches(columns=[f.name for f in fields], use_threads=False):
                batch.cast(pa.schema(fields))
        except pa.ArrowInvalid:
            return True
    return False
