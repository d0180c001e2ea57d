"""A caller's image, in NumPy, Dask or xarray."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.engine import is_lazy
from dfcm.estimators import checks

_BAND_NAMES = "band", "bands", "channel", "channels", "variable"


class Layout:
    """An image as floats with its bands last, and the way back to the caller's kind of array."""

    def __init__(self, image: Any, channel_axis: int | str | None) -> None:
        if hasattr(image, "data_vars"):
            raise TypeError(
                "image must be one array; choose a variable, or use Dataset.to_array()."
            )
        self._labelled = image if hasattr(image, "dims") else None
        dims = list(getattr(image, "dims", ()))
        if channel_axis is None:
            channel_axis = next((dim for dim in dims if dim in _BAND_NAMES), None)
        if isinstance(channel_axis, str) and channel_axis not in dims:
            raise ValueError(
                f"channel_axis must be a number or one of {dims}; got {channel_axis!r}."
            )
        self._axis = dims.index(channel_axis) if isinstance(channel_axis, str) else channel_axis
        if self._axis is None and "time" in dims:
            raise ValueError(
                'Time is no axis of space: give channel_axis="time", or choose one time.'
            )
        data = _plain(image)
        if self._axis is not None:
            checks.integer("channel_axis", self._axis, -data.ndim, data.ndim - 1)
        is_colour = data.ndim == 3 and data.shape[2] in (3, 4) and data.dtype == np.uint8
        if self._axis is None and is_colour and not dims:
            raise ValueError(
                f"An image of the shape {data.shape} looks like colours: give channel_axis=-1. "
                "If it is a volume, add an axis of one band."
            )
        data = data[..., None] if self._axis is None else np.moveaxis(data, self._axis, -1)
        if data.ndim not in (3, 4) or not all(size > 0 for size in data.shape):
            raise ValueError(
                "image must have 2 or 3 axes of known sizes beside its channel_axis; got the shape "
                f"{np.shape(image)} and channel_axis={channel_axis!r}."
            )
        self.values = _floats(data, getattr(image, "attrs", {}).get("_FillValue"), "image")
        self.grid = data.shape[:-1]
        self._dims = [dim for dim in dims if self._axis is None or dim != dims[self._axis]]

    @property
    def band_names(self) -> list[str]:
        """Those that a DataArray's coordinates give, if any."""
        if self._labelled is None or self._axis is None:
            return []
        labels = self._labelled.coords.get(self._labelled.dims[self._axis])
        return [] if labels is None else list(map(str, labels.values))

    def on_grid(self, given: Any, name: str) -> Any:
        """A value for each pixel, lazy only if the image is."""
        if self._labelled is not None and hasattr(given, "dims"):
            import xarray

            given = given.squeeze([dim for dim in given.dims if dim not in self._dims], drop=True)
            given = xarray.align(
                given.transpose(*self._dims), self._labelled, join="exact", copy=False
            )[0]
        data = _plain(given)
        if data.shape != self.grid:
            raise ValueError(f"{name} must have the image's shape, {self.grid}; got {data.shape}.")
        data = _floats(data, getattr(given, "attrs", {}).get("_FillValue"), name)
        return data if is_lazy(self.values) else np.asarray(data)

    def spacing(self, given: Sequence[float] | None) -> Sequence[float]:
        if given is None:
            coords = [self._labelled.coords.get(dim) for dim in self._dims]  # type: ignore[union-attr]
            are_numbers = all(c is not None and c.dtype.kind in "fiu" for c in coords)
            steps = (
                [np.ptp(c.values.astype(float)) / max(c.size - 1, 1) for c in coords]
                if are_numbers
                else []
            )
            return [float(step) or 1.0 for step in steps] or [1.0] * len(self.grid)
        sizes = np.asarray(given, float)
        if sizes.shape != (len(self.grid),) or not (np.isfinite(sizes) & (sizes > 0)).all():
            raise ValueError(f"spacing needs {len(self.grid)} sizes above 0; got {given!r}.")
        return sizes.tolist()  # type: ignore[no-any-return]

    def as_image(self, values: Any) -> Any:
        values = values[..., 0] if self._axis is None else np.moveaxis(values, -1, self._axis)
        if self._labelled is None:
            return values
        return self._placed(self._labelled.copy(data=values))

    def as_map(self, values: Any, name: str, clusters: Sequence[int] | None = None) -> Any:
        if (image := self._labelled) is None:
            return values
        coords = {key: own for key, own in image.coords.items() if set(own.dims) <= set(self._dims)}
        more = {} if clusters is None else {"cluster": list(clusters)}
        return self._placed(type(image)(values, coords | more, [*self._dims, *more], name))

    def _placed(self, result: Any) -> Any:
        """With what names the image's CRS, and nothing that describes its values."""
        image: Any = self._labelled
        result.attrs, result.encoding = (
            {key: own[key] for key in ("crs", "transform", "grid_mapping") if key in own}
            for own in (image.attrs, image.encoding)
        )
        return result


def _plain(given: Any) -> Any:
    data = given.data if hasattr(given, "dims") else given
    return data if is_lazy(data) else np.asanyarray(data)


def _floats(data: Any, fill: Any, name: str) -> Any:
    if data.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers; got {data.dtype}.")
    dtype = np.dtype(np.float32 if np.can_cast(data.dtype, np.float32) else np.float64)
    convert = partial(_with_gaps, dtype, fill)
    return (
        data.map_blocks(convert, meta=np.empty((0,) * data.ndim, dtype))
        if is_lazy(data)
        else convert(data)
    )


def _with_gaps(dtype: Any, fill: Any, data: Any) -> Array:
    values = np.ascontiguousarray(np.ma.filled(data.astype(dtype, copy=False), np.nan))
    return (
        values if fill is None else np.where(values == dtype.type(fill), dtype.type(np.nan), values)
    )
