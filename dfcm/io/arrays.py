"""Arrays of rows x features, in .npy and Zarr."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.io import limits
from dfcm.io.errors import reading, require
from dfcm.io.files import File
from dfcm.io.images.cube import map_axes, opened
from dfcm.io.source import (
    PartValues,
    ReadOptions,
    Source,
    float_copy,
    numbered,
    pick,
)

_RESULTS = ("memberships", "labels", "top_membership")
_LARGE_BYTES = 256 << 20
# In Zarr's version 2, which has the last of these, the array's own fill value marks gaps.
_DECODED_BY_XARRAY = {
    "scale_factor",
    "add_offset",
    "_FillValue",
    "missing_value",
    "_ARRAY_DIMENSIONS",
}


class StoredArray(Source[slice]):
    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(options)
        self.file, is_zarr = file, file.suffix != ".npy"
        with reading(file):
            array, stored = _open(file)
            if array.ndim not in (1, 2) or not array.size:
                raise ValueError(f"an array must be rows x features; got the shape {array.shape}")
            self.n_rows, n_columns = array.shape[0], prod(array.shape[1:])
            limits.check_shape(self.n_rows, n_columns)
            self.dtype = float_copy(np.empty(0, array.dtype)).dtype
            nbytes = 2 * min(stored, self.n_rows) * n_columns * self.dtype.itemsize
            limits.check_room("one row of its chunks", nbytes, "rechunk it by fewer rows")
        self.names = numbered("column", n_columns)
        wanted = options.part_bytes // (self.dtype.itemsize * len(self.names))
        self.step = min(max(wanted // stored, 1) * stored, self.n_rows)
        self.to_zarr = is_zarr or array.nbytes > _LARGE_BYTES
        if self.to_zarr:
            require("zarr", "zarr")
        self.results = tuple(name + (".zarr" if self.to_zarr else ".npy") for name in _RESULTS)

    def split(self) -> list[slice]:
        starts = range(0, self.n_rows, self.step)
        return [slice(start, min(start + self.step, self.n_rows)) for start in starts]

    def read(self, part: slice, columns: Sequence[int]) -> PartValues:
        with reading(self.file):
            values = float_copy(np.asarray(_open(self.file)[0][part]))
        return PartValues(pick(values.reshape(-1, len(self.names)), columns))

    def locate(self, part: slice, row: int) -> str:
        return f"row {part.start + row} (counting from 0)"

    def plan_typicality(self) -> None:
        super().plan_typicality()
        self.results = (*self.results[:3], self.results[1].replace("labels", "typicality"))

    def _layouts(self, c: int) -> list[tuple[str, tuple[int, ...], Any, Any]]:
        """Each result's name, its shape beyond the rows, its type, and its place in a piece."""
        shares = self.dtype if self.to_zarr else np.float64
        each = [
            ((c,), shares, slice(2, 2 + c)),
            ((), np.int32, 0),
            ((), shares, 1),
            ((), shares, -1),
        ]
        return [(name, *own) for name, own in zip(self.results, each, strict=False)]

    def begin(self, folder: Path, n_clusters: int) -> None:
        if not self.to_zarr:
            return
        for name, tail, dtype, _ in self._layouts(n_clusters):
            # A part owns whole chunks, so no two tasks ever write the same file.
            require("zarr", "zarr").create_array(
                folder / name, shape=(self.n_rows, *tail), chunks=(self.step, *tail), dtype=dtype
            )

    def write(self, part: slice, labels: Array, memberships: Array, piece: Path) -> None:
        rows = np.column_stack([labels, self.with_top(memberships)])
        if not self.to_zarr:
            piece.write_bytes(rows.tobytes())
            return
        for name, _, dtype, own in self._layouts(memberships.shape[1] - self.has_typicality):
            array = require("zarr", "zarr").open_array(piece.with_name(name), mode="r+")
            array[part] = rows[:, own].astype(dtype)
        piece.touch()

    def finish(self, pieces: Mapping[Path, slice], folder: Path, n_clusters: int) -> None:
        if self.to_zarr:  # the parts have written into the arrays themselves
            return
        for name, tail, dtype, own in self._layouts(n_clusters):
            header = {"descr": np.dtype(dtype).str, "fortran_order": False}
            with (folder / name).open("wb") as file:
                np.lib.format.write_array_header_1_0(file, header | {"shape": (self.n_rows, *tail)})
                for piece in pieces:
                    rows = np.fromfile(piece).reshape(-1, 2 + n_clusters + self.has_typicality)
                    file.write(rows[:, own].astype(dtype).tobytes())


def is_cube(file: File, options: ReadOptions) -> bool:
    """Whether a Zarr store is a group of maps, and no array of rows x features."""
    with reading(file):
        node = require("zarr", "zarr").open(zarr_store(file), mode="r")
        arrays = dict(node.arrays()).values() if hasattr(node, "arrays") else ()
        if not any(map(_coordinates, arrays)):
            return False
        # Several arrays of one shape are the bands of a map, if their dimensions say so.
        with opened(zarr_store(file), is_zarr=True) as cube:
            variables = [own for own in cube.data_vars.values() if own.ndim > 1]
            are_maps = any(map(map_axes, variables)) and (options.variable or variables[1:])
            return bool(are_maps) or any(own.ndim > 2 for own in variables)


def _open(file: File) -> tuple[Any, int]:
    """An array that reads when it is sliced, and the rows in each of its chunks."""
    if file.suffix == ".npy":
        return np.lib.format.open_memmap(file.path, "r"), 1
    node = require("zarr", "zarr").open(zarr_store(file), mode="r")
    if hasattr(node, "arrays"):
        arrays = dict(node.arrays())
        axes = {name for array in arrays.values() for name in _coordinates(array)}
        names = sorted(name for name in arrays.keys() - axes if arrays[name].ndim)
        if len(names) != 1:
            raise ValueError(f"add one of its arrays to the path: {', '.join(names or arrays)}")
        file, node = file / names[0], arrays[names[0]]
    rows = (node.chunks or (1,))[0]
    if not _DECODED_BY_XARRAY & set(node.attrs):
        return node, rows
    variables = require("xarray", "zarr").open_zarr(
        zarr_store(file.parent),
        chunks=None,
        consolidated=False,
        decode_times=False,
        decode_timedelta=False,
        create_default_indexes=False,
    )
    return variables[file.name].variable, rows


def zarr_store(file: File) -> Any:
    return file.local or file.fs.get_mapper(file.path)


def _coordinates(array: Any) -> list[str]:
    """The names of the arrays that label this one's axes."""
    dimensions = getattr(array.metadata, "dimension_names", array.attrs.get("_ARRAY_DIMENSIONS"))
    return [*(dimensions or ()), *array.attrs.get("coordinates", "").split()]
