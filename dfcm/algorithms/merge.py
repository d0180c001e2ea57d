"""KM-FCM (Zu and Li 2018): start from many ellipsoids, and merge the closest pair step by step."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dfcm.algorithms import covariances, criteria, local, validity
from dfcm.algorithms.fuzzifier import LADDER, is_decided
from dfcm.algorithms.refine import Progress, refine
from dfcm.algorithms.separation import stand_apart
from dfcm.arrays import Array
from dfcm.engine import Block, MemoryRows
from dfcm.engine.sample import Sample
from dfcm.kernels import blocks
from dfcm.kernels.euclidean import Euclidean
from dfcm.kernels.mahalanobis import Mahalanobis

SHRINKAGES = (0.1, 0.25, 0.5, 0.75, 1.0)
RESOLVED = 2.0  # the least Mahalanobis distance between two centres that tells them apart
_HARD_STEPS, _FUZZY_STEPS, _TOLERANCE = 10, (10, 20, 70), 2e-3
_FINALISTS, _PATIENCE = 4, 10


class Stop(NamedTuple):
    """One count on the way down."""

    model: Mahalanobis  # hard, so that it cannot collapse
    merged: tuple[int, int] | None  # the pair that becomes one cluster next
    separation: float


class Candidate(NamedTuple):
    score: float
    resolved: bool
    model: Mahalanobis


class Choice(NamedTuple):
    model: Mahalanobis
    path: dict[str, list[object]]  # a table, by column


def shrinkages(sample: Sample, model: Mahalanobis) -> tuple[float, ...]:
    """Those to try, in order. The more rows a cluster has for each feature, the less it needs."""
    rows = sample.size / len(model.centers) / max(1, int(np.count_nonzero(model.scales)))
    return SHRINKAGES[-2:] if rows < 1 else SHRINKAGES if rows < 20 else (0.002, *SHRINKAGES)


def walk_down(sample: Sample, model: Mahalanobis, fewest: int) -> Iterator[Stop]:
    while True:
        model = fit(sample, model._replace(shrinkage=shrinkages(sample, model)[0]), _HARD_STEPS)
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


def soften(
    sample: Sample, hard: Mahalanobis, m: float, tried: Sequence[float], paper: bool
) -> tuple[Mahalanobis, bool]:
    """The fuzzy model with the least shrinkage that keeps all clusters apart, if there is one."""
    moments = hard_moments(sample, hard)
    for shrinkage in tried:
        like = hard._replace(m=m, shrinkage=shrinkage, log_determinant=paper)
        fuzzy = covariances.shrunk(like, *moments)
        for steps in _FUZZY_STEPS:  # most collapses show early
            fuzzy = fit(sample, fuzzy, steps)
            if covariances.separations(fuzzy).min() < RESOLVED:
                break
        else:
            return fuzzy, True
    return fuzzy, False


def fuzzy_models(
    sample: Sample, hard: Mahalanobis, m: float | None, paper: bool
) -> list[tuple[Mahalanobis, bool]]:
    """Fuzzy models of the walk's count, and whether each resolves.

    A merge cannot be undone, so k-means at that count gives a second start. With no m given it
    is 2, or lower where the k-means clusters plainly stand apart and yet collapse.
    """
    scaled = sample._replace(values=sample.values * hard.scales)
    k_means, _ = local.swapped(scaled, Euclidean(hard.centers * hard.scales, local.HARD), 0)
    centers = np.divide(k_means.centers, hard.scales, hard.centers.copy(), where=hard.scales > 0)
    round_ = covariances.spheres(centers, local.HARD, hard.scales, 1.0, False, hard.floors)
    tried = shrinkages(sample, hard)
    models = [soften(sample, start, m or LADDER[0], tried, paper) for start in (round_, hard)]
    if m is None and not any(ok for _, ok in models) and stand_apart(scaled, k_means).all():
        for lower in LADDER[1:]:
            fuzzy, resolved = soften(sample, round_, lower, SHRINKAGES[-2:], paper)
            if resolved and is_decided(sample, fuzzy):
                return [(fuzzy, True)]
    return models


def choose(
    sample: Sample,
    start: Mahalanobis,
    counts: Sequence[int],
    m: float | None,
    log_determinant: bool,
    criterion: str,
) -> Choice:
    """Walk down from `start`, and take the best scoring of `counts` that resolves."""
    stops = {len(stop.model.centers): stop for stop in walk_down(sample, start, min(counts))}
    hard_scores = {c: _information(sample, stop.model) for c, stop in stops.items()}
    score, paper = (_gd, True) if criterion == "gd" else (_information, False)
    fitted: dict[int, Candidate] = {}
    # Fuzzy fits are dear, so the hard partitions' scores say which counts are worth one.
    queue = sorted(set(stops) & set(counts), key=lambda c: (hard_scores[c], c))
    while queue:
        c = queue.pop(0)
        fitted[c] = min(
            (  # the paper takes the smallest GD, resolved or not
                Candidate(score(sample, model) if resolved or paper else math.inf, resolved, model)
                for model, resolved in fuzzy_models(sample, stops[c].model, m, log_determinant)
            ),
            key=lambda candidate: candidate.score,
        )
        best = min(fitted, key=lambda c: (fitted[c].score, c))
        if not paper and sum(candidate.resolved for candidate in fitted.values()) >= _FINALISTS:
            queue = [c for c in stops if abs(c - best) == 1 and c in counts and c not in fitted]
        elif not paper and len(fitted) >= _PATIENCE:  # few clusters are the likeliest to resolve
            queue = [c for c in queue if c <= max(_PATIENCE, min(counts))]
    scores = {c: candidate.score for c, candidate in fitted.items() if candidate.score < math.inf}
    path: dict[str, list[object]] = {
        "n_clusters": list(stops),
        "hard_information": list(hard_scores.values()),
        criterion: [scores.get(c, math.nan) for c in stops],
        "separation": [stop.separation for stop in stops.values()],
        "resolved": [fitted[c].resolved if c in fitted else None for c in stops],
        "merged": [stop.merged and list(stop.merged) for stop in stops.values()],
    }
    return Choice(fitted[best].model, path)


def _information(sample: Sample, model: Mahalanobis) -> float:
    return criteria.information(sample, model, *hard_moments(sample, model))


def _gd(sample: Sample, model: Mahalanobis) -> float:
    """On standardised features, or the units would decide."""
    scaled, units = sample.values * model.scales, np.outer(model.scales, model.scales)
    ones = (model.scales > 0).astype(float)
    model = covariances.ellipsoids(
        model.centers * model.scales, model.m, model.covariances * units, ones, *model[4:6]
    )
    sums = validity.piece_sums(model, Block(scaled, sample.weights))
    return validity.quietly(validity.Indices(model, sums).gd)
