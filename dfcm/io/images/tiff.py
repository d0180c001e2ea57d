"""TIFF files, whose pages are the bands of one image or the slices of a volume."""

from __future__ import annotations

import re
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from dfcm.io.images.scene import Scene

_STACK = re.compile(r'(?s)^ImageJ=.*\nimages=(?!1\n)|"truncated": true')
_DEPTH = "Z"  # in tifffile's names for axes; time and channels are features, as in a NIfTI


class Tiff(Scene):
    @property
    def spacing(self) -> tuple[float, ...]:
        """A microscope's stack has its voxels' sizes in ImageJ's or OME's metadata."""
        if len(self.grid) == 2:
            return super().spacing
        import tifffile

        with tifffile.TiffFile(self.path) as file:
            sizes = dict(
                re.findall(r'PhysicalSize([XYZ])="([0-9.eE+-]+)"', file.ome_metadata or "")
            )
            if depth := (file.imagej_metadata or {}).get("spacing"):
                across, down = file.pages.first.resolution
                sizes = {"Z": depth, "Y": 1 / (down or 1), "X": 1 / (across or 1)}
        return (
            tuple(abs(float(sizes[axis])) or 1 for axis in "ZYX") if len(sizes) == 3 else (1,) * 3
        )

    def _find_pages(self, file: Any) -> list[list[str]]:
        if file.subdatasets:
            pages, notes = _arrange_pages(self.path, self.options.pages)
            self.notes += notes
            return pages
        if _STACK.search(file.tags().get("TIFFTAG_IMAGEDESCRIPTION", "")):
            raise ValueError(
                "it is a stack with only its first page listed, as ImageJ saves one above "
                "4 GB; save it as OME-TIFF"
            )
        return super()._find_pages(file)


def _arrange_pages(path: Path, meaning: str | None) -> tuple[list[list[str]], list[str]]:
    """GDAL's names of the pages, as slices x bands, and notes on what was decided."""
    import tifffile

    if meaning not in (None, "bands", "slices"):
        raise ValueError(f"pages must be 'bands' or 'slices'; got {meaning!r}")
    with tifffile.TiffFile(path) as file:
        pages: list[Any] = list(file.pages)
        alike = [p for p in pages if (p.shape, p.dtype) == (pages[0].shape, pages[0].dtype)]
        names = np.array([f"GTIFF_DIR:off:{page.offset}:{path}" for page in alike])
        axes = zip(file.series[0].axes, file.series[0].shape, strict=True)
        sizes = {axis: size for axis, size in axes if axis not in "YXS"}
    if meaning is None and _DEPTH in sizes and prod(sizes.values()) == len(names):
        names = np.moveaxis(names.reshape(*sizes.values()), list(sizes).index(_DEPTH), 0)
        names = names.reshape(sizes[_DEPTH], -1)
    else:
        names = names.reshape((-1, 1) if meaning == "slices" else (1, -1))

    notes = []
    if len(alike) > 1:
        own, other = ("slices", "bands") if len(names) > 1 else ("bands", "slices")
        notes.append(f"Read {len(alike):,} pages as {own}; --pages {other} reads them as {other}.")
    if len(alike) < len(pages):
        notes.append(f"Not read (of another size or type): {len(pages) - len(alike):,} pages.")
    return names.tolist(), notes
