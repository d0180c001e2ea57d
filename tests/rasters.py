"""Small images for tests."""

import numpy as np
import rasterio

PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)}


def scene(n_bands=3, dtype="uint16"):
    """Bands x 30 x 30, in three stripes near 500, 1500 and 2500."""
    stripes = np.repeat([500, 1500, 2500], 10)[:, None]
    return np.random.default_rng(0).normal(stripes, 60, (n_bands, 30, 30)).astype(dtype)


def save(path, bands, *, driver="GTiff", place=PLACE, colormap=None, tags=(), **profile):
    count, height, width = bands.shape
    profile |= {"count": count, "height": height, "width": width, "dtype": bands.dtype}
    with rasterio.open(path, "w", driver=driver, **place, **profile) as file:
        for name, value in dict(tags).items():
            setattr(file, name, value)
        file.write(bands)
        if colormap:
            file.write_colormap(1, colormap)
    return path


def as_rows(bands, left_out=False):
    rows = np.where(left_out, np.nan, bands.astype(float))
    return rows.reshape(len(bands), -1).T
