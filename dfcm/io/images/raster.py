"""What all images share: slabs of pixels, a mask, thumbnails and pieces of results."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

import numpy as np

from dfcm.arrays import Array
from dfcm.imaging.slabs import grid_of
from dfcm.io import limits
from dfcm.io.errors import reading
from dfcm.io.images.gdal import shift_between
from dfcm.io.source import PartValues, ReadOptions, Source

Pieces = Mapping[Path, slice]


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
        self.copy = scratch / uuid4().hex  # for a format that needs one
        self.mask: Raster | None = None
        self._classes: Sequence[int] = ()
        self._further: dict[str, Sequence[str]] = {}  # the bands of images beside the memberships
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

    @abstractmethod
    def _write_labels(self, path: Path, slabs: Iterator[Array], codes: Sequence[int]) -> None:
        """`codes` has each cluster's value in the image."""

    @abstractmethod
    def _write_bands(self, path: Path, pieces: Pieces, first: int, names: Sequence[str]) -> None:
        """An image of floats, from the planes that begin at `first`."""

    @property
    def spacing(self) -> tuple[float, ...]:
        """A pixel's size along each axis of `grid`."""
        sizes = np.ones(3) if self.affine is None else np.linalg.norm(self.affine[:-1, :-1], axis=0)
        return tuple(float(size) or 1.0 for size in sizes[: len(self.grid)][::-1])

    @property
    def _line_bytes(self) -> int:
        return 4 * prod(self.grid[1:]) * len(self.names)

    def zero(self, columns: Sequence[int], dtype: Any) -> Array:
        """What the program that cut out the image left around it, for each of these bands."""
        return np.asarray(self.unpack(np.zeros((1, len(columns)), dtype), columns)[0])

    def check_grid(self, other: Raster, name: str, own_name: str = "the image") -> None:
        """Refuse an image whose pixels are not this one's, and say how they differ."""
        advice = "resample it to match"
        if other.grid != self.grid:
            sizes = (" x ".join(map(str, image.grid[::-1])) for image in (other, self))
            raise ValueError(
                f"{name}'s grid is {next(sizes)}, {own_name}'s {next(sizes)}; {advice}"
            )
        if self.affine is None or other.affine is None:
            return
        pixel = np.abs(self.affine[:-1, :-1]).max()
        # One CRS can be written in many ways, so see whether the two move the image's corner.
        differ = self.crs and other.crs and other.crs != self.crs
        if differ and not shift_between(other.crs, self.crs, self.affine[:2, -1]) < pixel / 2:
            raise ValueError(
                f"{name}'s CRS is {other.crs}, {own_name}'s {self.crs}; reproject it to match"
            )
        if not np.allclose(other.affine, self.affine, rtol=0, atol=pixel / 100):
            raise ValueError(
                f"{name} lies elsewhere than {own_name}: {_placing(other.affine)}, against "
                f"{_placing(self.affine)}; {advice}"
            )

    def keep_within(self, mask: Raster, bands: Sequence[int] | None = None) -> None:
        """Leave out the pixels that these bands of the mask, or all of them, do not select."""
        self.mask = mask
        self._mask_bands = bands or [
            j for j in range(len(mask.names)) if j not in mask.not_features
        ]
        if self.options.mask_values and len(self._mask_bands) > 1:
            raise ValueError(f"--mask-values needs a mask of one band; got {len(self._mask_bands)}")

    def split(self) -> list[slice]:
        step, height = max(self.options.part_bytes // self._line_bytes, 1), self.grid[0]
        return [slice(start, min(start + step, height)) for start in range(0, height, step)]

    def read(self, part: slice, columns: Sequence[int]) -> PartValues:
        with reading(self.path):
            values = self._pixels(part, columns)
        if not (mask := self.mask):
            return PartValues(values)
        with reading(mask.path):
            codes = mask._pixels(part, self._mask_bands)
        wanted = np.array(self.options.mask_values, codes.dtype)
        outside = ~(np.isin(codes, wanted) if len(wanted) else np.nan_to_num(codes)).any(axis=1)
        n_masked = int((outside & ~np.isnan(values).all(axis=1)).sum())
        values[outside] = np.nan
        return PartValues(values, masked_rows=n_masked)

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

    def plan_results(self, classes: Sequence[int], corrected: Sequence[str]) -> None:
        """Labels may be the classes' codes, and a bias field may come with its corrected bands."""
        self._classes = classes
        if corrected:
            self._plan_images(bias_field=["bias_field"], corrected=corrected)

    def plan_typicality(self) -> None:
        super().plan_typicality()
        self._plan_images(typicality=["typicality"])

    def _plan_images(self, **bands: Sequence[str]) -> None:
        self._further = {**self._further, **bands}
        names = (self.results[1].replace("memberships", name) for name in self._further)
        self.results = (*self.results[:2], *names)

    def write(self, part: slice, labels: Array, memberships: Array, piece: Path) -> None:
        """The bands of any further images follow the memberships, as further columns."""
        planes = np.empty((1 + memberships.shape[1], len(labels)), np.float32)
        planes[0], planes[1:] = labels, memberships.T
        piece.write_bytes(planes.data)

    def finish(self, pieces: Pieces, folder: Path, n_clusters: int) -> None:
        codes, first = self._classes or range(n_clusters), 1
        labels = (slab.astype(np.int16) for slab in self.slabs(pieces, 0))
        self._write_labels(folder / self.results[0], labels, codes)
        images = [f"membership_{code}" for code in codes], *self._further.values()
        for name, bands in zip(self.results[1:], images, strict=True):
            self._write_bands(folder / name, pieces, first, bands)
            first += len(bands)

    def load_plane(self, piece: Path, part: slice, plane: int) -> Array:
        """Of what `write` left: plane 0 has the labels."""
        shape = grid_of(part, self.grid)
        size = prod(shape)
        return np.fromfile(piece, "f4", size, offset=4 * plane * size).reshape(shape)

    def slabs(self, pieces: Pieces, first: int, count: int = 1) -> Iterator[Array]:
        """The image of one plane after another, without ever holding more than a slab."""
        planes = range(first, first + count)
        return (self.load_plane(*piece, plane) for plane in planes for piece in pieces.items())


def _placing(affine: Array) -> str:
    corner, steps = affine[:-1, -1], np.diag(affine)[:-1]
    words = (", ".join(f"{x:.10g}" for x in own) for own in (corner, steps))
    return f"a corner at ({next(words)}) with steps of ({next(words)})"


def write_pages(
    path: Path, slabs: Iterator[Array], shape: Sequence[int], dtype: str, axes: str
) -> None:
    """A TIFF with a grey page for each plane of `shape`."""
    import tifffile

    is_large = prod(shape) * np.dtype(dtype).itemsize > 2**31
    pages = (slab.tobytes() for slab in slabs)
    tifffile.imwrite(
        path,
        pages,
        shape=tuple(shape),
        dtype=dtype,
        photometric="minisblack",
        bigtiff=is_large,
        metadata={"axes": axes},
    )
