"""Rows that belong to no cluster: the odd mistyped row, and noise."""

import numpy as np

from dfcm.algorithms import local
from dfcm.algorithms.glance import Glance
from dfcm.arrays import Array
from dfcm.engine.sample import Sample
from dfcm.kernels import blocks
from dfcm.kernels.euclidean import Euclidean


def lone_clusters(sample: Sample, labels: Array, c: int, seen: Glance) -> Array:
    """Which clusters hold one row, or two among hundreds, and no more than their weight."""
    counts = blocks.sizes(labels, None, c)
    lone: Array = counts <= 1 + (sample.size >= 200)
    if lone.any():
        weights = seen.sample.weights
        repeats = (weights == weights.round()).all() and weights.min() == 1
        one_row = 1.0 if repeats else local.quantile(weights, 0.99)
        lone &= blocks.sizes(labels, sample.weights, c) <= 2.5 * one_row
    return lone


def find_strays(coreset: Sample, hard: Euclidean, seen: Glance) -> Array:
    """The numbers of rows that have a centre to themselves, far from all other clusters."""
    c, labels = len(hard.centers), local.labels_of(coreset, hard)
    lone = lone_clusters(coreset, labels, c, seen)
    if not lone.any() or lone.all() or coreset.size < 4 * c:
        return coreset.numbers[:0]
    others = hard._replace(centers=hard.centers[~lone])
    distances = np.sqrt(blocks.costs(coreset.values, others))
    ordinary = distances[~lone[labels]]
    median, high = local.quantile(ordinary, 0.5), local.quantile(ordinary, 0.9)
    # Among many small clusters the tail of one is far by their measure, but not by their spacing.
    spacing = min(local.quantile(local.neighbor_distances(others.centers), 0.5), seen.spread)
    beyond = min(8 * spacing, max(2 * spacing, 1.5 * seen.spread))
    far = distances > max(2 * high, median + 10 * (high - median), beyond)
    # Among repeated values nothing has a spread, and a rare value is not an error.
    return coreset.numbers[lone[labels] & far & (high > 0)]


def noise_distance(sample: Sample, hard: Euclidean, seed: int) -> float:
    """A squared distance that the rows of the widest cluster do not reach.

    `hard` comes with a generous one. Centres and distance then tighten in turn.
    """
    finest = 2 * local.resolutions(sample).max()  # a step or two on a grid is no outlier
    for turn in range(6):
        if turn < 3:
            hard, _ = local.swapped(sample, hard, seed + turn)
        hard, _ = local.settled(sample, hard)
        fits = blocks.fits(sample.values, hard)
        distances = np.sqrt(fits.nearest)
        groups = [distances[fits.labels == i] for i in range(len(hard.centers))]
        fewest = max(20, sample.size / max(100, 8 * len(groups)))
        reach = max(map(_reach, [group for group in groups if len(group) >= fewest] or [distances]))
        hard = hard._replace(noise=max(reach, 0 if hard.cosine else finest) ** 2 or hard.noise)
    return hard.noise


def _reach(distances: Array) -> float:
    """The median plus five standard deviations, as judged from the upper quartile."""
    median = local.quantile(distances, 0.5)
    return median + 5 * 1.4826 * (local.quantile(distances, 0.75) - median)


def tiny_cluster_notes(sizes: Array, row_weight: float) -> list[str]:
    rows = sizes / row_weight
    tiny = np.flatnonzero((rows > 0) & (rows <= min(10, rows.mean() / 12)))
    if not len(tiny):
        return []
    return [
        f"Only a handful of rows make up cluster {', '.join(map(str, tiny))}. If they are errors "
        'or codes for a missing value, mend them or use noise="auto".'
    ]
