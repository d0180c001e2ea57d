"""KM-FCM's count: the best one on the merge path whose fuzzy clusters can be told apart."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from dfcm.arrays import Array
from dfcm.engine import Block
from dfcm.engine.sample import Sample
from dfcm.fit import local, merge_path
from dfcm.models import Mahalanobis, Model
from dfcm.models.covariances import Features, Moments
from dfcm.selection import fuzzifier, mixtures, outliers, shrinkage, validity
from dfcm.selection.comparison import Solution, best_of, scored
from dfcm.selection.information import hard_information
from dfcm.selection.round_starts import in_units, k_means_in_units

_FINALISTS = 4  # counts that are fitted, whatever they promise
# Once the counts that were fitted add up to the first, only those up to the second are, as they
# cost least and resolve soonest.
_BUDGET, _SMALL = 120, 10
_LOWER = slice(1, 6, 2)  # the steps below FCM's m that are tried; wide data needs several
_HARD_STEPS = 10  # after a merge, only the neighbours move
_THINNING = 0.75  # above the counts that are asked, rows move once the count falls to this share


class Request(NamedTuple):
    counts: Sequence[int]
    m: float | None
    kind: type[Mahalanobis]  # the fuzzy model's distance
    criterion: str
    features: Features  # of the input


class Starts(NamedTuple):
    """The hard solutions of one count."""

    round: Solution[Model]  # the best under the plain distance
    models: dict[float, Mahalanobis]  # by their information score; the round one is first


class Candidate(NamedTuple):
    joined: bool  # two of its clusters are pieces of one
    score: float
    resolved: bool
    model: Mahalanobis


def choose(
    request: Request, uniform: Sample, sample: Sample, cells: Model
) -> tuple[Mahalanobis, dict[str, list[Any]]]:
    """Walk down from the cells of standardised rows, and take the best count that resolves."""
    start = shrinkage.spheres(sample, cells.centers, request.features)
    stops = {len(stop.moments.mass): stop for stop in _walk(sample, start, request.counts)}

    @cache
    def starts(c: int) -> Starts:
        return _starts(
            sample, start, shrinkage.least_shrunk(sample, start, stops[c].moments), request
        )

    @cache
    def candidate(c: int, m: float) -> Candidate:
        candidates = (_candidate(sample, hard, m, request) for hard in starts(c).models.values())
        return min(candidates, key=lambda one: one.score)

    def fit(c: int, uniform: Sample | None) -> Candidate:
        return _first_resolved(
            partial(candidate, c), _fuzzifiers(sample, uniform, starts(c), request)
        )

    hard_scores = {
        c: hard_information(sample, start.features, stop.moments)[0] for c, stop in stops.items()
    }
    asked = [c for c in stops if c in request.counts]
    # A wrong merge spoils all smaller counts, so those are judged by their other starts too.
    # Far below the leader, only small ones will be fitted.
    leader = min(asked, key=hard_scores.__getitem__)
    for c in asked[asked.index(leader) :]:
        if c <= _SMALL or leader - c <= _FINALISTS:
            hard_scores[c] = min(starts(c).models)
            leader = min(leader, c, key=hard_scores.__getitem__)
    # Fuzzy fits are dear, so the hard partitions' scores say which counts are worth one.
    queue, fitted = sorted(asked, key=lambda c: (hard_scores[c], c)), dict[int, Candidate]()
    best = queue[0]
    if queue[1:]:
        # At a low enough m any count resolves, so only separate clusters may lower it here.
        m = fit(best, None).model.m
        fitted = _compare({c: hard_scores[c] for c in queue}, lambda c: candidate(c, m), request)
        best = _best(fitted)
    chosen = fit(best, uniform)
    fitted = fitted or {best: chosen}
    scores = {c: one.score for c, one in fitted.items() if one.score < math.inf}
    path: dict[str, list[Any]] = {
        "n_clusters": list(stops),
        "hard_information": list(hard_scores.values()),
        request.criterion: [scores.get(c, math.nan) for c in stops],
        "separation": [stop.cost for stop in stops.values()],
        "resolved": [fitted[c].resolved if c in fitted else None for c in stops],
        "merged": [stop.merged and list(stop.merged) for stop in stops.values()],
    }
    return chosen.model.replaced(row_weight=outliers.row_weight(uniform)), path


def from_centers(request: Request, sample: Sample, given: Model) -> Mahalanobis:
    """Round clusters at the given centres, with the m and the shrinkage that suit them."""
    hard = scored(sample, local.search(sample, given, local.CONVERGED))
    start = shrinkage.spheres(sample, given.centers, request.features)
    fuzzifiers = _fuzzifiers(sample, sample, Starts(hard, {0.0: start}), request)
    chosen = _first_resolved(lambda m: _candidate(sample, start, m, request), fuzzifiers)
    return chosen.model.with_centers(given.centers).replaced(row_weight=outliers.row_weight(sample))


def _compare(
    promises: dict[int, float], candidate: Callable[[int], Candidate], request: Request
) -> dict[int, Candidate]:
    """Fit counts in order, until none promises a better score than the best and its neighbours."""
    fitted: dict[int, Candidate] = {}
    queue, paper = list(promises), request.criterion == "gd"
    while queue:
        fitted[queue[0]] = candidate(queue[0])
        best, queue = _best(fitted), [c for c in promises if c not in fitted]
        # Where even the best does not resolve, it takes about a tenth fewer to make a difference.
        beside = (best - 1, best + 1) if fitted[best].resolved else (best - max(1, best // 10),)
        if not paper and len(fitted) >= _FINALISTS and sum(fitted) >= _BUDGET:
            queue = [c for c in queue if c <= max(_SMALL, min(promises)) or c in beside]
        if not paper and len(fitted) >= _FINALISTS and not fitted[best].joined:
            queue = [c for c in queue if promises[c] < fitted[best].score or c in beside]
    return fitted


def _best(fitted: dict[int, Candidate]) -> int:
    return min(fitted, key=lambda c: (fitted[c].joined, fitted[c].score, c))


def _information(sample: Sample, model: Mahalanobis) -> float:
    return hard_information(sample, model.features, model.hard_moments(*sample[:2]))[0]


def _walk(sample: Sample, start: Mahalanobis, counts: Sequence[int]) -> Iterator[merge_path.Stop]:
    """The paper's walk: take hard steps, which cannot collapse, and merge the closest pair."""
    hard, due = partial(shrinkage.least_shrunk, sample, start), math.inf

    def separations(moments: Moments) -> Array:
        model = hard(moments)
        return model.center_distances(model)

    def settle(moments: Moments) -> Moments:
        nonlocal due
        if (c := len(moments.mass)) > max(due, *counts):
            return moments
        due = _THINNING * c
        return shrinkage.fit(sample, hard(moments), _HARD_STEPS).hard_moments(*sample[:2])

    return merge_path.walk_down(start.hard_moments(*sample[:2]), min(counts), separations, settle)


