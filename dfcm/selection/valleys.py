"""Whether rows thin out between neighbouring centres, as they do between separate groups.

Rows are projected on the line through two centres, and counted in three equal windows: at each
centre, and midway. With one mode the middle window holds at least as much as the lesser end. Only
the rows of a convex region count, since the two clusters' own rows would have a waist even in
uniform data.
"""

import math
from typing import NamedTuple

import numpy as np

from dfcm.arrays import Array, Matrix
from dfcm.engine.block import is_sparse
from dfcm.engine.sample import Sample
from dfcm.fit import local
from dfcm.kernels.clusters import count_windows, span_centers
from dfcm.kernels.search import Search
from dfcm.models import Model
from dfcm.selection.validity import TABLE_VALUES


class Valleys(NamedTuple):
    density: float  # midway between neighbouring centres, as a share of that at the lesser centre
    p_value: float  # of the clearest valley, or of all together, if the data had one mode


def valley_density(sample: Sample, hard: Model) -> float:
    """`Valleys.density` on the rows that the centres were fitted to."""
    return _judged(_windows(sample, hard, _neighbors(hard))).density


def valley_test(sample: Sample, hard: Model, rng: np.random.Generator) -> Valleys:
    """Each half of the rows is counted between the means of the other half's clusters.

    Rows draw their own centre toward them, which would pass for a valley where they are few.
    """
    parents, first = _neighbors(hard), sample.weights * (rng.random(sample.size) < 0.5)
    halves = sample._replace(weights=first), sample._replace(weights=sample.weights - first)
    one, other = (
        _windows(counted, local.search(fitted, hard, Search(steps=1)), parents)
        for fitted, counted in (halves, halves[::-1])
    )
    return _judged(one + other)


def _neighbors(model: Model) -> Array:
    """A spanning tree crosses every gap between groups, even where each has several centres."""
    parents = np.empty(len(model.centers), np.intp)
    span_centers(model.center_distances(model), parents)
    return parents


def _windows(sample: Sample, model: Model, parents: Array) -> Array:
    c, weights = len(parents), sample.weights / (sample.weights.sum() or 1)
    distances, sums = np.ascontiguousarray(model.center_distances(model)), np.zeros((2, c, 3))
    # Centres on the unit sphere lie beyond their rows' mean, whose length is the mean cosine.
    length = max(1 - model.assign(sample.values, weights), 1e-9) if model.units else 1.0
    step = max(256, TABLE_VALUES // c)
    for cut in (slice(start, start + step) for start in range(0, sample.size, step)):
        rows = sample.values[cut]
        squares, seen = model.squared_distances(rows), _seen_shares(rows, model.centers, parents)
        count_windows(squares / length, weights[cut], parents, distances, seen, sums)
    return sums[:, 1:]


def _seen_shares(rows: Matrix, centers: Array, parents: Array) -> Array:
    """Each edge's partial distance for each row, over its whole one. Empty if no row has gaps."""
    if is_sparse(rows) or (known := rows == rows).all():
        return np.empty((0, 0))
    squares = (centers - centers[parents]) ** 2
    squares /= squares.mean(axis=1, keepdims=True) + 1e-300
    shares = np.einsum("jf,if->ji", known / known.sum(axis=1, keepdims=True), squares)
    return np.ascontiguousarray(shares)


def _judged(sums: Array) -> Valleys:
    """A weighted count's variance is the sum of the squared weights. Bonferroni joins the edges."""
    middle, end = sums[:, :, 1], np.where(sums[0, :, 0] < sums[0, :, 2], sums[..., 0], sums[..., 2])
    falls, variances = end[0] - middle[0], end[1] + middle[1] + 1e-300
    clearest = len(falls) * _tail((falls / np.sqrt(variances)).max(initial=0))
    together = _tail(falls.sum() / math.sqrt(variances.sum() or 1))
    density = float(middle[0].sum() / end[0].sum()) if end[0].any() else math.inf
    return Valleys(density, min(1.0, 2 * clearest, 2 * together))


def _tail(deviations: float) -> float:
    return math.erfc(deviations / math.sqrt(2)) / 2
