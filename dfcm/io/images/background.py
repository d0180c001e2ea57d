"""The zeros around a scene or a skull-stripped brain, which are no measurements."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.io.chunks import Blank, Chunk, Chunks
from dfcm.io.images.raster import Raster

_SAMPLE_PIXELS = 200_000
# Of the mean, for the tenth percentile. Resampling blurs a brain's rim toward zero.
_LOW = {"map": 0.3, "scan": 0.23}


class _Regions(NamedTuple):
    """The connected regions of zeros in one slab, numbered from 1."""

    zeros: Array  # how many each region holds
    at_edge: Array
    top: Array  # the numbers in its first and last line or slice
    bottom: Array
    levels: Array  # a sample of the other pixels
    at_rim: Array  # which of those lie beside a zero


def find_background(chunks: Chunks, raster: Raster) -> tuple[int, list[Blank] | None]:
    """The count of zeros connected to the edge, and what blanks them, unless they are values.

    Regions are numbered slab by slab, and joined where they meet across a cut.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    zeros, at_edge, levels, at_rim = [], [], [], []
    seams, starts, above = [np.empty((2, 0), int)], [0], None
    for regions in chunks.map(partial(_regions, raster), "Finding the background"):
        if above is not None:
            meet = (above > 0) & (regions.top > 0)
            pairs = [above[meet] + starts[-2], regions.top[meet] + starts[-1]]
            seams.append(np.unique(pairs, axis=1))
        above = regions.bottom
        starts.append(starts[-1] + len(regions.zeros))
        zeros.append(regions.zeros)
        at_edge.append(regions.at_edge)
        levels.append(regions.levels)
        at_rim.append(regions.at_rim)
    upper, lower = np.concatenate(seams, axis=1)
    links = coo_array((np.ones(len(upper)), (upper, lower)), (starts[-1], starts[-1]))
    whole = connected_components(links, directed=False)[1]
    outside = np.isin(whole, whole[np.concatenate(at_edge)])
    count = int(np.concatenate(zeros)[outside].sum())
    if not count or _is_low_end(np.concatenate(levels), np.concatenate(at_rim), raster):
        return count, None
    return count, [partial(_blank, own) for own in np.split(outside, starts[1:-1])]


def _is_low_end(levels: Array, at_rim: Array, raster: Raster) -> bool:
    """Whether the other values run down to zero, as rainfall does: in number, or on the map."""
    steps = np.diff(np.unique(levels))
    if not len(steps):  # zero is one of only two values
        return True
    mean = levels.mean()
    levels = levels - min(steps.min(), 1)  # counts cannot come closer to zero than 1
    first, fifth, tenth, quarter = np.percentile(levels, [1, 5, 10, 25])
    low = _LOW[str(raster.background)] * mean
    many_are_low = first <= 0.6 * fifth and max(tenth, quarter / 1.8) <= low
    rim = np.median(levels[at_rim]) if at_rim.any() else np.inf
    return bool(first >= -tenth and (many_are_low or rim <= min(tenth, mean / 10)))


def _numbered(raster: Raster, columns: Sequence[int], values: Array) -> tuple[Array, Array, int]:
    """Which pixels are zero, and each one's region. Nodata joins regions, as the edge does."""
    from scipy.ndimage import label

    is_zero, is_open = np.ones(len(values), bool), np.ones(len(values), bool)
    for band, zero in zip(values.T, raster.zero(columns, values.dtype), strict=True):
        is_zero &= (own := band == zero)
        is_open &= own | np.isnan(band)
    numbers, count = label(is_open.reshape(-1, *raster.grid[1:]))
    return is_zero, numbers, count


def _regions(raster: Raster, chunk: Chunk) -> _Regions:
    from scipy.ndimage import binary_dilation

    values = chunk.load()
    is_zero, numbers, count = _numbered(raster, chunk.columns, values)
    at_edge = np.zeros(count + 1, bool)
    for axis, size in enumerate(raster.grid):
        is_outer = {0: chunk.part.start == 0, -1: chunk.part.stop == size}  # a slab's two cuts
        ends = [end for end in (0, -1) if axis or is_outer[end]]
        if size > 1:  # every pixel of a single slice touches its two faces
            at_edge[numbers.take(np.array(ends, int), axis)] = True
    at_edge[0] = False

    n_drawn = -(-len(values) * _SAMPLE_PIXELS // prod(raster.grid))
    rng = np.random.default_rng(chunk.rows.start)
    drawn = np.arange(len(values)) if n_drawn >= len(values) else rng.choice(len(values), n_drawn)
    drawn = drawn[numbers.ravel()[drawn] == 0]
    others = np.nan_to_num(values[drawn] - raster.zero(chunk.columns, values.dtype))
    at_rim = np.zeros(len(drawn), bool)
    if raster.background == "map":  # a scan's rim fades to zero too, and tells nothing
        at_rim = binary_dilation(is_zero.reshape(numbers.shape)).ravel()[drawn]
    levels = others[np.arange(len(others)), np.abs(others).argmax(axis=1)]
    zeros = np.bincount(numbers.ravel()[is_zero], minlength=count + 1)
    return _Regions(
        zeros, at_edge, numbers[0].copy(), numbers[-1].copy(), levels.astype(float), at_rim
    )


def _blank(outside: Array, raster: Any, columns: Sequence[int], values: Array) -> None:
    if outside.any():
        is_zero, numbers, _ = _numbered(raster, columns, values)
        values[is_zero & outside[numbers.ravel()]] = np.nan
