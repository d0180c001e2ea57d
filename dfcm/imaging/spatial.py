"""Neighbours: a filter as strong as the noise that keeps edges, and a mean of memberships."""

from __future__ import annotations

from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.imaging.slabs import Slab, Slabs
from dfcm.kernels.neighbors import add_steps, steps_to_means, to_bands

HALO = 2  # lines: one for the guide, and one for the mean that it guides

_SAMPLE = 12_000  # pixels; their median is then good to about 1%
_MEDIAN_TO_SIGMA = 1.4826
_NEIGHBOR = 0.5  # of a pixel's own weight, for each axis that a neighbour lies along
_NEGLIGIBLE = 0.01  # of a neighbour's weight, across thick slices


def closeness(grid: tuple[int, ...], spacing: tuple[float, ...]) -> Array:
    """How much a neighbour along each axis counts: as the inverse square of its distance."""
    sizes = np.where(np.array(grid) > 1, spacing, np.inf)
    return (
        np.nan_to_num((sizes.min() / sizes) ** 2)
        if np.isfinite(sizes).any()
        else np.zeros(len(grid))
    )


class Filter(NamedTuple):
    """docs/methods.md has the formulas. A pixel with a gap is not filtered, and is no neighbour."""

    closeness: Array  # of each axis
    sigmas: Array  # each band's noise
    pulls: Array  # how far each band's guide moves toward the mean of the face neighbours
    middle: Array  # of each band; float32 holds the differences from it

    @classmethod
    def of(cls, image: Slabs) -> Filter:
        """The filter for the noise in a sample of the image's pixels."""
        near = closeness(image.grid, image.spacing) * (np.array(image.grid) > 2)
        values, curvatures, steps = image.sample(partial(_around_sample, near), _SAMPLE, halo=1)
        # A constant background has no noise, and would hide that of the rest.
        is_flat = ~(curvatures.any(axis=1) | steps.any(axis=1))
        levels, counts = np.unique(values[is_flat], axis=0, return_counts=True)
        for level in levels[counts.argsort()[-1:]]:
            kept = ~(is_flat & (values == level).all(axis=1))
            values, curvatures, steps = values[kept], curvatures[kept], steps[kept]
        if not len(values) or not near.any():
            return cls(near, *np.zeros((3, image.n_bands)))
        sigmas = _MEDIAN_TO_SIGMA * np.median(abs(curvatures), axis=0)
        # Where there is only noise, the best guide is the plain mean of a pixel and its neighbours.
        most = 2 * near.sum() / (2 * near.sum() + 1)
        pulls = np.minimum(sigmas**2 / np.maximum((steps**2).mean(axis=0), 1e-300), most)
        return cls(near, sigmas, pulls, np.median(values, axis=0))

    def apply(self, values: Array, start: int = 0) -> Array:
        noisy = np.flatnonzero(self.sigmas)
        if not len(noisy):
            return values
        # A rim of invalid pixels lets every neighbour lie at a fixed offset in the flat bands.
        shape, inner = np.add(values.shape[:-1], 2), (slice(1, -1),) * (values.ndim - 1)
        places = np.arange(shape.prod()).reshape(shape)[inner].ravel()
        valid = np.zeros(shape.prod(), np.float32)
        bands, guide, steps = np.zeros((3, len(noisy), len(valid)), np.float32)
        rows = values.reshape(len(places), -1)
        to_bands(rows, places, noisy, self.middle, self.sigmas, bands, valid)

        moves = np.array(list(product((-1, 0, 1), repeat=len(shape))))
        weights = np.where(moves, _NEIGHBOR * self.closeness, 1).prod(axis=1).astype(np.float32)
        offsets = moves @ _strides(shape)
        used = weights >= _NEGLIGIBLE
        faces = used & (abs(moves).sum(axis=1) == 1)
        steps_to_means(offsets[faces], weights[faces], bands, bands[:0], valid, guide)
        guide *= self.pulls[noisy, None].astype(np.float32)
        guide += bands
        guide *= np.float32(np.sqrt(2 / len(noisy)))
        steps_to_means(offsets[used], weights[used], bands, guide, valid, steps)

        filtered = rows.copy()
        add_steps(filtered, places, noisy, self.sigmas, steps, valid)
        return filtered.reshape(values.shape)


def _around_sample(near: Array, rate: float, slab: Slab) -> tuple[Array, Array, Array]:
    """Sampled pixels whose neighbours all have values.

    For each: its value, a second difference that has the variance of white noise, and the step to
    the mean of its face neighbours.
    """
    *shape, p = slab.values.shape
    axes = np.flatnonzero(near >= _NEGLIGIBLE)
    places = slab.drawn(rate) + slab.own.start * int(np.prod(shape[1:]))
    at = np.array(np.unravel_index(places, shape))[axes]
    places = places[((at > 0) & (at < np.array(shape)[axes, None] - 1)).all(axis=0)]
    moves = np.array(list(product((-1, 0, 1), repeat=len(axes))), int).reshape(3 ** len(axes), -1)
    strides = _strides(shape)[axes]
    blocks = slab.values.reshape(-1, p)[places[:, None] + moves @ strides].astype(float)
    blocks = blocks[np.isfinite(blocks).all(axis=(1, 2))]
    own = blocks[:, len(moves) // 2].copy()
    blocks -= own[:, None]
    second = np.where(moves, 1, -2).prod(axis=1) / 6 ** (len(axes) / 2)
    faces = (abs(moves) @ near[axes]) * (abs(moves).sum(axis=1) == 1)
    mean = faces / (faces.sum() or 1)
    return own, np.einsum("jkb,k->jb", blocks, second), np.einsum("jkb,k->jb", blocks, mean)


def _strides(shape: Any) -> Array:
    """How far apart neighbours along each axis lie, in a flat array of this shape."""
    return np.append(np.cumprod(shape[:0:-1])[::-1], 1)


def radii(pixels: int, grid: tuple[int, ...], spacing: tuple[float, ...]) -> tuple[int, ...]:
    """The pixels along each axis that reach as far as so many do along the finest."""
    reach = np.floor(pixels * np.sqrt(closeness(grid, spacing)) + 0.499)
    return tuple(np.minimum(reach, np.array(grid) - 1).astype(int).tolist())


def smoothed(memberships: Array, reach: tuple[int, ...]) -> Array:
    """Each pixel's mean memberships over a box around it, of the pixels that have any."""
    from scipy.ndimage import correlate1d

    empty = np.isnan(memberships[..., :1])
    sums, counts = np.where(empty, 0, memberships), (~empty).astype(memberships.dtype)
    for axis, radius in enumerate(reach):
        box = np.ones(2 * radius + 1)
        sums, counts = (correlate1d(own, box, axis, mode="constant") for own in (sums, counts))
    return sums / np.where(empty, np.nan, counts)
