"""A bias field: a smooth gain over the image, estimated together with the centres."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from dfcm.arrays import Array
from dfcm.models import Model
from dfcm.preprocessing import Preprocessing

SAMPLE = 12_000  # pixels: 600 for each coefficient of a volume's field

_DEGREE = 3  # bends enough for a coil or a lamp, and too little to follow anatomy
_STEPS, _TOLERANCE = 100, 3e-4  # of the gain
_RIDGE = 1e-9  # for a mask that leaves some coefficients free
_COMPARABLE = 3  # within this factor, an image may differ in its classes and not in its brightness
_LIMITS = 0.1, 10  # of the gain; outside the mask, a polynomial may go anywhere


class Field(NamedTuple):
    """A sum of products of Legendre polynomials, one along each axis."""

    grid: tuple[int, ...]
    coefficients: Array  # by the degree along each axis
    brightness: float = 1.0  # a factor for the whole image

    def over(self, start: int, stop: int) -> Array:
        """The gain at every pixel of these lines."""
        gain, (first, *others) = self.coefficients, _bases(self.grid)
        for basis in others:
            gain = np.einsum("ik...,jk->i...j", gain, basis)
        # The first axis comes last, so that the large product runs along whole lines.
        lines = (np.ascontiguousarray(own, np.float32) for own in (first[start:stop], gain))
        return np.einsum("ji,i...->j...", *lines).clip(*_LIMITS) * np.float32(self.brightness)  # type: ignore[no-any-return]

    def corrected(self, values: Array, start: int) -> Array:
        return values / self.over(start, start + len(values))[..., None]


class Pixels(NamedTuple):
    """A sample of an image."""

    grid: tuple[int, ...]
    numbers: Array
    values: Array


def joint_field(pixels: Pixels, model: Model, steps: Preprocessing, move_centers: bool) -> Field:
    """The gain of mean 1 that brings the pixels nearest to the centres."""
    return _estimate(pixels, model, steps, move_centers, has_mean_one=True)[0]


def field_for(pixels: Pixels, model: Model, steps: Preprocessing, sizes: Array) -> Field:
    """The gain for another image's centres, which takes up a difference in brightness too.

    A darker image may instead have less of a bright class, so both explanations are tried.
    """
    usual = np.average(np.linalg.norm(steps.restore(model.centers), axis=1), weights=sizes + 1e-9)
    ratio = float(np.linalg.norm(pixels.values, axis=1).mean() / usual) if usual else 0
    starts = [ratio, 1.0] if 1 / _COMPARABLE < ratio < _COMPARABLE else [ratio or 1.0]
    found = []
    for start in starts:
        dimmed = pixels._replace(values=pixels.values / start)
        field, cost = _estimate(dimmed, model, steps, move_centers=False, has_mean_one=False)
        found.append((cost, field._replace(brightness=start)))
    return min(found, key=lambda own: own[0])[1]


def _estimate(
    pixels: Pixels, model: Model, steps: Preprocessing, move_centers: bool, has_mean_one: bool
) -> tuple[Field, float]:
    """The field, and the objective of the corrected pixels."""
    grid, numbers, values = pixels
    possible = product(*(range(min(n, _DEGREE + 1)) for n in grid))
    degrees = np.array([own for own in possible if sum(own) <= _DEGREE])
    places = zip(_bases(grid), np.unravel_index(numbers, grid), degrees.T, strict=True)
    design = np.prod([basis[at][:, own] for basis, at, own in places], axis=0)
    gain, memberships = np.ones(len(values)), np.empty((len(values), len(model.centers)))
    for _ in range(_STEPS):
        rows = steps.apply(values / gain[:, None])
        if move_centers:
            model = model.updated(model.totals(rows, gain**2).sums)
        cost = model.assign(rows, None, None, memberships)
        shares, centers = model.shares(memberships), steps.restore(model.centers)
        # Least squares for each pixel's gain b: the sum over clusters of u^m |y - b v|².
        weights = shares @ (centers**2).sum(axis=1)
        targets = ((shares @ centers) * values).sum(axis=1)
        normal = (design.T * weights) @ design
        normal += (_RIDGE * normal.trace() or 1) * np.eye(len(normal))
        found = np.linalg.solve(normal, design.T @ targets)
        if has_mean_one and (mean := float((design @ found).mean())) > 0:
            found /= mean
            model = model.moved(steps.apply(centers * mean))
        last, gain = gain, (design @ found).clip(*_LIMITS)
        if np.sqrt(np.mean((gain - last) ** 2)) < _TOLERANCE:
            break
    coefficients = np.zeros((_DEGREE + 1,) * len(grid))
    coefficients[*degrees.T] = found
    return Field(grid, coefficients), cost


def _bases(grid: tuple[int, ...]) -> list[Array]:
    return [legvander(np.linspace(-1, 1, size), _DEGREE) for size in grid]
