"""The automatic distance of the noise cluster."""

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.sample import Sample
from dfcm.fit import local
from dfcm.models import Model

_DEVIATIONS = 5  # beyond the median; a Gaussian cluster loses about one row in a million
_TURNS = 4  # the distance has settled by then
_GRID_STEPS = 2  # a step or two on a grid is no outlier
# A cluster sets the distance only if it has this many rows, and this share of the average size.
_FEWEST_ROWS, _LEAST_SHARE = 20, 1 / 8


def noise_square(sample: Sample, like: Model, c: int, seed: int) -> float:
    """A squared distance that the rows of the widest of c clusters do not reach.

    `like` comes with a generous one. Centres and distance then tighten in turn.
    """
    finest = 0 if like.units else _GRID_STEPS * local.resolutions(sample).max()
    hard = local.seeded(sample, like, c, local.SWAPS, seed)
    for turn in range(_TURNS):
        hard = local.search(sample, hard, local.SWAPS, seed + turn)
        fits = hard.fits(sample.values)
        distances, least = np.sqrt(fits.nearest), sample.weights.sum() * min(0.01, _LEAST_SHARE / c)
        groups = [np.flatnonzero(fits.labels == i) for i in range(c)]
        groups = [g for g in groups if len(g) >= _FEWEST_ROWS and sample.weights[g].sum() >= least]
        reaches = [_reach(distances[g], sample.weights[g]) for g in groups]
        reach = max(reaches or [_reach(distances, sample.weights)])
        hard = hard.replaced(noise=float(max(reach, finest) ** 2 or hard.noise))
    return hard.noise


def _reach(distances: Array, weights: Array) -> float:
    """The standard deviation is judged from the upper quartile, which outliers hardly move."""
    median, upper = np.quantile(distances, [0.5, 0.75], weights=weights, method="inverted_cdf")
    return float(median + _DEVIATIONS * 1.4826 * (upper - median))
