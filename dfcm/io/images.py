"""Photographs, GeoTIFF rasters and NIfTI volumes, a pixel or voxel to a row."""

from __future__ import annotations

import errno
import shutil
import warnings
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from dfcm.arrays import Array
from dfcm.io.source import (
    Block,
    ReadOptions,
    Source,
    as_floats,
    blank_out,
    distinct,
    load_piece,
    numbered,
    pick,
    reading,
    require,
    result_names,
    save_piece,
)


class Raster(Source[slice]):
    """An image whose parts are slabs along the first axis of `grid`."""

    grid: tuple[int, ...]
    affine: Array | None = None

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(options)
        self.path = path
        self.mask: Raster | None = None
        with reading(path):
            self._inspect()

    @abstractmethod
    def _inspect(self) -> None:
        """Set `grid` and `names`."""

    @abstractmethod
    def _slab(self, part: slice) -> Array:
        """The floats of a slab, bands last, with NaN for nodata."""

    def keep_within(self, mask: Raster) -> None:
        if mask.grid != self.grid:
            raise ValueError(f"the mask's grid is {mask.grid}, the image's {self.grid}")
        if self.affine is not None and mask.affine is not None:
            pixel = np.abs(self.affine[:-1, :-1]).max()
            if not np.allclose(mask.affine, self.affine, rtol=0, atol=pixel / 100):
                raise ValueError("the mask lies elsewhere than the image; resample it to match")
        self.mask = mask

    def split(self) -> list[slice]:
        line = 4 * prod(self.grid[1:]) * len(self.names)
        step, height = max(self.options.part_bytes // line, 1), self.grid[0]
        return [slice(start, min(start + step, height)) for start in range(0, height, step)]

    def _pixels(self, part: slice) -> Array:
        with reading(self.path):
            return self._slab(part).reshape(-1, len(self.names))

    def read(self, part: slice, columns: Sequence[int]) -> Block:
        values = blank_out(pick(self._pixels(part), columns), self.options.na)
        if self.mask:
            values[~np.nan_to_num(self.mask._pixels(part)).any(axis=1)] = np.nan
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
        return np.concatenate(thumbnails)

    def shown(self, values: Array) -> Array:
        """What to show of the features beside the segmentation."""
        return np.asarray(values.mean(axis=1))

    def write(self, part: slice, labels: Array, memberships: Array, piece: Path) -> None:
        shape = (-1, *self.grid[1:])
        bands = memberships.T.astype(np.float32, order="C").reshape(memberships.shape[1], *shape)
        small = np.int16 if len(bands) < 2**15 else np.int32
        save_piece(piece, labels.astype(small).reshape(shape), bands)


def _whole(pieces: Mapping[Path, slice]) -> tuple[Array, Array]:
    labels, bands = zip(*map(load_piece, pieces), strict=True)
    return np.concatenate(labels), np.concatenate(bands, axis=1)


class Photograph(Raster):
    results = ("labels.png", "memberships.tif")

    def _inspect(self) -> None:
        with Image.open(self.path) as image:
            self.grid = ImageOps.exif_transpose(image).size[::-1]
            self.grey = Image.getmodebase(image.mode) == "L" and image.mode != "P"
        self.names = ["grey"] if self.grey else ["red", "green", "blue"]

    def _slab(self, part: slice) -> Array:
        with Image.open(self.path) as file:
            image = ImageOps.exif_transpose(file).crop((0, part.start, self.grid[1], part.stop))
        if not image.has_transparency_data:
            return as_floats(np.asarray(image.convert("F" if self.grey else "RGB")))
        rgba = image.convert("RGBA")
        values = as_floats(
            np.asarray(image.convert("F")) if self.grey else np.asarray(rgba)[..., :3]
        )
        values[np.asarray(rgba.getchannel("A")) == 0] = np.nan
        return values

    def shown(self, values: Array) -> Array:
        if values.shape[1] == 3:
            return np.nan_to_num(values, nan=255).astype(np.uint8)
        return super().shown(values)

    def finish(self, pieces: Mapping[Path, slice], folder: Path, n_clusters: int) -> None:
        labels, bands = _whole(pieces)
        if n_clusters < 256:
            # Each pixel's value is its cluster; the palette only makes that visible.
            image = Image.fromarray(labels.astype(np.uint8))
            image.putpalette(
                np.linspace(0, 255, n_clusters)
                .astype(np.uint8)
                .repeat(3)
                .tobytes()
                .ljust(768, b"\0")
            )
            image.save(folder / self.results[0], transparency=255)
        else:
            Image.fromarray(labels.astype(np.uint16)).save(folder / self.results[0])
        first, *rest = map(Image.fromarray, bands)
        first.save(
            folder / self.results[1],
            save_all=True,
            append_images=rest,
            big_tiff=bands.nbytes > 2**31,
        )


class GeoTiff(Raster):
    results = ("labels.tif", "memberships.tif")

    def _open(self, path: Path, mode: str = "r", **profile: Any) -> Any:
        rasterio = require("rasterio", "geotiff")
        warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
        return rasterio.open(path, mode, driver="GTiff", **profile)

    def _inspect(self) -> None:
        with self._open(self.path) as file:
            if file.subdatasets:
                raise ValueError("it has several pages; save them as the bands of one image")
            self.grid = file.shape
            self.bands = [b for b in file.indexes if file.colorinterp[b - 1].name != "alpha"]
            self.named = all(file.descriptions[b - 1] for b in self.bands)
            self.names = distinct(file.descriptions[b - 1] or f"band_{b}" for b in self.bands)
            if not file.transform.is_identity:
                self.affine = np.reshape(file.transform, (3, 3))

    def _slab(self, part: slice) -> Array:
        with self._open(self.path) as file:
            window = (part.start, part.stop), (0, self.grid[1])
            stored = file.read(self.bands, window=window, masked=True)
            values = as_floats(stored.data)
            values[np.ma.getmaskarray(stored)] = np.nan
            for band, number in zip(values, self.bands, strict=True):
                band *= file.scales[number - 1]
                band += file.offsets[number - 1]
        return np.moveaxis(values, 0, -1)

    def finish(self, pieces: Mapping[Path, slice], folder: Path, n_clusters: int) -> None:
        # GDAL reports a full disk only on standard error, or not at all as it closes a file.
        if shutil.disk_usage(folder).free < sum(piece.stat().st_size for piece in pieces):
            raise OSError(errno.ENOSPC, "No space left on device")
        with self._open(self.path) as file:
            points, points_crs = file.gcps
            profile = {"height": file.height, "width": file.width, "rpcs": file.rpcs}
            profile |= {"gcps": points} if points else {"transform": file.transform}
            profile |= {"crs": file.crs or points_crs, "compress": "deflate", "bigtiff": "if_safer"}
        small = "int16" if n_clusters < 2**15 else "int32"
        paths = [folder / name for name in self.results]
        with (
            self._open(paths[0], "w", count=1, dtype=small, nodata=-1, **profile) as label_image,
            self._open(
                paths[1], "w", count=n_clusters, dtype="float32", nodata=np.nan, **profile
            ) as image,
        ):
            image.descriptions = result_names(n_clusters)[2:]
            for piece, part in pieces.items():
                labels, bands = load_piece(piece)
                window = (part.start, part.stop), (0, self.grid[1])
                label_image.write(labels, 1, window=window)
                image.write(bands, window=window)
        for path in paths:  # a quota does not show as free space
            with reading(path), self._open(path) as file:
                for _, window in file.block_windows(1):
                    file.read(window=window)


class Nifti(Raster):
    """The file's last spatial axis varies slowest, so `grid` is its shape reversed."""

    results = ("labels.nii.gz", "memberships.nii.gz")

    def _open(self) -> Any:
        return require("nibabel", "nifti").load(self.path)

    def _inspect(self) -> None:
        image = self._open()
        self.grid, self.affine = image.shape[:3][::-1], image.affine
        count = prod(image.shape[3:])
        self.names = ["intensity"] if count == 1 else numbered("volume", count)

    def _slab(self, part: slice) -> Array:
        slab = as_floats(self._open().dataobj[(*[slice(None)] * (len(self.grid) - 1), part)])
        return np.moveaxis(slab.T.reshape(len(self.names), -1), 0, -1)

    def picture(self, thumbnails: Sequence[Array]) -> Array:
        return super().picture(thumbnails).T

    def finish(self, pieces: Mapping[Path, slice], folder: Path, n_clusters: int) -> None:
        original = self._open()
        labels, bands = _whole(pieces)
        volumes = labels.T, bands.T.reshape(*(*labels.T.shape, 1)[:3], n_clusters)
        for name, volume in zip(self.results, volumes, strict=True):
            image = type(original)(volume, original.affine)
            image.set_qform(*original.get_qform(coded=True))
            image.set_sform(*original.get_sform(coded=True))
            image.header.set_xyzt_units(original.header.get_xyzt_units()[0])
            image.to_filename(folder / name)
