"""KM-FCM's count: the best one on the merge path whose fuzzy clusters can be told apart."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from dfcm.arrays import Array
from dfcm.engine import Block, open_rows
from dfcm.engine.sample import Sample
from dfcm.fit import local, merge_path
from dfcm.fit.refine import Progress, refine
from dfcm.models import HARD, Mahalanobis, Mixture, Model
from dfcm.models.covariances import Features, Moments
from dfcm.selection import fuzzifier, overlap, validity
from dfcm.selection.comparison import Solution, best_of, scored
from dfcm.selection.information import best_structure, structures

_FINALISTS = 4  # counts that resolve; after so many, only the best one's neighbours are fitted
_PATIENCE = 10  # counts that were fitted; after so many, only small ones, which resolve soonest
_SHRINKAGES = (0.1, 0.25, 0.5, 0.75, 1.0)
_SLIGHT, _MANY_ROWS = 0.002, 20  # a shrinkage for clusters with so many rows for each feature
_HARD_STEPS = 10  # after a merge, only the neighbours move
_FUZZY_STEPS = 10, 20, 70  # in stages, as most collapses show early
_TOLERANCE = 2e-3  # of a standard deviation; well within a sample's own error


class Request(NamedTuple):
    counts: Sequence[int]
    m: float | None
    kind: type[Mahalanobis]  # the fuzzy model's distance
    criterion: str
    features: Features


class Candidate(NamedTuple):
    score: float
    resolved: bool
    model: Mahalanobis


def choose(
    request: Request, sample: Sample, cells: Model
) -> tuple[Mahalanobis, dict[str, list[Any]]]:
    """Walk down from the cells of standardised rows, and take the best count that resolves."""
    counts, paper = request.counts, request.criterion == "gd"
    start = Mahalanobis.spheres(cells.centers, HARD, request.features, _SHRINKAGES[0])
    stops = {len(stop.moments.mass): stop for stop in _walk(sample, start, min(counts))}
    models = {c: _hard(sample, start, stop.moments) for c, stop in stops.items()}
    hard_scores = {c: information(sample, models[c]) for c in stops}
    round_clusters = cache(lambda c: _round_clusters(sample, start, models[c]))
    asked = [c for c in stops if c in counts]
    # A wrong merge spoils all smaller counts, so those are judged by their second solution too.
    for c in asked[asked.index(min(asked, key=hard_scores.__getitem__)) :]:
        hard_scores[c] = min(hard_scores[c], information(sample, round_clusters(c)[-1].model))
    # Fuzzy fits are dear, so the hard partitions' scores say which counts are worth one.
    queue = sorted(asked, key=lambda c: (hard_scores[c], c))
    m = request.m or _choose_m(sample, round_clusters(queue[0])[-1])
    fitted: dict[int, Candidate] = {}
    while queue:
        c = queue.pop(0)
        k_means, better = round_clusters(c)
        # An m that was lowered for separate clusters would flatter their rivals.
        rivals_m = (request.m or fuzzifier.USUAL) if better.score.separated else m
        starts = (k_means, rivals_m), (better._replace(model=models[c]), rivals_m), (better, m)
        # Starts with one score have the same labels, so they would give the same fit.
        distinct = {f"{information(sample, how[0].model):.9g}": how for how in starts}
        candidates = (_candidate(sample, *how, request) for how in distinct.values())
        fitted[c] = min(candidates, key=lambda candidate: candidate.score)
        best = min(fitted, key=lambda c: (fitted[c].score, c))
        if not paper and sum(candidate.resolved for candidate in fitted.values()) >= _FINALISTS:
            queue = [c for c in stops if abs(c - best) == 1 and c in counts and c not in fitted]
        elif not paper and len(fitted) >= _PATIENCE:
            queue = [c for c in queue if c <= max(_PATIENCE, min(counts))]
    scores = {c: candidate.score for c, candidate in fitted.items() if candidate.score < math.inf}
    path: dict[str, list[Any]] = {
        "n_clusters": list(stops),
        "hard_information": list(hard_scores.values()),
        request.criterion: [scores.get(c, math.nan) for c in stops],
        "separation": [stop.cost for stop in stops.values()],
        "resolved": [fitted[c].resolved if c in fitted else None for c in stops],
        "merged": [stop.merged and list(stop.merged) for stop in stops.values()],
    }
    return fitted[best].model, path


def from_centers(request: Request, centers: Array, sample: Sample) -> Mahalanobis:
    return request.kind.spheres(
        centers, request.m or fuzzifier.USUAL, request.features, _SHRINKAGES[0]
    )


def information(sample: Sample, model: Mahalanobis) -> float:
    names = structures(sample, model.features)
    like = Mixture.spheres(
        model.centers[:1], model.features, names[-1], row_weight=sample.row_weight
    )
    return best_structure(sample, like, names, model.hard_moments(*sample[:2]))[0]


def _walk(sample: Sample, start: Mahalanobis, fewest: int) -> Iterator[merge_path.Stop]:
    """The paper's walk: take hard steps, which cannot collapse, and merge the closest pair."""
    hard = partial(_hard, sample, start)

    def separations(moments: Moments) -> Array:
        model = hard(moments)
        return model.center_distances(model)

    def settle(moments: Moments) -> Moments:
        return _fit(sample, hard(moments), _HARD_STEPS).hard_moments(*sample[:2])

    return merge_path.walk_down(start.hard_moments(*sample[:2]), fewest, separations, settle)


