"""What dfcm asks of GDAL, through rasterio."""

from __future__ import annotations

import errno
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.io.errors import require


@contextmanager
def open_raster(
    path: Path | str, mode: str = "r", driver: str = "GTiff", **profile: Any
) -> Iterator[Any]:
    """The driver is named, or GDAL would follow a disguised VRT to other files."""
    rasterio = require("rasterio", "geotiff")
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    warnings.filterwarnings("ignore", category=rasterio.errors.NodataShadowWarning)
    try:
        with rasterio.open(path, mode, driver=driver, **profile) as file:
            yield file
    except rasterio.errors.RasterioIOError as error:
        cause: BaseException = error
        while cause.__cause__:  # rasterio's own message only refers to it
            cause = cause.__cause__
        if mode == "w":
            raise OSError(errno.EIO, f"GDAL cannot write ({cause})", str(path)) from error
        raise ValueError(f"it is cut short or damaged ({cause})") from error


def shift_between(crs: Any, other: Any, point: Array) -> float:
    """How far a point's coordinates change from one CRS to the other."""
    transform = require("rasterio.warp", "geotiff").transform
    with suppress(Exception):  # rasterio keeps the classes of GDAL's errors private
        return math.dist(point, np.ravel(transform(crs, other, *point[:, None])))
    return math.inf
