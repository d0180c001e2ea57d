"""Cubes in NetCDF and Zarr, through xarray. Each point of the map is a row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import dask
import numpy as np

from dfcm.arrays import Array
from dfcm.imaging.slabs import grid_of
from dfcm.io.errors import require
from dfcm.io.images.raster import Pieces, Raster
from dfcm.io.source import ReadOptions, distinct, float_copy, pick
from dfcm.text import listing

_Y = "y", "lat", "latitude", "rlat", "northing", "south_north"
_X = "x", "lon", "long", "longitude", "rlon", "easting", "west_east"


class Cube(Raster):
    """The features are its variables, at each time, band or level."""

    named = True
    background = "map"

    def __init__(
        self,
        path: Any,
        options: ReadOptions,
        scratch: Path,
        is_mask: bool = False,
        *,
        is_zarr: bool,
    ) -> None:
        self._is_zarr, suffix = is_zarr, ".zarr" if is_zarr else ".nc"
        self.results = f"labels{suffix}", f"memberships{suffix}"
        super().__init__(path, options, scratch, is_mask)

    def _inspect(self) -> None:
        with opened(self.path, self._is_zarr) as cube:
            self._variables = chosen_variables(cube, self.options.variable)
            self.entry = "/".join(["variable", *self._variables])
            mask = self.options.mask
            if isinstance(mask, str) and mask in cube.data_vars and mask not in self._variables:
                self._variables.append(mask)
            first, names = cube[self._variables[0]], []
            self._axes = map_axes(first) or first.dims[-2:] * (first.ndim > 2)
            for name in self._variables:
                if not self._axes or not set(self._axes) <= set(cube[name].dims):
                    raise ValueError(
                        f"{name} has the dimensions ({listing(cube[name].dims)}), and a NetCDF or "
                        f"Zarr cube needs those of a map, such as ({listing(self._axes or 'yx')})"
                    )
                others = [_labels(cube[axis]) for axis in cube[name].dims if axis not in self._axes]
                names += ["_".join([name, *labels]) for labels in product(*others)]
            self.names, self.grid = distinct(names), tuple(cube.sizes[axis] for axis in self._axes)
            self.notes.append(f"Each point along {' and '.join(self._axes)} is a row.")
            self.affine = _affine(*(cube.coords.get(axis) for axis in self._axes))
            mapping = first.coords.get(first.encoding.get("grid_mapping"))
            self.crs = None if mapping is None else mapping.attrs.get("crs_wkt")

    def _pixels(self, part: slice, columns: Sequence[int]) -> Array:
        with opened(self.path, self._is_zarr) as cube:
            slabs = [cube[name].variable[{self._axes[0]: part}].load() for name in self._variables]
        size = (part.stop - part.start) * self.grid[1]
        bands = [slab.transpose(*self._axes, ...).values.reshape(size, -1) for slab in slabs]
        return pick(float_copy(np.hstack(bands)), columns)

    def picture(self, thumbnails: Sequence[Array]) -> Array:
        runs_north = self.affine is not None and self.affine[1, 1] > 0
        return np.concatenate(thumbnails)[:: -1 if runs_north else 1]

    def _write_labels(self, path: Path, slabs: Iterator[Array], codes: Sequence[int]) -> None:
        self._write(path, np.concatenate(list(slabs)), {})

    def _write_bands(self, path: Path, pieces: Pieces, first: int, names: Sequence[str]) -> None:
        import dask.array as da

        from dfcm.engine.lazy import stacked, task

        def band(plane: int) -> Any:
            tasks = [task("plane", self.load_plane, *own, plane) for own in pieces.items()]
            return stacked(
                tasks, [grid_of(part, self.grid) for part in pieces.values()], np.float32
            )

        bands = da.stack([band(first + k) for k in range(len(names))])
        if path.name == self.results[1]:
            self._write(path, bands, {"cluster": [int(name.split("_")[1]) for name in names]})
        elif len(names) > 1:
            self._write(path, bands, {"feature": np.array(names, object)})
        else:
            self._write(path, bands[0], {})

    def _write(self, path: Path, values: Any, leading: dict[str, Any]) -> None:
        """One variable, with the map's coordinates and CRS."""
        xarray = require("xarray", "zarr")
        with opened(self.path, self._is_zarr) as cube:
            first = cube[self._variables[0]]
            coords = {
                name: xarray.Variable(own.dims, own.values, own.attrs)
                for name, own in first.coords.items()
                if set(own.dims) <= set(self._axes)
            }
            mapping = first.encoding.get("grid_mapping")
        attrs = {"grid_mapping": mapping} if mapping in coords else {}
        variable = (*leading, *self._axes), values, attrs
        result = xarray.Dataset({path.stem: variable}, coords | leading)
        with dask.config.set(scheduler="synchronous"):  # a slab at a time, and in this process
            if self._is_zarr:
                result.to_zarr(path, consolidated=False)
            else:
                result.to_netcdf(path, engine="h5netcdf")


