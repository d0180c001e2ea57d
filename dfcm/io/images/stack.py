"""Several images on one grid, as the bands of one: a Landsat scene, or T1 with T2."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.imaging.slabs import grid_of
from dfcm.io.images.raster import Pieces, Raster
from dfcm.io.source import distinct

_QUALITY = re.compile(r"(?i)(.*[\W_])?(qa|bqa|scl|fmask|mask|msk)([\W_].*)?")
_MARK = r"(?<=[\W_])"


class Stack(Raster):
    """The first image gives the results their format and their place."""

    def __init__(self, images: Sequence[Raster], file_names: Sequence[str]) -> None:
        self.images, first = images, images[0]
        self._file_names = file_names
        super().__init__(first.path, first.options, first.copy.parent)

    def _inspect(self) -> None:
        first, names = self.images[0], []
        self.grid, self.affine, self.crs = first.grid, first.affine, first.crs
        self.results, self.background = first.results, first.background
        self.is_byte_map = all(image.is_byte_map for image in self.images)
        self.named = True
        self._starts = list(accumulate((len(image.names) for image in self.images), initial=0))
        for image, stem, start in zip(
            self.images, _band_names(self._file_names), self._starts, strict=False
        ):
            names += [f"{stem}_{name}" for name in image.names] if image.names[1:] else [stem]
            self.notes += [note for note in image.notes if note not in self.notes]
            self.packed |= {start + j: step for j, step in image.packed.items()}
            ruled_out = dict.fromkeys(range(len(image.names)), "a quality band")
            ruled_out = ruled_out if _QUALITY.fullmatch(stem) else image.not_features
            self.not_features |= {start + j: reason for j, reason in ruled_out.items()}
        self.names = distinct(names)

    def _by_image(self, columns: Sequence[int]) -> list[tuple[Raster, list[int], list[int]]]:
        """Each image that has some of the columns, with their places and its own numbers."""
        found = []
        for image, start in zip(self.images, self._starts, strict=False):
            places = [k for k, j in enumerate(columns) if start <= j < start + len(image.names)]
            if places:
                found.append((image, places, [columns[k] - start for k in places]))
        return found

    def _pixels(self, part: slice, columns: Sequence[int]) -> Array:
        parts = [(at, image.read(part, own).values) for image, at, own in self._by_image(columns)]
        shape = prod(grid_of(part, self.grid)), len(columns)
        values = np.empty(shape, np.result_type(np.float32, *(bands for _, bands in parts)))
        for places, bands in parts:
            values[:, places] = bands
        return values

    def zero(self, columns: Sequence[int], dtype: Any) -> Array:
        zeros = np.empty(len(columns), dtype)
        for image, places, own in self._by_image(columns):
            zeros[places] = image.zero(own, dtype)
        return zeros

    def picture(self, thumbnails: Sequence[Array]) -> Array:
        return self.images[0].picture(thumbnails)

    @property
    def spacing(self) -> tuple[float, ...]:
        return self.images[0].spacing

    def _write_labels(self, path: Path, slabs: Iterator[Array], codes: Sequence[int]) -> None:
        self.images[0]._write_labels(path, slabs, codes)

    def _write_bands(self, path: Path, pieces: Pieces, first: int, names: Sequence[str]) -> None:
        self.images[0]._write_bands(path, pieces, first, names)


def _band_names(paths: Sequence[str]) -> list[str]:
    """A quality band, which a scene may come with or without, changes no other's name."""
    stems = dict(zip(paths, _stems(paths), strict=True))
    if bands := [path for path in paths if not _QUALITY.fullmatch(stems[path])]:
        stems |= zip(bands, _stems(bands), strict=True)
    return list(stems.values())


def _stems(paths: Sequence[str]) -> list[str]:
    """The words in which the paths differ, so that another scene's bands get the same names."""
    words: list[Any] = [
        re.split(_MARK, re.sub(r"(?i)\.\w+(\.gz)?$", "", path) + "_") for path in paths
    ]
    for _ in "from the front", "from the back":
        while min(map(len, words)) > 1 and len({own[0] for own in words}) == 1:
            words = [own[1:] for own in words]
        words = [own[::-1] for own in words]
    return [re.sub(r"[\W_]+$", "", "".join(own)) or "band" for own in words]