def _starts(sample: Sample, cells: Mahalanobis, stop: Mahalanobis, request: Request) -> Starts:
    """The walk's solution and, as it cannot undo a merge, round ones."""
    merged = local.merged(sample, cells.plain, len(stop.centers))
    searches = (stop.plain, local.SWAPS), (stop.plain, local.CONVERGED), (merged, local.CONVERGED)
    found = [scored(sample, local.search(sample, *how)) for how in searches]
    best, models = best_of(found), dict[float, Mahalanobis]()
    raw = k_means_in_units(sample, cells.plain, len(stop.centers), request.features.spreads)
    for model in *(cells.with_centers(k.centers) for k in (best.model, found[0].model, raw)), stop:
        # Starts with one score have the same labels, so they would give the same fit.
        models.setdefault(float(f"{_information(sample, model):.9g}"), model)
    return Starts(best, models)


def _fuzzifiers(
    sample: Sample, uniform: Sample | None, starts: Starts, request: Request
) -> list[float]:
    """The m to try: FCM's for the round clusters, or for separate ones in the input's units.

    Standardising can stretch or blur those. They may also need a few steps less than in FCM, as
    fuzzy covariances swell toward each other. Without a `uniform` sample only separate clusters
    lower m.
    """
    if request.m:
        return [request.m]
    rows, widths = in_units(sample, request.features.spreads)
    rivals = (k.plain.with_centers(k.centers * widths) for k in starts.models.values())
    hard = best_of([scored(rows, local.search(rows, k, local.CONVERGED)) for k in rivals])
    found = [fuzzifier.choose_m(rows, None, hard)] if hard.score.separated else []
    if uniform or starts.round.score.separated:
        found.append(fuzzifier.choose_m(sample, uniform, starts.round))
    m = min(filter(None, found), default=fuzzifier.USUAL)
    lower = [step for step in fuzzifier.LADDER if step < m][_LOWER]
    return [m, *lower] if hard.score.separated else [m]


def _first_resolved(candidate: Callable[[float], Candidate], fuzzifiers: list[float]) -> Candidate:
    resolved = (one for one in map(candidate, fuzzifiers) if one.resolved)
    return next(resolved, None) or candidate(fuzzifiers[0])


def _candidate(sample: Sample, hard: Mahalanobis, m: float, request: Request) -> Candidate:
    model, resolved = shrinkage.softened(sample, request.kind(**vars(hard)), m)
    if request.criterion == "gd":  # the paper takes the smallest GD, resolved or not
        sums = validity.piece_sums(model, Block(*sample[:2]))
        gd = validity.quietly(validity.Indices(model, sums).gd)
        return Candidate(False, gd, resolved, model)
    if not resolved:
        return Candidate(True, math.inf, False, model)
    score, mixture = hard_information(sample, model.features, model.hard_moments(*sample[:2]))
    joined = len(request.counts) > 1 and not mixtures.are_separate(sample, mixture)
    return Candidate(joined, score, True, model)
