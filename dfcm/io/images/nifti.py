"""NIfTI volumes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.io.errors import require
from dfcm.io.images.raster import Pieces, Raster
from dfcm.io.source import float_copy, numbered, pick


class Nifti(Raster):
    """The file's last spatial axis varies slowest, so `grid` is its shape reversed."""

    results = ("labels.nii.gz", "memberships.nii.gz")
    background = "scan"

    def _open(self) -> Any:
        return require("nibabel", "nifti").load(self.path)

    def _inspect(self) -> None:
        image = self._open()
        self.grid, self.affine = image.shape[:3][::-1], image.affine
        count = prod(image.shape[3:])
        self.names = ["intensity"] if count == 1 else numbered("volume", count)

    def _pixels(self, part: slice, columns: Sequence[int]) -> Array:
        slab = self._open().dataobj[(*[slice(None)] * (len(self.grid) - 1), part)]
        return pick(float_copy(slab.T.reshape(len(self.names), -1).T), columns)

    def zero(self, columns: Sequence[int], dtype: Any) -> Array:
        """Scaled to whole numbers, a zero comes back as the nearest step."""
        stored = self._open().dataobj
        steps = -stored.inter / stored.slope
        nearest = round(steps) * stored.slope + stored.inter if stored.dtype.kind in "iu" else 0
        return np.full(len(columns), nearest, dtype)

    def picture(self, thumbnails: Sequence[Array]) -> Array:
        return np.concatenate(thumbnails).T

    def _write_labels(self, path: Path, slabs: Iterator[Array], codes: Sequence[int]) -> None:
        self._write(path, slabs, self.grid[::-1], "int16")

    def _write_bands(self, path: Path, pieces: Pieces, first: int, names: Sequence[str]) -> None:
        shape = self.grid[::-1]
        if names[1:] or path.name == self.results[1]:
            shape = *(*shape, 1)[:3], len(names)
        self._write(path, self.slabs(pieces, first, len(names)), shape, "float32")

    def _write(self, path: Path, slabs: Iterator[Array], shape: Sequence[int], dtype: str) -> None:
        original = self._open()
        # nibabel makes the header from a stand-in that takes no memory.
        image = type(original)(np.broadcast_to(np.zeros((), dtype), shape), original.affine)
        image.set_qform(*original.get_qform(coded=True))
        image.set_sform(*original.get_sform(coded=True))
        image.header.set_xyzt_units(original.header.get_xyzt_units()[0])
        image.header.set_slope_inter(1, 0)
        with require("nibabel", "nifti").openers.Opener(path, "wb") as file:
            image.header.write_to(file)
            for slab in slabs:
                file.write(slab.tobytes())
