"""Opening files through rasterio."""

from __future__ import annotations

import errno
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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
