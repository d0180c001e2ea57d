"""Images that GDAL reads. Their results are GeoTIFFs."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.io.images import geotiff
from dfcm.io.images.gdal import open_raster
from dfcm.io.images.raster import Pieces, Raster, write_pages
from dfcm.io.source import ReadOptions, distinct, float_copy, pick

_COLOURS = ["red", "green", "blue"]
_SAMPLE_SIDE = 512


class Scene(Raster):
    """The columns are the bands of each page in turn. A palette adds three colours to its band."""

    results = ("labels.tif", "memberships.tif")

    def __init__(
        self,
        path: Path,
        options: ReadOptions,
        scratch: Path,
        is_mask: bool = False,
        *,
        driver: str = "GTiff",
    ) -> None:
        self.driver = driver
        super().__init__(path, options, scratch, is_mask)

    def _find_pages(self, file: Any) -> list[list[str]]:
        """For each slice, GDAL's names of the pages that hold its bands."""
        if not file.count:
            raise ValueError("it holds several images or none; save one of them as a GeoTIFF")
        return [[str(self.path)]]

    def _inspect(self) -> None:
        with open_raster(self.path, driver=self.driver) as file:
            self.pages = self._find_pages(file)
            self.grid = (len(self.pages), *file.shape) if len(self.pages) > 1 else file.shape
            self._inspect_place(file)
            self._inspect_bands(file)

    def _inspect_place(self, file: Any) -> None:
        self.crs = file.crs
        if not file.transform.is_identity and len(self.grid) == 2:
            self.affine = np.reshape(file.transform, (3, 3))
        if file.crs or self.affine is not None or file.gcps[0] or file.rpcs:
            self.background, self.is_byte_map = "map", set(file.dtypes) <= {"uint8", "int8"}

    def _inspect_bands(self, file: Any) -> None:
        self.palette: Array | None = None
        n_pages, self._alpha = len(self.pages[0]), set[int]()
        own = list(file.descriptions) if n_pages == 1 else [None] * (n_pages * file.count)
        names = [name or f"band_{j + 1}" for j, name in enumerate(own)]
        for b, kind in enumerate(file.colorinterp):
            if kind.name != "alpha" or file.count == 1:
                continue
            self._alpha |= (tagged := {page * file.count + b for page in range(n_pages)})
            if _is_transparency(file, b + 1):
                self.not_features |= dict.fromkeys(tagged, "transparency")
            else:
                self.notes.append(
                    f"{names[b]} is tagged as transparency but does not look like it, and is a "
                    f"feature; --exclude {names[b]} leaves it out."
                )
        self.named = all(name for j, name in enumerate(own) if j not in self._alpha)
        if len(names) == 1 and not self.is_mask and _has_palette(file):
            self.palette = np.array(list(file.colormap(1).values()), np.float32)
            self.palette[self.palette[:, 3] == 0] = np.nan
            self.not_features[0] = "the indices of a palette"
            names, self.is_byte_map, self.background = [*names, *_COLOURS], False, None
        self.names = distinct(names)
        steps = list(zip(file.scales, file.offsets, strict=True)) * n_pages
        self.packed = {j: step for j, step in enumerate(steps) if step != (1, 0)}

    def _pixels(self, part: slice, columns: Sequence[int]) -> Array:
        alpha = self._alpha - set(columns)  # unless it is a feature, it acts as it is tagged
        if len(self.grid) == 3:
            bands = np.hstack(
                [_bands(pages, self.driver, None, alpha) for pages in self.pages[part]]
            )
        else:
            window = (part.start, part.stop), (0, self.grid[1])
            bands = _bands(self.pages[0], self.driver, window, alpha)
        values = bands.T
        for j in alpha:
            values[bands[j] == 0] = np.nan
        if self.palette is not None:
            colours = self.palette[np.nan_to_num(bands[0]).astype(int), :3]
            colours[np.isnan(bands[0])] = np.nan
            values = np.hstack([values, colours])
        return self.unpack(np.ascontiguousarray(pick(values, columns)), columns)

    def _write_labels(self, path: Path, slabs: Iterator[Array], codes: Sequence[int]) -> None:
        if len(self.grid) == 3:
            write_pages(path, slabs, self.grid, "int16", "ZYX")
        else:
            geotiff.write_labels(path, self._place(), slabs, codes)

    def _write_bands(self, path: Path, pieces: Pieces, first: int, names: Sequence[str]) -> None:
        if len(self.grid) == 3:
            shape = len(names), *self.grid
            write_pages(path, self.slabs(pieces, first, len(names)), shape, "float32", "CZYX")
        else:
            bands = (self.slabs(pieces, first + k) for k in range(len(names)))
            geotiff.write_floats(path, self._place(), names, bands)

    def _place(self) -> dict[str, Any]:
        with open_raster(self.path, driver=self.driver) as file:
            return geotiff.place_of(file)


def _is_transparency(file: Any, band: int) -> bool:
    """GDAL tags any fourth byte band as alpha. A real one is mostly clear or opaque."""
    sample = file.read(band, out_shape=tuple(min(side, _SAMPLE_SIDE) for side in file.shape))
    seen = sample[sample > 0]
    nearly = 0.98 * np.iinfo(seen.dtype).max if seen.dtype.kind == "u" else np.inf
    return bool(2 * np.count_nonzero(seen >= min(seen.max(initial=0), nearly)) >= len(seen))


def _has_palette(file: Any) -> bool:
    """GDAL makes up a ramp of greys for an image of one bit, or one whose zero is white."""
    if file.colorinterp[0].name != "palette":
        return False
    colours = np.array(list(file.colormap(1).values()))[:, :3]
    ramp = np.linspace(0, 255, len(colours))[:, None]
    return not any(np.allclose(colours, greys, atol=1) for greys in (ramp, ramp[::-1]))


def _bands(pages: Sequence[str], driver: str, window: Any, alpha: Collection[int]) -> Array:
    """Bands x pixels, with NaN for nodata, except in the bands of `alpha`."""
    bands = []
    for page in pages:
        with open_raster(page, driver=driver) as file:
            if len(set(file.dtypes)) == 1:
                values = float_copy(file.read(window=window))
            else:  # a VRT may join bands of several types, which rasterio reads only singly
                values = float_copy(np.stack([file.read(b, window=window) for b in file.indexes]))
            for band, flags in enumerate(file.mask_flag_enums):
                # GDAL takes alpha for a mask only in some layouts, and there without looking.
                if band not in alpha and not {f.name for f in flags} & {"all_valid", "alpha"}:
                    values[band][file.read_masks(band + 1, window=window) == 0] = np.nan
        bands.append(values.reshape(len(values), -1))
    return bands[0] if len(bands) == 1 else np.concatenate(bands)
