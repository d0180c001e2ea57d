"""What all images share: slabs of pixels, a mask, thumbnails and pieces of results."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any, Literal

import numpy as np

from dfcm.arrays import Array
from dfcm.io import limits
from dfcm.io.errors import reading
from dfcm.io.images.gdal import shift_between
from dfcm.io.source import Block, ReadOptions, Source


class Raster(Source[slice]):
    """An image whose parts are slabs along the first axis of `grid`.

    With `is_mask`, a palette is not applied, since its colours need not be black at zero.
    """

    grid: tuple[int, ...]
    affine: Array | None = None
    crs: Any = None
    background: Literal["map", "scan"] | None = None  # what it is, if zeros may surround it

    def __init__(
        self, path: Path, options: ReadOptions, scratch: Path, is_mask: bool = False
    ) -> None:
        super().__init__(options)
        self.path, self.is_mask = path, is_mask
        self.copy = scratch / ("mask" if is_mask else "pixels")  # for a format that needs one
        self.mask: Raster | None = None
        with reading(path):
            self._inspect()
            limits.check_shape(prod(self.grid), len(self.names))
            limits.check_room("one line or slice", 4 * self._line_bytes, "cut the image into tiles")

    @abstractmethod
    def _inspect(self) -> None:
        """Set `grid` and `names`."""

    @abstractmethod
    def _pixels(self, part: slice, columns: Sequence[int]) -> Array:
        """A slab as new floats, pixels x bands, with NaN for nodata."""

    @property
    def _line_bytes(self) -> int:
        return 4 * prod(self.grid[1:]) * len(self.names)

    def zero(self, columns: Sequence[int], dtype: Any) -> Array:
        """What the program that cut out the image left around it, for each of these bands."""
        return np.asarray(self.unpack(np.zeros((1, len(columns)), dtype), columns)[0])

    def keep_within(self, mask: Raster) -> None:
        if mask.grid != self.grid:
            raise ValueError(f"the mask's grid is {mask.grid}, the image's {self.grid}")
        if self.affine is not None and mask.affine is not None:
            pixel = np.abs(self.affine[:-1, :-1]).max()
            # One CRS can be written in many ways, so see whether the two move the image's corner.
            differ = self.crs and mask.crs and mask.crs != self.crs
            if differ and not shift_between(mask.crs, self.crs, self.affine[:2, -1]) < pixel / 2:
                raise ValueError(
                    f"the mask's CRS is {mask.crs}, the image's {self.crs}; reproject it to match"
                )
            if not np.allclose(mask.affine, self.affine, rtol=0, atol=pixel / 100):
                raise ValueError("the mask lies elsewhere than the image; resample it to match")
        self.mask = mask

    def split(self) -> list[slice]:
        step, height = max(self.options.part_bytes // self._line_bytes, 1), self.grid[0]
        return [slice(start, min(start + step, height)) for start in range(0, height, step)]

    def read(self, part: slice, columns: Sequence[int]) -> Block:
        with reading(self.path):
            values = self._pixels(part, columns)
        if mask := self.mask:
            bands = [j for j in range(len(mask.names)) if j not in mask.not_features]
            values[~np.nan_to_num(mask.read(part, bands).values).any(axis=1)] = np.nan
        return Block(values)

    def locate(self, part: slice, row: int) -> str:
        first, *rest = np.unravel_index(row, self.grid)
        return f"the pixel at {tuple(map(int, (*rest[::-1], part.start + first)))}"

    def thumbnail(self, part: slice, values: Array) -> Array:
        """A part's share of a picture of bounded size, from one value or vector for each row."""
        stride = -(-max(self.grid) // (1000 if len(self.grid) == 2 else 200))
        slab = values.reshape(-1, *self.grid[1:], *values.shape[1:])[-part.start % stride :]
        return slab[(slice(None, None, stride),) * len(self.grid)].copy()

    def picture(self, thumbnails: Sequence[Array]) -> Array:
        """Volumes come as x, y, z."""
        picture = np.concatenate(thumbnails)
        return picture.T if len(self.grid) == 3 else picture

    def shown(self, features: Array) -> Array:
        """What to show of a thumbnail of the features beside the segmentation."""
        return np.asarray(features.mean(axis=-1, dtype=float))

    def write(self, part: slice, labels: Array, memberships: Array, piece: Path) -> None:
        planes = np.empty((1 + memberships.shape[1], len(labels)), np.float32)
        planes[0], planes[1:] = labels, memberships.T
        piece.write_bytes(planes.data)

    def load_planes(self, piece: Path, part: slice, first: int, count: int = 1) -> Array:
        """Of what `write` left: plane 0 has the labels, and each further one a cluster."""
        shape = (part.stop - part.start, *self.grid[1:])
        size = prod(shape)
        return np.fromfile(piece, "f4", count * size, offset=4 * first * size).reshape(-1, *shape)

    def label_slabs(self, pieces: Mapping[Path, slice]) -> Iterator[Array]:
        return (self.load_planes(*piece, 0)[0].astype(np.int16) for piece in pieces.items())

    def membership_slabs(self, pieces: Mapping[Path, slice], n_clusters: int) -> Iterator[Array]:
        """The image of one cluster after another, without ever holding more than a slab."""
        clusters = range(1, n_clusters + 1)
        return (self.load_planes(*piece, k)[0] for k in clusters for piece in pieces.items())


def write_pages(path: Path, slabs: Iterator[Array], shape: Sequence[int], dtype: str) -> None:
    """A TIFF with a grey page for each plane of `shape`."""
    import tifffile

    is_large = prod(shape) * np.dtype(dtype).itemsize > 2**31
    pages = (slab.tobytes() for slab in slabs)
    tifffile.imwrite(
        path, pages, shape=tuple(shape), dtype=dtype, photometric="minisblack", bigtiff=is_large
    )