def _hard(sample: Sample, like: Mahalanobis, moments: Moments) -> Mahalanobis:
    shrinkage = _shrinkages(sample, like, len(moments.mass))[0]
    return like.replaced(shrinkage=shrinkage).with_moments(moments)


def _fit(sample: Sample, model: Mahalanobis, steps: int) -> Mahalanobis:
    rows = open_rows(sample.values, sample.weights)
    return refine(rows, Progress(model), steps, _TOLERANCE).model


def _shrinkages(sample: Sample, like: Mahalanobis, c: int) -> tuple[float, ...]:
    """Those to try, in order. The more rows a cluster has for each feature, the less it needs."""
    rows = sample.size / c / max(1, like.features.n_used)
    if rows < 1:
        return _SHRINKAGES[-2:]
    return _SHRINKAGES if rows < _MANY_ROWS else (_SLIGHT, *_SHRINKAGES)


def _softenings(sample: Sample, start: Mahalanobis) -> Iterator[Mahalanobis]:
    """Fuzzy models from `start`'s labels, with more and more shrinkage."""
    moments = start.hard_moments(*sample[:2])
    for shrinkage in _shrinkages(sample, start, len(start.centers)):
        fuzzy = start.replaced(shrinkage=shrinkage).with_moments(moments)
        for steps in _FUZZY_STEPS:
            if not overlap.resolves(fuzzy := _fit(sample, fuzzy, steps)):
                break
        yield fuzzy


def _round_clusters(
    sample: Sample, start: Mahalanobis, stop: Mahalanobis
) -> list[Solution[Mahalanobis]]:
    """Further solutions of the walk's count, as it cannot undo a merge: k-means, and the best."""
    merged = local.merged(sample, start.plain, len(stop.centers))
    searches = (stop.plain, local.SWAPS), (stop.plain, local.CONVERGED), (merged, local.CONVERGED)
    found = [scored(sample, local.search(sample, *how)) for how in searches]
    return [
        Solution(start.with_centers(k.model.centers), k.score) for k in (found[0], best_of(found))
    ]


def _choose_m(sample: Sample, hard: Solution[Mahalanobis]) -> float:
    """Any count resolves at a low enough m, so only separate clusters count as evidence here."""

    def soften(model: Mahalanobis) -> Mahalanobis:
        return _softened(sample, hard, model)[0]

    m = fuzzifier.choose_m(sample, None, hard, soften=soften) if hard.score.separated else None
    return m or fuzzifier.USUAL


def _softened(
    sample: Sample, hard: Solution[Mahalanobis], start: Mahalanobis
) -> tuple[Mahalanobis, bool]:
    """The fuzzy model with the least shrinkage that keeps the clusters, and whether one does."""
    for model in _softenings(sample, start):
        if overlap.resolves(model) and (
            not hard.score.separated or fuzzifier.keeps_clusters(sample, hard, model)
        ):
            return model, True
    return model, False


def _candidate(
    sample: Sample, hard: Solution[Mahalanobis], m: float, request: Request
) -> Candidate:
    model, resolved = _softened(sample, hard, request.kind(**vars(hard.model)).with_m(m))
    if request.criterion == "gd":  # the paper takes the smallest GD, resolved or not
        sums = validity.piece_sums(model, Block(*sample[:2]))
        return Candidate(validity.quietly(validity.Indices(model, sums).gd), resolved, model)
    return Candidate(information(sample, model) if resolved else math.inf, resolved, model)
