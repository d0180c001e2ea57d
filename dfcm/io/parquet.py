"""Parquet tables, a few row groups to a part."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dfcm.arrays import Array
from dfcm.io.cells import to_numbers
from dfcm.io.source import Block, ReadOptions, Source, beside, blank_out, reading, result_names


@dataclass(frozen=True)
class RowGroups:
    path: Path
    groups: range
    first_row: int
    partition: Mapping[str, str]  # from folder names such as year=2024


class ParquetTable(Source[RowGroups]):
    is_table = named = True
    results = ("memberships.parquet",)

    def __init__(self, files: Sequence[Path], options: ReadOptions, root: Path) -> None:
        super().__init__(options)
        self._files, self._root = files, root
        schemas = []
        for path in files:
            with reading(path):
                schemas.append(pq.read_schema(path))
            if set(schemas[-1].names) != set(schemas[0].names):
                raise ValueError(f"{path} does not have the columns of {files[0]}")
        with reading(files[-1]):
            self.schema = pa.unify_schemas(schemas, promote_options="permissive")
        self.names = self.schema.names
        index = (self.schema.pandas_metadata or {}).get("index_columns", [])
        for j, column in enumerate(self.schema):
            if column.name in index:
                self.not_features[j] = "row names"
            elif not _is_number(column.type):
                self.not_features[j] = f"of type {column.type}"

    def split(self) -> list[RowGroups]:
        files, self._files = self._files, []
        parts = []
        for path in files:
            metadata = pq.read_metadata(path)
            folders = path.parent.relative_to(self._root).parts
            pairs = (unquote(name).split("=", 1) for name in folders if "=" in name)
            partition = {key: value for key, value in pairs if key not in self.names}
            start = first_row = rows = size = 0
            for stop in range(1, metadata.num_row_groups + 1):
                group = metadata.row_group(stop - 1)
                rows += group.num_rows
                last = max(group.total_byte_size, 8 * group.num_rows * group.num_columns)
                size += last
                if size + last > self.options.part_bytes or stop == metadata.num_row_groups:
                    parts.append(RowGroups(path, range(start, stop), first_row, partition))
                    start, first_row, size = stop, rows, 0
        return parts

    def _table(self, part: RowGroups, names: Sequence[str]) -> pa.Table:
        with reading(part.path), pq.ParquetFile(part.path) as file:
            return file.read_row_groups(part.groups, names, use_threads=False)

    def read(self, part: RowGroups, columns: Sequence[int]) -> Block:
        table = self._table(part, [self.names[column] for column in columns])
        values, words = np.empty((len(table), len(columns)), order="F"), {}
        for j, column in enumerate(columns):
            cells = table[self.names[column]]
            with reading(part.path):
                if _is_number(cells.type) or pa.types.is_boolean(cells.type):
                    values[:, j] = cells.cast(pa.float64(), safe=False)
                    continue
                text = cells.cast(pa.string()).combine_chunks()
            values[:, j], found = to_numbers(text, self.options.decimal or ".", self.options.na)
            if found:
                words[column] = found
        return Block(blank_out(values, self.options.na), words)

    def locate(self, part: RowGroups, row: int) -> str:
        return f"row {part.first_row + row} of {part.path.name} (counting from 0)"

    def write(self, part: RowGroups, labels: Array, memberships: Array, piece: Path) -> None:
        table = self._table(part, self.names).select(self.names).cast(self.schema)
        for key, value in part.partition.items():
            table = table.append_column(key, pa.repeat(value, len(table)))
        added = result_names(memberships.shape[1])
        shares = [memberships.max(axis=1), *np.ascontiguousarray(memberships.T)]
        results = [labels, *(pa.array(share, from_pandas=True) for share in shares)]
        names = [*beside(table.column_names, added), *added]
        metadata = self.schema.metadata if names[: len(self.names)] == self.names else None
        table = pa.table([*table.columns, *results], names, metadata=metadata)
        repeating = [f.name for f in table.schema if not pa.types.is_floating(f.type)]
        pq.write_table(table, piece, use_dictionary=repeating)

    def finish(self, pieces: Mapping[Path, RowGroups], folder: Path, n_clusters: int) -> None:
        target = folder / self.results[0]
        if len(pieces) == 1:
            next(iter(pieces)).replace(target)
            return
        target.mkdir()
        for piece in pieces:
            piece.replace(target / f"{piece.name}.parquet")


def _is_number(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )
