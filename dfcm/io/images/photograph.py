"""PNG, JPEG and BMP images."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod
from pathlib import Path
from threading import Lock

import numpy as np
from PIL import Image, ImageFile, ImageOps

from dfcm.arrays import Array
from dfcm.colors import palette
from dfcm.engine.executor import current_executor
from dfcm.io import limits
from dfcm.io.images.gdal import open_raster
from dfcm.io.images.raster import Pieces, Raster, write_pages
from dfcm.io.source import float_copy

_DEEP_COLOUR = ("RGB;16B", "RGBA;16B", "LA;16B")
_STRIP_PIXELS = 1 << 20
# Up to this size a worker decodes the image for itself, and so needs no shared scratch folder.
_FEW_PIXELS = 1 << 25
_PILLOW_LIMIT = Lock()


class Photograph(Raster):
    """These formats cannot be entered in the middle, so the parts read a copy of the pixels."""

    results = ("labels.png", "memberships.tif")

    def _inspect(self) -> None:
        with _opened(self.path) as image:
            advice = "save it as a tiled TIFF"
            limits.check("pixels", prod(image.size), limits.PHOTOGRAPH_PIXELS, advice)
            limits.check_room("decoding it", 4 * prod(image.size), advice)
            # Pillow would keep only the upper byte of these.
            stored = image.tile[0].args if image.format == "PNG" else None
            self.is_deep = stored in _DEEP_COLOUR
            self.is_grey = stored == "LA;16B" or self._is_grey(image)
        self.names = ["grey"] if self.is_grey else ["red", "green", "blue"]
        # The grid is known only now: a PNG may say after its pixels that it is turned.
        height = 0
        with self.copy.open("wb") as copy:
            for strip in self._strips():
                copy.write(strip.tobytes())
                height += len(strip)
        self.grid, self._pixel = (height, strip.shape[1]), np.dtype((strip.dtype, strip.shape[2:]))
        self._reads_copy = not current_executor().remote or prod(self.grid) > _FEW_PIXELS
        if self._reads_copy:
            current_executor().check_visible([self.copy])

    def _is_grey(self, image: Image.Image) -> bool:
        return self.is_mask if image.mode == "P" else Image.getmodebase(image.mode) == "L"

    def _strips(self) -> Iterator[Array]:
        """Lines x width x bands, with a further band of opacity where the image has one."""
        if self.is_deep:
            with open_raster(self.path, driver="PNG") as file:
                for span in _spans(*file.shape):
                    window = span, (0, file.width)
                    bands = file.read(file.indexes[: len(self.names)], window=window)
                    yield np.dstack([*bands, file.dataset_mask(window=window)])
            return
        with _opened(self.path) as image:
            ImageOps.exif_transpose(image, in_place=True)
            for top, bottom in _spans(image.height, image.width):
                strip = image.crop((0, top, image.width, bottom))
                mode = {"1": "L", "LA": "L"}.get(strip.mode, strip.mode) if self.is_grey else "RGB"
                rgba = strip.convert("RGBA") if strip.has_transparency_data else None
                colours = (rgba if rgba and not self.is_grey else strip).convert(mode)
                bands = [colours, rgba.getchannel("A")] if rgba else [colours]
                yield np.dstack([np.asarray(band) for band in bands])

    def _pixels(self, part: slice, columns: Sequence[int]) -> Array:
        width = self.grid[1]
        if not self._reads_copy:
            stored = np.concatenate(list(self._strips()))[part]
        else:
            count, offset = (part.stop - part.start) * width, part.start * width
            stored = np.fromfile(
                self.copy, self._pixel, count, offset=offset * self._pixel.itemsize
            )
        stored = stored.reshape(-1, stored.shape[-1])
        values = float_copy(stored[:, columns])
        if stored.shape[1] > len(self.names):
            values[stored[:, -1] == 0] = np.nan
        return values

    def shown(self, features: Array) -> Array:
        if features.shape[-1] == 3:
            return np.nan_to_num(features / (257 if self.is_deep else 1), nan=255).astype(np.uint8)
        return super().shown(features)

    def _write_labels(self, path: Path, slabs: Iterator[Array], codes: Sequence[int]) -> None:
        labels, top = np.empty(self.grid, np.uint8 if max(codes) < 255 else np.uint16), 0
        for slab in slabs:
            labels[top : (top := top + len(slab))] = slab
        image = Image.fromarray(labels)
        if labels.dtype == np.uint8:
            # Each pixel's value is its cluster; the palette only makes that visible.
            image.putpalette(palette(codes).tobytes().ljust(768, b"\0"))
            image.info["transparency"] = 255
        image.save(path)

    def _write_bands(self, path: Path, pieces: Pieces, first: int, names: Sequence[str]) -> None:
        write_pages(
            path, self.slabs(pieces, first, len(names)), (len(names), *self.grid), "float32", "CYX"
        )


def _spans(height: int, width: int) -> list[tuple[int, int]]:
    step = max(_STRIP_PIXELS // width, 1)
    return [(top, min(top + step, height)) for top in range(0, height, step)]


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    """Pillow's own limit on pixels is below what phones take, and can only be set for everyone."""
    with _PILLOW_LIMIT:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            image = Image.open(path)
        finally:
            Image.MAX_IMAGE_PIXELS = limit
    with image:
        yield image
