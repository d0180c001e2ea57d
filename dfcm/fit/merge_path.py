"""KM-FCM (Zu and Li 2018): start from many ellipsoids, and merge the closest pair step by step."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dfcm.engine import open_rows
from dfcm.engine.sample import Sample
from dfcm.fit import local
from dfcm.fit.refine import Progress, refine
from dfcm.models.mahalanobis import Mahalanobis, Moments

SHRINKAGES = (0.1, 0.25, 0.5, 0.75, 1.0)
_SLIGHT, _MANY_ROWS = 0.002, 20  # a shrinkage for clusters with so many rows for each feature
RESOLVED = 2.0  # the least Mahalanobis distance between two centres that tells them apart
_HARD_STEPS = 10  # after a merge, only the neighbours move
_FUZZY_STEPS = 10, 20, 70  # in stages, as most collapses show early
_TOLERANCE = 2e-3  # of a standard deviation; well within a sample's own error


class Stop(NamedTuple):
    """One count on the way down."""

    model: Mahalanobis  # hard, so that it cannot collapse
    merged: tuple[int, int] | None  # the pair that becomes one cluster next
    separation: float


def shrinkages(sample: Sample, model: Mahalanobis) -> tuple[float, ...]:
    """Those to try, in order. The more rows a cluster has for each feature, the less it needs."""
    rows = sample.size / len(model.centers) / max(1, int(np.count_nonzero(model.scales)))
    return (
        SHRINKAGES[-2:] if rows < 1 else SHRINKAGES if rows < _MANY_ROWS else (_SLIGHT, *SHRINKAGES)
    )


def walk_down(sample: Sample, model: Mahalanobis, fewest: int) -> Iterator[Stop]:
    while True:
        model = fit(sample, model.replaced(shrinkage=shrinkages(sample, model)[0]), _HARD_STEPS)
        moments, deltas = model.hard_moments(*sample[:2]), model.center_distances(model)
        np.fill_diagonal(deltas, np.inf)
        separation, empty = float(deltas.min()), moments.mass == 0
        if len(deltas) <= fewest:
            yield Stop(model, None, separation)
            return
        deltas[empty] = np.minimum(deltas[empty], 1e300) * 1e-300  # empty clusters go first
        np.fill_diagonal(deltas, np.inf)
        i, k = sorted(map(int, np.unravel_index(deltas.argmin(), deltas.shape)))
        yield Stop(model, (i, k), separation)
        model = model.with_moments(_merged(moments, i, k))


def _merged(moments: Moments, i: int, k: int) -> Moments:
    """The moments after cluster k has joined cluster i."""
    mass, means, scatters = moments
    share = mass[k] / ((mass[i] + mass[k]) or 1)
    apart = means[k] - means[i]
    scatters[i] += share * (scatters[k] - scatters[i] + (1 - share) * np.outer(apart, apart))
    means[i] += share * apart
    mass[i] += mass[k]
    return Moments(*(np.delete(moment, k, axis=0) for moment in moments))


def fit(sample: Sample, model: Mahalanobis, steps: int) -> Mahalanobis:
    rows = open_rows(sample.values, sample.weights)
    return refine(rows, Progress(model), steps, _TOLERANCE).model


def resolves(model: Mahalanobis) -> bool:
    """Whether all its clusters can be told apart."""
    return bool(local.neighbor_distances(model).min() >= RESOLVED)


def softenings(sample: Sample, start: Mahalanobis) -> Iterator[Mahalanobis]:
    """Fuzzy models from `start`'s labels, with more and more shrinkage."""
    moments = start.hard_moments(*sample[:2])
    for shrinkage in shrinkages(sample, start):
        fuzzy = start.replaced(shrinkage=shrinkage).with_moments(moments)
        for steps in _FUZZY_STEPS:
            if not resolves(fuzzy := fit(sample, fuzzy, steps)):
                break
        yield fuzzy
