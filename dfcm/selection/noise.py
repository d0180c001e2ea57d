"""The automatic distance of the noise cluster."""

from collections.abc import Callable
from functools import partial

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.sample import Sample
from dfcm.fit import local
from dfcm.kernels import blocks
from dfcm.models import Model
from dfcm.selection.comparison import scored

_DEVIATIONS = 5  # beyond the median; a Gaussian cluster loses about one row in a million
_QUARTILE = 0.6745  # a Gaussian's upper quartile, in standard deviations
_TURNS, _SETTLED = 4, 0.15  # they end sooner, once the squared distance changes by this share
_BULK = 0.6  # of the rows; twice their distance holds most rows of a Gaussian
_GRID_STEPS = 2  # a step or two on a grid is no outlier
_FEWEST_ROWS = 20  # for a cluster's quartiles to tell its width
_LEAST_SHARE, _OF_THE_AVERAGE = 0.01, 1 / 8  # a cluster below both is a clump of the noise


def substantial(sizes: Array) -> Array:
    """Which clusters of these sizes are more than noise."""
    return sizes >= min(_LEAST_SHARE * sizes.sum(), _OF_THE_AVERAGE * sizes.mean())  # type: ignore[no-any-return]


def noise_square(sample: Sample, like: Model, c: int, seed: int) -> float:
    """A squared distance that the rows of the widest of c clusters do not reach.

    Scattered rows may be noise, or a wide cluster. So the clusters are found once among the bulk of
    the rows, from the generous distance that `like` comes with, and once among all rows. The latter
    holds only if more of its clusters stand apart.
    """
    finest = 0 if like.units else float(_GRID_STEPS * local.resolutions(sample).max())
    tight = local.seeded(sample, like, c, local.SWAPS, seed)
    for rule in _around_the_bulk, _around_the_widest:
        tight = _settled(sample, tight, rule, finest, seed)
    if local.sizes(sample, tight).sum() > (1 - _LEAST_SHARE) * sample.weights.sum():
        return tight.noise
    wide = local.seeded(sample, like.replaced(noise=0.0), c, local.SWAPS, seed)
    wide = _settled(sample, wide, _around_the_widest, finest, seed)
    return max(tight, wide, key=partial(_n_clear, sample)).noise or tight.noise


def _n_clear(sample: Sample, hard: Model) -> int:
    """A centre on a few of the scattered rows stands apart too, but is no cluster."""
    large = _large(sample, hard.fits(sample.values).labels, len(hard.centers))
    return min(scored(sample, hard).score.n_apart, int(large.sum()))


def _large(sample: Sample, labels: Array, c: int) -> Array:
    enough = blocks.sizes(labels, None, c) >= _FEWEST_ROWS
    return substantial(blocks.sizes(labels, sample.weights, c)) & enough


def _settled(
    sample: Sample, hard: Model, rule: Callable[[Sample, Model], float], finest: float, seed: int
) -> Model:
    """Fit the noise distance to the centres by this rule, and the centres to it, in turn."""
    for turn in range(_TURNS):
        before, hard = hard, hard.replaced(noise=max(rule(sample, hard), finest) ** 2 or hard.noise)
        if abs(hard.noise - before.noise) <= _SETTLED * before.noise:
            break
        hard = local.search(sample, hard, local.SWAPS, seed + turn)
    return hard


def _around_the_bulk(sample: Sample, hard: Model) -> float:
    distances = np.sqrt(hard.replaced(noise=0.0).costs(sample.values))
    one_group = np.zeros(sample.size, int)
    return 2 * float(_quantiles(distances, sample.weights, one_group, [_BULK]).item())


def _around_the_widest(sample: Sample, hard: Model) -> float:
    """A cluster's deviation is judged from its upper quartile, which outliers hardly move."""
    fits = hard.fits(sample.values)
    large = _large(sample, fits.labels, len(hard.centers))
    counted = np.append(large, False)[fits.labels] if large.any() else slice(None)
    rows = np.sqrt(fits.nearest[counted]), sample.weights[counted]
    median, upper = _quantiles(*rows, fits.labels[counted] * large.any(), [0.5, 0.75])
    return float((median + _DEVIATIONS * (upper - median) / _QUARTILE).max())


def _quantiles(values: Array, weights: Array, groups: Array, shares: list[float]) -> Array:
    """Shares x the groups that have rows. `np.quantile` would take longer than the search."""
    order = values.argsort()
    order = order[groups[order].astype(np.int16).argsort(kind="stable")]
    running, totals = weights[order].cumsum(), np.bincount(groups, weights)
    ends, totals = totals.cumsum()[totals > 0], totals[totals > 0]
    return values[order[running.searchsorted(ends - np.outer(1 - np.array(shares), totals))]]  # type: ignore[no-any-return]
