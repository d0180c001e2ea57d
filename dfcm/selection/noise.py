"""The automatic distance of the noise cluster."""

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.sample import Sample
from dfcm.fit import local
from dfcm.kernels import blocks
from dfcm.models import Model

_DEVIATIONS = 5  # beyond the median; a Gaussian cluster loses about one row in a million
_QUARTILE = 0.6745  # a Gaussian's upper quartile, in standard deviations
_TURNS = 4  # the distance has settled by then
_GRID_STEPS = 2  # a step or two on a grid is no outlier
_FEWEST_ROWS = 20  # for a cluster's quartiles to tell its width
_LEAST_SHARE, _OF_THE_AVERAGE = 0.01, 1 / 8  # a cluster below both is a clump of the noise


def substantial(sizes: Array) -> Array:
    """Which clusters of these sizes are more than noise."""
    return sizes >= min(_LEAST_SHARE * sizes.sum(), _OF_THE_AVERAGE * sizes.mean())  # type: ignore[no-any-return]


def noise_square(sample: Sample, like: Model, c: int, seed: int) -> float:
    """A squared distance that the rows of the widest of c clusters do not reach.

    `like` comes with a generous one. Centres and distance then tighten in turn.
    """
    finest = 0 if like.units else _GRID_STEPS * local.resolutions(sample).max()
    hard = local.seeded(sample, like, c, local.SWAPS, seed)
    for turn in range(_TURNS):
        hard = local.search(sample, hard, local.SWAPS, seed + turn)
        fits = hard.fits(sample.values)
        distances = np.sqrt(fits.nearest)
        large = np.flatnonzero(substantial(blocks.sizes(fits.labels, sample.weights, c)))
        groups = [g for i in large if len(g := np.flatnonzero(fits.labels == i)) >= _FEWEST_ROWS]
        reaches = [_reach(distances[g], sample.weights[g]) for g in groups]
        reach = max(reaches or [_reach(distances, sample.weights)])
        hard = hard.replaced(noise=float(max(reach, finest) ** 2 or hard.noise))
    return hard.noise


def _reach(distances: Array, weights: Array) -> float:
    """The standard deviation is judged from the upper quartile, which outliers hardly move."""
    median, upper = np.quantile(distances, [0.5, 0.75], weights=weights, method="inverted_cdf")
    return float(median + _DEVIATIONS * (upper - median) / _QUARTILE)