@contextmanager
def opened(place: Any, is_zarr: bool) -> Iterator[Any]:
    """A Dataset that reads when it is sliced."""
    xarray = require("xarray", "zarr" if is_zarr else "netcdf")
    options = {"chunks": None, "decode_coords": "all", "decode_timedelta": False}
    if is_zarr:
        options |= {"engine": "zarr", "consolidated": False}
    else:
        require("h5netcdf", "netcdf")
    # Calendars that NumPy lacks would need a further library, and times only name the features.
    with xarray.open_dataset(place, decode_times=False, **options) as cube:
        yield cube


def chosen_variables(cube: Any, asked: Sequence[str]) -> list[str]:
    """Those that were asked for, or else the only one that has two dimensions or more."""
    held = [str(name) for name, own in cube.data_vars.items() if own.ndim > 1]
    if unknown := [name for name in asked if name not in held]:
        raise ValueError(
            f"it has no variable {unknown[0]!r} to cluster; it has {listing(held) or 'none'}"
        )
    if not held:
        raise ValueError(
            "it is a NetCDF or Zarr file without a map; save a table as Parquet or CSV"
        )
    if not asked and len(held) > 1:
        raise ValueError(f"it has several variables; choose among {listing(held)} with --variable")
    return list(dict.fromkeys(asked or held))


def map_axes(variable: Any) -> tuple[str, ...]:
    """Its dimensions down and across the map, if their names or attributes tell."""

    def axis(names: Sequence[str], letter: str) -> list[str]:
        marked = (d for d in variable.dims if variable[d].attrs.get("axis") == letter)
        return [*marked, *(d for d in variable.dims if d.lower() in names)][:1]

    found = (*axis(_Y, "Y"), *axis(_X, "X"))
    return found if len(found) == 2 else ()


def _labels(axis: Any) -> list[str]:
    """Times are counted, so that next year's cube has the same names. Bands keep their labels."""
    is_time = "time" in axis.name.lower() or " since " in axis.attrs.get("units", "")
    if is_time or axis.name not in axis.coords:
        return [str(k + 1) for k in range(axis.size)]
    return (
        [f"{own:g}" for own in axis.values]
        if axis.dtype.kind == "f"
        else list(axis.astype(str).values)
    )


def _affine(y: Any, x: Any) -> Array | None:
    """From the pixels' centres, as GDAL would give it for their corners."""
    if any(own is None or own.size < 2 or own.dtype.kind not in "fiu" for own in (y, x)):
        return None
    (y0, dy), (x0, dx) = (
        (float(v[0]), (float(v[-1]) - float(v[0])) / (v.size - 1)) for v in (y, x)
    )
    return np.array([[dx, 0, x0 - dx / 2], [0, dy, y0 - dy / 2], [0, 0, 1]])
