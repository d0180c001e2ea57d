"""Rows that belong to no cluster: the odd mistyped row, and noise."""

import numpy as np

from dfcm.algorithms import local
from dfcm.arrays import Array
from dfcm.engine.sample import Sample
from dfcm.kernels import blocks
from dfcm.kernels.euclidean import Euclidean


def lone_clusters(sample: Sample, labels: Array, c: int, row_weight: float) -> Array:
    """Which clusters hold one row, or two among hundreds, and no more than their weight."""
    counts = blocks.sizes(labels, None, c)
    lone: Array = counts <= 1 + (sample.size >= 200)
    if lone.any():
        lone &= blocks.sizes(labels, sample.weights, c) <= 5 * row_weight
    return lone


def find_strays(coreset: Sample, hard: Euclidean, row_weight: float, spread: float) -> Array:
    """The numbers of rows that have a centre to themselves, far from all other clusters."""
    c, labels = len(hard.centers), local.labels_of(coreset, hard)
    lone = lone_clusters(coreset, labels, c, row_weight)
    if not lone.any() or lone.all() or coreset.size < 4 * c:
        return coreset.numbers[:0]
    others = hard._replace(centers=hard.centers[~lone])
    distances = np.sqrt(blocks.costs(coreset.values, others))
    ordinary = distances[~lone[labels]]
    median, high = local.quantile(ordinary, 0.5), local.quantile(ordinary, 0.9)
    # Among many small clusters the tail of one is far by their measure, but not by their spacing.
    spacing = min(local.quantile(local.neighbor_distances(others.centers), 0.5), spread)
    beyond = min(8 * spacing, max(2 * spacing, 1.5 * spread))
    far = distances > max(2 * high, median + 10 * (high - median), beyond)
    # Among repeated values nothing has a spread, and a rare value is not an error.
    return coreset.numbers[lone[labels] & far & (high > 0)]


def noise_distance(sample: Sample, hard: Euclidean, seed: int) -> float:
    """A squared distance that the rows of the widest cluster do not reach.

    `hard` comes with a generous one. Centres and distance then tighten in turn.
    """
    for turn in range(6):
        hard, _ = (
            local.swapped(sample, hard, seed + turn) if turn < 3 else local.settled(sample, hard)
        )
        fits = blocks.fits(sample.values, hard)
        distances = np.sqrt(fits.nearest)
        groups = [distances[fits.labels == i] for i in range(len(hard.centers))]
        large = [group for group in groups if len(group) >= max(20, sample.size / len(groups) / 8)]
        reach = max(map(_reach, large or [distances]))
        hard = hard._replace(noise=reach**2 or hard.noise)
    return hard.noise


def _reach(distances: Array) -> float:
    """The median plus five robust standard deviations."""
    median = local.quantile(distances, 0.5)
    return median + 5 * 1.4826 * local.quantile(np.abs(distances - median), 0.5)
