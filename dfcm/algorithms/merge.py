"""KM-FCM (Zu and Li 2018): start from many ellipsoids, and merge the closest pair step by step."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dfcm.algorithms import covariances, criteria, local, validity
from dfcm.algorithms.refine import Progress, refine
from dfcm.arrays import Array
from dfcm.engine import Block, MemoryRows
from dfcm.engine.sample import Sample
from dfcm.kernels import blocks
from dfcm.kernels.mahalanobis import Mahalanobis

SHRINKAGES = (0.1, 0.25, 0.5, 0.75, 1.0)
RESOLVED = 2.0  # the least Mahalanobis distance between two centres that tells them apart
_HARD_STEPS, _FUZZY_STEPS, _TOLERANCE = 10, 100, 2e-3


class Stop(NamedTuple):
    """One count on the way down."""

    model: Mahalanobis  # hard, so that it cannot collapse
    merged: tuple[int, int] | None  # the pair that becomes one cluster next
    separation: float


class Choice(NamedTuple):
    model: Mahalanobis
    resolved: bool
    path: dict[str, list[object]]  # a table, by column


def walk_down(sample: Sample, model: Mahalanobis, fewest: int) -> Iterator[Stop]:
    while True:
        model = fit(sample, model, _HARD_STEPS)
        mass, means, scatters = hard_moments(sample, model)
        deltas = covariances.separations(model)
        separation = float(deltas.min())
        if len(mass) <= fewest:
            yield Stop(model, None, separation)
            return
        deltas[mass == 0] = np.minimum(deltas[mass == 0], 1e300) * 1e-300  # empty clusters go first
        np.fill_diagonal(deltas, np.inf)
        i, k = sorted(map(int, np.unravel_index(deltas.argmin(), deltas.shape)))
        yield Stop(model, (i, k), separation)
        model = covariances.shrunk(model, *merged(mass, means, scatters, i, k))


def merged(mass: Array, means: Array, scatters: Array, i: int, k: int) -> list[Array]:
    """The moments after cluster k has joined cluster i."""
    share = mass[k] / ((mass[i] + mass[k]) or 1)
    apart = means[k] - means[i]
    scatters[i] += share * (scatters[k] - scatters[i] + (1 - share) * np.outer(apart, apart))
    means[i] += share * apart
    mass[i] += mass[k]
    return [np.delete(moment, k, axis=0) for moment in (mass, means, scatters)]


def hard_moments(sample: Sample, model: Mahalanobis) -> tuple[Array, Array, Array]:
    sums = blocks.sums(*sample[:2], model._replace(m=local.HARD))
    return covariances.moments(model.centers, sums[:-1].reshape(model.sums_shape()))


def fit(sample: Sample, model: Mahalanobis, steps: int) -> Mahalanobis:
    rows = MemoryRows([Block(*sample[:2])], sample.values.shape[1])
    return refine(rows, Progress(model), steps, _TOLERANCE).model  # type: ignore[return-value]


def soften(sample: Sample, hard: Mahalanobis, m: float, paper: bool) -> tuple[Mahalanobis, bool]:
    """The fuzzy model with the least shrinkage that keeps all clusters apart, if there is one."""
    moments = hard_moments(sample, hard)
    for shrinkage in SHRINKAGES:
        like = hard._replace(m=m, shrinkage=shrinkage, log_determinant=paper)
        fuzzy = fit(sample, covariances.shrunk(like, *moments), _FUZZY_STEPS)
        if covariances.separations(fuzzy).min() >= RESOLVED:
            return fuzzy, True
    return fuzzy, False


def choose(
    sample: Sample,
    start: Mahalanobis,
    counts: Sequence[int],
    m: float,
    log_determinant: bool,
    criterion: str,
) -> Choice:
    """Walk down from `start`, and take the best scoring of `counts` that resolves."""
    stops = {len(stop.model.centers): stop for stop in walk_down(sample, start, min(counts))}
    softened: dict[int, tuple[Mahalanobis, bool]] = {}

    def fuzzy(c: int) -> tuple[Mahalanobis, bool]:
        if c not in softened:
            softened[c] = soften(sample, stops[c].model, m, log_determinant)
        return softened[c]

    def score(c: int) -> float:
        if criterion == "gd":
            return _gd(sample, fuzzy(c)[0])
        return criteria.information(sample, stops[c].model, *hard_moments(sample, stops[c].model))

    scores = {c: score(c) if c in counts else math.nan for c in stops}
    ranked = sorted((c for c in stops if c in counts), key=lambda c: (scores[c], c))
    # The paper takes the smallest GD, resolved or not.
    best = next((c for c in ranked if criterion == "gd" or fuzzy(c)[1]), min(ranked))
    path: dict[str, list[object]] = {
        "n_clusters": list(stops),
        criterion: list(scores.values()),
        "separation": [stop.separation for stop in stops.values()],
        "resolved": [softened[c][1] if c in softened else None for c in stops],
        "merged": [stop.merged and list(stop.merged) for stop in stops.values()],
    }
    return Choice(*fuzzy(best), path)


def _gd(sample: Sample, model: Mahalanobis) -> float:
    """On standardised features, or the units would decide."""
    scaled, units = sample.values * model.scales, np.outer(model.scales, model.scales)
    ones = (model.scales > 0).astype(float)
    model = covariances.ellipsoids(
        model.centers * model.scales, model.m, model.covariances * units, ones, *model[4:6]
    )
    sums = validity.piece_sums(model, Block(scaled, sample.weights))
    return validity.quietly(validity.Indices(model, sums).gd)
