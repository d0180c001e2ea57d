"""Taking the units out of the features, and setting aside those that add nothing."""

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.sample import Sample

ROUNDING = 1e-14  # of a value; a smaller step or spread is no real one
_DEPENDENT = 1e-8  # of a feature's variance is left unexplained by the features before it
# One mistyped value must not pass for the spread of its whole column, so values are clipped at
# so many times the size that this share of them stay within.
_CLIP, _BULK = 3, 0.98
# Nor must a code that many rows hold, so the clip is within so many times the median size. Beyond
# the second figure times the clip, squares would overflow.
_MEDIANS, _WIDEST = 50, 1e60


def standardize(origin: Array, scales: Array, values: Array) -> Array:
    return (values - origin) * scales  # type: ignore[no-any-return]


def feature_scales(sample: Sample, origin: Array) -> Array:
    """1 / spread for each feature, or 0 for a constant or dependent feature."""
    values = sample.values - origin
    seen = ~np.isnan(values)
    values = np.where(seen, values, 0)
    sizes, last = np.sort(np.abs(values), axis=0), sample.size - 1
    bulk, columns = sizes[int(_BULK * last)], np.arange(len(origin))
    medians = sizes[np.minimum(((sizes == 0).sum(axis=0) + last) // 2, last), columns]
    bound = np.where(bulk > 0, np.clip(_MEDIANS * medians, bulk / _WIDEST, _CLIP * bulk), np.inf)
    spreads = _spreads(np.clip(values, -bound, bound), seen * sample.weights[:, None])
    # In units of its own spread a rare flag would look like a typo, so a step is 2.5 at most.
    steps = np.abs(values).min(axis=0, where=values != 0, initial=np.inf)
    spreads = np.maximum(spreads, np.where(spreads > 0, steps, 0) / np.sqrt(2 * np.pi))
    varies = spreads > ROUNDING * np.abs(origin)
    scales = np.divide(1, spreads, out=np.zeros(len(origin)), where=varies)
    complete = seen[:, varies].all(axis=1) & (np.abs(values) <= bound).all(axis=1)
    # With fewer rows, any feature follows from the others.
    if complete.sum() > 2 * varies.sum() > 0:
        scales[_dependent(values[complete] * scales)] = 0
    return scales  # type: ignore[no-any-return]


def _spreads(values: Array, weights: Array) -> Array:
    weights = weights / np.maximum(weights.sum(axis=0), 1e-300)
    deviations = values - (weights * values).sum(axis=0)
    return np.sqrt((weights * deviations**2).sum(axis=0))  # type: ignore[no-any-return]


def _dependent(values: Array) -> list[int]:
    left = np.atleast_2d(np.cov(values, rowvar=False))
    variances, dependent = left.diagonal().copy(), []
    for f in np.flatnonzero(variances > 0):
        if left[f, f] < _DEPENDENT * variances[f]:
            dependent.append(int(f))
        else:
            left -= np.outer(left[f], left[f] / left[f, f])
    return dependent
