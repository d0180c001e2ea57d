"""Arrays of rows x features, in .npy and Zarr."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.io.source import (
    Block,
    ReadOptions,
    Source,
    as_floats,
    blank_out,
    load_piece,
    numbered,
    pick,
    reading,
    require,
    save_piece,
)

_RESULTS = ("memberships", "labels", "top_membership")
_LARGE_BYTES = 256 << 20


class Matrix(Source[slice]):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(options)
        self.path = path
        with reading(path):
            array = self._open()
            if array.ndim not in (1, 2) or not array.size:
                raise ValueError(f"an array must be rows x features; got the shape {array.shape}")
            self.dtype = as_floats(array[:1]).dtype
        self.n_rows = array.shape[0]
        self.names = numbered("column", array.size // self.n_rows)
        stored = getattr(array, "chunks", (1,))[0]
        wanted = options.part_bytes // (self.dtype.itemsize * len(self.names))
        self.step = min(max(wanted // stored, 1) * stored, self.n_rows)
        self.to_zarr = path.is_dir() or array.nbytes > _LARGE_BYTES
        if self.to_zarr:
            require("zarr", "zarr")
        self.results = tuple(name + (".zarr" if self.to_zarr else ".npy") for name in _RESULTS)

    def _open(self) -> Any:
        if not self.path.is_dir():
            return np.lib.format.open_memmap(self.path, "r")
        store = require("zarr", "zarr").open(self.path, mode="r")
        arrays = dict(store.arrays()) if hasattr(store, "arrays") else {"": store}
        if len(arrays) != 1:
            raise ValueError(f"name one array in this group: {', '.join(sorted(arrays))}")
        return arrays.popitem()[1]

    def split(self) -> list[slice]:
        starts = range(0, self.n_rows, self.step)
        return [slice(start, min(start + self.step, self.n_rows)) for start in starts]

    def read(self, part: slice, columns: Sequence[int]) -> Block:
        with reading(self.path):
            values = as_floats(self._open()[part]).reshape(-1, len(self.names))
        return Block(blank_out(pick(values, columns), self.options.na))

    def locate(self, part: slice, row: int) -> str:
        return f"row {part.start + row} (counting from 0)"

    def _layouts(self, n_clusters: int) -> list[tuple[str, tuple[int, ...], Any]]:
        tails, dtypes = [(n_clusters,), (), ()], [self.dtype, np.int32, self.dtype]
        return list(zip(self.results, tails, dtypes, strict=True))

    def begin(self, folder: Path, n_clusters: int) -> None:
        for name, tail, dtype in self._layouts(n_clusters) if self.to_zarr else ():
            # A part owns whole chunks, so no two tasks ever write the same file.
            require("zarr", "zarr").create_array(
                folder / name, shape=(self.n_rows, *tail), chunks=(self.step, *tail), dtype=dtype
            )

    def write(self, part: slice, labels: Array, memberships: Array, piece: Path) -> None:
        results = memberships, labels, memberships.max(axis=1)
        if not self.to_zarr:
            save_piece(piece, *results)
            return
        for name, values in zip(self.results, results, strict=True):
            require("zarr", "zarr").open_array(piece.with_name(name), mode="r+")[part] = values
        piece.touch()

    def finish(self, pieces: Mapping[Path, slice], folder: Path, n_clusters: int) -> None:
        if self.to_zarr:
            return
        for name, *blocks in zip(self.results, *map(load_piece, pieces), strict=True):
            np.save(folder / name, np.concatenate(blocks))
