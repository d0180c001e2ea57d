"""Single cells in AnnData's .h5ad: X, a layer or an entry of obsm, with results keyed by cell."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from dfcm.arrays import Array
from dfcm.engine.executor import current_executor
from dfcm.io import limits
from dfcm.io.errors import reading, require
from dfcm.io.source import (
    Cells,
    PartValues,
    ReadOptions,
    Source,
    distinct,
    float_copy,
    numbered,
    pick,
    result_names,
)
from dfcm.io.tables.spreadsheet import join_results, write_results
from dfcm.text import listing


@dataclass(frozen=True, eq=False)
class CellRange:
    rows: slice
    obs: pa.Table  # their names, then their annotations


class AnnData(Source[CellRange]):
    named = True
    results = ("memberships.csv",)

    def __init__(self, path: Path, options: ReadOptions, scratch: Path) -> None:
        super().__init__(options)
        self.path = path
        with _opened(path) as file:
            if not hasattr(file.get("obs"), "keys"):
                raise ValueError("it is no AnnData file, or one from before 0.7; save it again")
            self.entry = _entry(file, options)
            matrix = file[self.entry]
            n_rows, n_columns = shape = _shape(matrix)
            limits.check_shape(n_rows, n_columns)
            self._obs: Any = _table(file["obs"])
            if options.obsm:
                self.names = numbered(options.obsm, n_columns)
            else:
                self.names = distinct(_table(file["var"])[0].to_pylist())
            if (len(self._obs), len(self.names)) != shape:
                raise ValueError(f"its obs and var do not match the shape {shape} of {self.entry}")
            self.notes.append(f"Read from {self.entry}.")
            if not options.obsm and len(file.get("obsm", ())):
                self.notes[-1] += (
                    f" --obsm reads an embedding instead: {listing(list(file['obsm']))}."
                )
            if _form(matrix) == "csc":
                self.path = _by_rows(matrix, shape, self.entry, scratch / "rows.h5")
        self.key = self._obs.column_names[0]

    def split(self) -> list[CellRange]:
        current_executor().check_visible([self.path])
        obs, self._obs = self._obs, None
        step = max(self.options.part_bytes // (4 * len(self.names)), 1)
        spans = (slice(start, min(start + step, len(obs))) for start in range(0, len(obs), step))
        # A slice would carry the whole table to a worker.
        return [CellRange(rows, obs.take(np.arange(rows.start, rows.stop))) for rows in spans]

    def read(self, part: CellRange, columns: Sequence[int]) -> PartValues:
        with _opened(self.path) as file:
            matrix, rows = file[self.entry], part.rows
            if not _form(matrix):
                return PartValues(pick(float_copy(matrix[rows]), columns))
            starts = matrix["indptr"][rows.start : rows.stop + 1]
            data, places = (matrix[name][starts[0] : starts[-1]] for name in ("data", "indices"))
            shape = len(starts) - 1, len(self.names)
            values = sparse.csr_array((float_copy(data), places, starts - starts[0]), shape)
            values.check_format()
            return PartValues(pick(values.toarray(), columns))

    def locate(self, part: CellRange, row: int) -> str:
        return f"cell {part.obs[0][row].as_py()}"

    def write(self, part: CellRange, labels: Array, memberships: Array, piece: Path) -> Cells:
        texts = [own.combine_chunks().cast(pa.string()).fill_null("") for own in part.obs.columns]
        write_results(texts, labels, self.with_top(memberships), piece)
        return dict(zip(part.obs.column_names, part.obs.columns, strict=True))

    def finish(self, pieces: Mapping[Path, CellRange], folder: Path, n_clusters: int) -> None:
        names = next(iter(pieces.values())).obs.column_names
        added = result_names(n_clusters, self.has_typicality)
        join_results(names, added, pieces, folder / self.results[0])


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Without a lock, which shared file systems often lack."""
    with reading(path), require("h5py", "h5ad").File(path, "r", locking=False) as file:
        yield file


def _entry(file: Any, options: ReadOptions) -> str:
    if options.layer and options.obsm:
        raise ValueError("give --layer or --obsm, and not both")
    group, name = ("obsm", options.obsm) if options.obsm else ("layers", options.layer)
    entry = f"{group}/{name}" if name else "X"
    if entry not in file:
        flags = {"obsm": "--obsm", "layers": "--layer"}
        held = [f"{flag} {own}" for group, flag in flags.items() for own in file.get(group, ())]
        held = ["X", *held] if "X" in file else held
        raise ValueError(f"it has no {entry}; it has {listing(held) or 'none'}")
    return entry


def _form(matrix: Any) -> str:
    """csr or csc; empty for a dense array."""
    return str(matrix.attrs["encoding-type"])[:3] if hasattr(matrix, "keys") else ""


def _shape(matrix: Any) -> tuple[int, ...]:
    shape = matrix.attrs.get("shape", ()) if _form(matrix) else matrix.shape or ()
    if len(shape) != 2 or not all(shape):
        raise ValueError(
            f"its {matrix.name[1:]} is no array of cells x features; store a frame as its values"
        )
    return tuple(map(int, shape))


def _by_rows(matrix: Any, shape: tuple[int, ...], entry: str, path: Path) -> Path:
    """A copy that can be read a few cells at a time."""
    limits.check_room("its CSC matrix", 32 * matrix["data"].size, "save it as CSR")
    names = "data", "indices", "indptr"
    columns = sparse.csc_array(tuple(matrix[name][:] for name in names), shape)
    columns.check_format()
    rows = columns.tocsr()
    with require("h5py", "h5ad").File(path, "w", locking=False) as file:
        for name in names:
            file[f"{entry}/{name}"] = getattr(rows, name)
        file[entry].attrs["encoding-type"] = "csr_matrix"
    return path


def _table(frame: Any) -> pa.Table:
    """A stored data frame, with its index first."""
    index, others = frame.attrs["_index"], list(map(str, frame.attrs["column-order"]))
    others = [name for name in others if name != index]
    names = distinct(["cell" if index == "_index" else index, *others])
    return pa.table([_column(frame[name]) for name in (index, *others)], names)


def _column(stored: Any) -> pa.Array:
    if hasattr(stored, "keys") and "mask" in stored:
        return pa.array(_values(stored["values"]), mask=stored["mask"][:])
    if hasattr(stored, "keys"):
        codes, levels = stored["codes"][:], stored["categories"]
    elif "categories" in stored.attrs:  # as anndata 0.7 stores them
        codes, levels = stored[:], stored.file[stored.attrs["categories"]]
    else:
        return pa.array(_values(stored), from_pandas=True)
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), _column(levels))


def _values(stored: Any) -> Any:
    return stored.asstr()[:] if stored.dtype.kind in "OS" else stored[:]
